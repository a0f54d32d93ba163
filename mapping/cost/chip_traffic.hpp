// The time that messages take between chips.
#pragma once

#include <map>
#include <utility>

#include "mapping/cost/exchange_cost.hpp"

namespace tilewright::detail {

// The busiest chip or link decides. A message takes a shortest way along the wiring.
class ChipTraffic {
 public:
  explicit ChipTraffic(const Hardware& hardware) : hardware_(hardware) {}

  // `bytes` in all, in this many contiguous runs.
  void send(Index from, Index to, double bytes, double runs);
  [[nodiscard]] ExchangeCycles time() const;  // on top of the time on chip

 private:
  struct Load {
    double bytes = 0, runs = 0;
  };

  const Hardware& hardware_;
  std::map<std::pair<Index, Index>, Load> between_;  // [from, to]
};

}  // namespace tilewright::detail
