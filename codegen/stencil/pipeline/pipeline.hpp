// Several steps of a stencil as pure dataflow over the grid: each assignment gives a new field,
// which taps earlier fields at fixed offsets.
#pragma once

#include <tilewright/schedule.hpp>
#include "codegen/stencil/pipeline/stencil_grid.hpp"
#include "graph/stage/body.hpp"

namespace tilewright::detail {

using Offset = std::array<Index, grid_rank>;

inline Offset operator+(Offset offset, const Offset& by) {
  for (int axis = 0; axis < grid_rank; ++axis) offset[axis] += by[axis];
  return offset;
}

struct Tap {
  int field;
  Offset offset = {};
  bool needs_zero = false;     // when it falls outside the window
  bool needs_formula = false;  // there: the field's own value, not zero or any other
  int value = -1;              // the Op::tap that stands for it
};

// Stretches of z, each with a mark that says whether a site touches it.
class ChunkLayout {
 public:
  static constexpr Index length = 32;  // no run of a work-item lies in two

  ChunkLayout(Shape grid, DeviceKind form) : counts_(std::move(grid)), form_(form) {
    counts_[axis_z] = ceil_div(counts_[axis_z], length);
  }
  [[nodiscard]] Index count() const { return product(counts_); }
  // The marks that a work-item loads in turn are neighbours.
  [[nodiscard]] IndexExpr holding(Indices position) const {
    position[axis_z] = position[axis_z] / length;
    IndexExpr chunk = position[axis_w];
    for (const int axis : form_ == DeviceKind::gpu ? std::array{axis_y, axis_z, axis_x}
                                                   : std::array{axis_x, axis_y, axis_z})
      chunk = chunk * counts_[axis] + position[axis];
    return chunk;
  }

 private:
  Shape counts_;
  DeviceKind form_;
};

struct SiteArrays {
  // [chunk]: the site's points in it lie between these. An end of 0 means that there are none.
  int begins = -1, ends = -1;
  int addresses = -1;                           // [point of a source]
  std::vector<std::vector<int>> of_steps = {};  // a source's values, by part, or the snapshot
};

// What a site does in one step to one real component of its array.
struct SiteVisit {
  Site site;
  int number;
  Index step;
  int part;
  Access element;  // flat
};

// One real number at each point. Its loops are the window's axes, and its loads read arrays as they
// were before the first step.
struct Field {
  Body body;
  int result = -1;
  std::vector<Tap> taps;
  std::vector<std::pair<int, int>> scalars;  // an Op::hoisted here, and its value among the scalars
  bool is_input = false;                     // one load, which is zero outside its array
  bool is_zero_outside = false;
  Index points = 0;                // at which it may differ from the field before it
  std::vector<Access> outputs;     // flat, as in a Nest
  const Stage* total = nullptr;    // the reduction whose operand it is
  bool is_beside = false;          // an input at another w, which a neighbouring tile loads too
  std::optional<SiteVisit> visit;  // to its one tap, which is its result

  [[nodiscard]] bool is_result() const {
    return total || !outputs.empty() || (visit && visit->site.kind == Site::Kind::reads);
  }

  [[nodiscard]] DType type() const { return body[result].type; }
};

// The grid is a torus on the axes that wrap, which makes a periodic neighbour a near one.
using Wraps = std::array<bool, grid_rank>;

struct Pipeline {
  Shape grid;
  Box window;  // of the grid; what lies outside is unknown
  Wraps wraps = {};
  std::vector<Field> fields;  // all live; taps point backwards
  Body scalars;
  std::vector<std::pair<Access, int>> scalar_outputs;
  std::map<int, int> renamed;           // arrays that end as what another was at the start
  std::vector<SiteArrays> site_arrays;  // once the plan is chosen
  double common_ops = 0;  // that a field has in common with an earlier one, if they were counted
};

struct PipelineRequest {
  Index steps = 1;
  Box window;
  Box region;  // whose results are wanted
  Wraps wraps = {};
  std::set<int> results;  // arrays
  bool may_rename = true;
};

std::variant<Pipeline, Obstacle> build_pipeline(const StencilGrid&, const PipelineRequest&,
                                                const std::vector<Buffer>&);

// The guard of a value that chooses by position, or null.
const Guard* position_test(const Field&, const Value&);

// The value that stands for the tap, in a field that is yet to be simplified.
int add_tap(Field&, const Tap&, DType);
void drop_dead_fields(Pipeline&);

// The field's values without the selects that an enclosing select has decided, and without those
// that only give zero outside the window, as the tapped field can itself. Drops unused taps.
Field simplified(const Field&, const Shape& window, const Wraps&);

}  // namespace tilewright::detail
