// How the points of a nest are dealt to groups, work-items, lanes and loops.
#pragma once

#include "codegen/kernel/context.hpp"
#include "codegen/nest/footprint.hpp"

namespace tilewright::detail {

// The parallel loops, or the reduced ones, counted as one number.
struct LoopGroup {
  // The number's digits, most significant first. A loop with two digits is cut into boxes.
  std::vector<int> loops;
  Shape digits;
  Index threads = 1;  // of a group, on consecutive numbers
  Index unroll = 1;   // numbers that a work-item takes at once, `threads` apart

  [[nodiscard]] Index count() const { return product(digits); }
  [[nodiscard]] Index steps() const { return ceil_div(count(), threads * unroll); }
};

struct Tiling {
  LoopGroup parallel, reduced;
  Shape widths;  // [loop]: consecutive points that a work-item takes; the digits count these runs
  int lane_loop = -1;                // its run is an explicit vector; other runs are unrolled
  bool reduced_is_fast = false;      // neighbouring work-items differ in the reduced loops
  Shape serial;                      // a group loops over these many parallel steps
  bool peels = false;                // the last of those loops gets a middle without guards
  bool walks_a_band = false;         // they are the planes, rows and row of a band
  bool is_bound_by_latency = false;  // it has too few groups to hide that of memory
  Index splits = 1;  // groups that share each reduction; a second kernel combines them
  Shape box;         // [loop]: one step of a group, when there are staged loads
  // Each row of a box begins so many points early on that loop, where its stores begin a sector.
  IndexExpr lead;
  int led_loop = -1;
  std::vector<Footprint> staged;  // loads that pass through local memory, in their own order

  [[nodiscard]] Index group_size() const { return parallel.threads * reduced.threads; }
  [[nodiscard]] Shape staged_box() const {
    Shape sides = box;
    if (led_loop >= 0) sides[led_loop] += lead.bounds().max;
    return sides;
  }
  void add_digit(const Nest& nest, int loop, Index digit) {
    LoopGroup& walk = nest.is_reduced[loop] ? reduced : parallel;
    walk.loops.push_back(loop);
    walk.digits.push_back(digit);
  }
};

Index choose_group_size(const DeviceTraits&, Tunables&, Index by_default);

// Whether a GPU is done with it in about the time of a launch, even if no sum is split.
bool is_brief_reduction(const Nest&);

// What the GPU's and the CPU's tilings have in common.
class Tiler {
 public:
  Tiler(const Nest&, const Context&, Tunables&);

  Tiling for_gpu();
  Tiling for_cpu();

 private:
  [[nodiscard]] Index element_bytes(int loop) const;
  [[nodiscard]] Index affordable(Index copies) const;
  [[nodiscard]] std::vector<int> loop_order();  // outermost first
  Index choose_unroll(Index by_default);
  Index choose_width(Index by_default, Index most);
  void choose_splits(Index wanted, Index least_steps);
  bool limit_parallel_loops();

  void tile_map(Index group);
  void tile_reduction(Index group);
  [[nodiscard]] bool has_brief_columns() const;
  [[nodiscard]] Index aligned_width(int loop) const;
  [[nodiscard]] Index default_box_points(Index group) const;
  void tile_boxes(Index points, Index group);
  void align_stores(int loop);

  bool tile_bands(const std::vector<int>& order);
  [[nodiscard]] bool walks_long_columns() const;
  [[nodiscard]] int transposed_loop() const;

  const Nest& nest_;
  const Context& context_;
  Tunables& tunables_;
  std::vector<Footprint> footprints_;
  Index size_;      // in values
  int along_ = -1;  // the loop that neighbours walk: by default, where most bytes are contiguous
  Tiling tiling_;
};

}  // namespace tilewright::detail
