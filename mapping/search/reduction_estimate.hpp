// The ways to deal out a reduction's loops, costed in closed form. A thousand are cheaper than one
// call of the cost model, which then decides among the best.
#pragma once

#include <span>

#include "mapping/partition/plan.hpp"
#include "mapping/target/hardware.hpp"

namespace tilewright::detail {

struct ReductionSplit {
  Distribution loops;  // a placeholder leaves each result to its owner
  Index slices = 1;
  double cycles = 0;
  Index bytes = 0;  // of copies and partial results, on a tile
  Index stream_bytes =
      0;  // when positive it runs as a stream, with so much room, and not in slices

  [[nodiscard]] std::string text() const;
};

// The best first, and those that need more than `room` bytes last. Buffers that the plan has not
// placed are taken to lie wherever suits a split. The stages are the reduction and any epilogue.
std::vector<ReductionSplit> estimate_splits(std::span<const Stage>, const Plan&, const Hardware&,
                                            Index room);

}  // namespace tilewright::detail
