// When each phase runs. A chip waits only for those that it exchanges with, so phases that keep to
// different chips overlap, and micro-batches flow through them as a pipeline:
//
//     chip 0   [ 0 ]>[ 1 ]>[ 2 ]>
//     chip 1        >[ 0 ]>[ 1 ]>[ 2 ]
#pragma once

#include <functional>

#include "mapping/cost/cost.hpp"

namespace tilewright::detail {

class ChipTimeline {
 public:
  struct Start {
    int block, phase;  // a decision has no phase
    Index chip;        // the first that works
    double cycle;
  };

  ChipTimeline(const Plan&, const PlanCost&, const Hardware&);

  // Of the longest path through the run. Without stages on chips of their own, that is all phases.
  [[nodiscard]] Cycles cycles(const BlockCounts&) const;
  // Of the blocks that the counts list in order.
  void for_each_start(const BlockCounts&, const std::function<void(const Start&)>& visit) const;

 private:
  struct Chips {
    TileRange working, involved;  // in chips, not tiles
  };
  using Paths = std::vector<Cycles>;  // [chip]: the longest up to when it is free

  void run(int block, Paths&, const std::function<void(const Start&)>& visit) const;

  const PlanCost& cost_;
  Index chips_ = 1;
  std::vector<std::vector<Chips>> of_phase_;  // [block][phase]
};

}  // namespace tilewright::detail
