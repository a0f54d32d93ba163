// What one run costs on a tile machine.
#pragma once

#include <tilewright/graph.hpp>

namespace tilewright {

struct Report {
  Index cycles = 0, compute_cycles = 0, exchange_cycles = 0, sync_cycles = 0;
  Index exchange_bytes = 0;       // received from other tiles
  std::vector<Index> peak_bytes;  // [tile]
  bool fits = true;

  [[nodiscard]] std::string json() const;
};

// Costs one run on the graph's target without holding any data. Works when it does not fit, too.
[[nodiscard]] Report estimate(const Graph&, std::string_view program = "main");

}  // namespace tilewright
