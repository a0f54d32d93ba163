// What the GPU and CPU forms of the stencil schedule share. A group owns a tile of y and z with a
// halo around it, and loops over the planes of x. Each field trails those that it taps:
//
//   x:    ... t-2   t-1    t    t+1
//   E in             o     o     o    loaded one plane ahead
//   H          o     o                needs E at x and x+1
//   E out            o                needs H at x-1 and x
#pragma once

#include "codegen/emit/kernel_builder.hpp"
#include "codegen/stencil/pipeline/pipeline.hpp"

namespace tilewright::detail {

// The offsets from a result at which a field is needed. Both ends are included.
struct Reach {
  Offset low = {}, high = {};
  [[nodiscard]] Index span(int axis) const { return high[axis] - low[axis]; }
  void include(const Reach&, const Offset& moved_by = {});
};

struct Timing {
  std::vector<int> depth;     // [field]: the most taps with an offset between it and an input
  std::vector<Index> lag;     // [field]: at time t it is computed for x = t - lag
  std::vector<Reach> reach;   // [field]
  std::vector<Index> oldest;  // [field]: the greatest age at which it is tapped
  Reach halo;
  Index start = 0;    // the first time, from a chunk's first plane
  Index warm_up = 0;  // times beyond one for each plane

  // How many times ago the tapped plane was computed.
  [[nodiscard]] Index age(int field, const Tap& tap) const {
    return lag[field] - tap.offset[axis_x] - lag[tap.field];
  }
};

// Inputs are loaded `prefetch` planes before their first use, unless they are `at_hand`.
Timing timing_of(const Pipeline&, Index prefetch, const std::vector<bool>& at_hand = {});
int depth_of(const Pipeline&);  // of its deepest field

// The results that one group gives.
struct StencilTile {
  Index planes = 1, rows = 1, columns = 1;  // columns count runs of `width` points
  Index width = 1;
  Index rows_each = 1;        // to a work-item, in the GPU form
  Index prefetch = 0;         // planes by which the cache is filled ahead of the loads, likewise
  Index copied_planes = 0;    // of inputs that are on their way to local memory, likewise
  Index unrolled_planes = 0;  // that the driver unrolls, likewise; 0 leaves it to the driver
};

// Whether a row's last run may pass the region's end.
bool runs_may_overhang(const Pipeline&, const Box& region);

bool has_padded_rows(const Pipeline&, const std::vector<Buffer>&);  // in some input

// The work in the pipeline for each point of its window.
struct Workload {
  double read_bytes = 0, written_bytes = 0, ops = 0;
  double shared_bytes = 0;      // that are read besides, when another tile has just read them
  Index divisions = 0;          // that are long, in f32
  bool has_slow_paths = false;  // a root, or a division in f64
};
double cost_of(const Value&);  // in ops
Workload workload_of(const Pipeline&, const std::vector<Buffer>&);
bool may_take_slow_paths(const Workload&, const DeviceTraits&);  // a GPU's, for zeros and the like

// Writes fields at points of the grid.
class PlaneLoop {
 public:
  // `destinations` gives the buffer that takes an array's results, where that is not the array.
  PlaneLoop(const Pipeline&, const Box& region, const StencilTile&,
            const std::map<int, int>& destinations, KernelBuilder&);

  [[nodiscard]] Index groups() const { return product(tiles_); }
  [[nodiscard]] const IndexExpr& group() const { return group_; }
  void begin();  // finds the group's tile, and computes the scalars

  // Points are counted from the tile's first result.
  [[nodiscard]] Indices point(const IndexExpr& plane, const IndexExpr& row, const IndexExpr& column,
                              const IndexExpr& lane) const;
  [[nodiscard]] Guard owns(const IndexExpr& plane, const IndexExpr& row, const IndexExpr& column,
                           Index lane = 0) const;

  // `tapped` gives the value of each tap. The field's stores, where `owned` holds, go to `stores`.
  // Its loads are made only where `needed` holds, and not if an input has `arrived`.
  int evaluate(int field, const Indices& point, const std::function<int(const Tap&)>& tapped,
               const Guard& owned, std::vector<Store>& stores, const Guard& needed = {},
               int arrived = -1);
  // A field's output at a point, for a store that goes on `gap` points past the region's end.
  [[nodiscard]] Access output_with_gap(const Access& output, const IndexExpr& plane,
                                       const IndexExpr& row, const IndexExpr& column, Index lane,
                                       Index gap) const;
  Access input_at(int field, const Indices& point);
  // Of the chunk that holds the point: positive if the field's site touches it.
  [[nodiscard]] Access mark_at(int field, Indices point) const;
  // What that site does to a run of points, whose taps are `values`. Gives them anew. Its mark is
  // not loaded unless it `may_be_marked`.
  std::vector<int> visit(int field, const std::vector<Indices>& points, const Indices& first,
                         std::vector<int> values, const Guard& owned,
                         const ir::Expr& may_be_marked = nullptr);
  void store_scalars(const IndexExpr& thread);
  [[nodiscard]] bool is_redirected(int buffer) const;  // it takes each result once
  [[nodiscard]] Access redirected(Access) const;
  // Runs that do not divide a periodic z go on past its ends, and the inputs wrap instead.
  [[nodiscard]] bool unrolls_ring() const {
    return pipeline_.wraps[axis_z] && pipeline_.window.end[axis_z] % shape_.width != 0;
  }
  // Whether a run starts before the region's end, or at most `reach` points past it.
  [[nodiscard]] Guard starts_near_region(const IndexExpr& column, Index reach) const;

 private:
  [[nodiscard]] Indices tile_of_group() const;
  int wrapped_input(const Field&, const Indices& point, int unwrapped);
  [[nodiscard]] std::map<int, Guard> within_window(const Indices& point) const;
  void inject(const SiteVisit&, const Access& mark, int end, const std::vector<Access>& elements,
              const std::vector<int>& variables);

  const Pipeline& pipeline_;
  Box region_;
  StencilTile shape_;
  const std::map<int, int>& destinations_;
  KernelBuilder& builder_;
  Shape tiles_;
  IndexExpr group_;
  Indices corner_;  // z counts runs
  Cloner scalars_;
};

}  // namespace tilewright::detail
