// How the points of a nest are dealt to groups, work-items, lanes and loops.
#pragma once

#include "codegen/kernel.hpp"
#include "codegen/nest.hpp"

namespace tilewright::detail {

// The parallel loops, or the reduced ones, counted as one number.
struct Walk {
  // The number's digits, most significant first. A loop with two digits is cut into tiles.
  std::vector<int> loops;
  Shape digits;
  Index threads = 1;  // of a group, on consecutive numbers
  Index unroll = 1;   // numbers that a work-item takes at once, `threads` apart

  [[nodiscard]] Index count() const { return product(digits); }
  [[nodiscard]] Index steps() const { return ceil_div(count(), threads * unroll); }
};

struct Tiling {
  Walk parallel, reduced;
  Shape widths;  // [loop]: consecutive points that a work-item takes; the digits count these runs
  int lane_loop = -1;            // its run is an explicit vector; other runs are unrolled
  bool reduced_is_fast = false;  // neighbouring work-items differ in the reduced loops
  Shape serial;                  // a group loops over these many parallel steps
  Index splits = 1;              // groups that share each reduction; a second kernel combines them
};

Tiling choose_tiling(const Nest&, const Setting&);

}  // namespace tilewright::detail
