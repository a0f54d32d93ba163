// Lays a run of stages, and the arrays that they use, on one grid.
#pragma once

#include <map>
#include <set>
#include <variant>

#include "codegen/stencil/pipeline/obstacle.hpp"

namespace tilewright::detail {

// The plane loop runs along x; z is contiguous. In two dimensions y is 1 long. In four, w is the
// outermost: each position on it has tiles of its own, with no halo.
enum GridAxisName : std::uint8_t { axis_x, axis_y, axis_z, axis_w };
constexpr int grid_rank = 4;

Index walked_loops(const Stage&);  // those of more than one point

// Where an array lies in the grid. An absorbing layer's is a slab, and a temporary's the interior.
struct ArrayPlacement {
  std::vector<int> axes;  // [array axis]: a grid axis, or -1 for one that picks a component
  Box box;

  [[nodiscard]] Box on_grid(const Box& of_array) const;
};

struct GridStage {
  Stage stage;
  int origin;                 // its position in the run
  std::vector<int> axes;      // [loop]: a grid axis, or -1 for a loop of one point
  std::optional<Box> domain;  // none for a stage on scalars
};

// A stage of each step that touches a field at a few points; see sparse.hpp.
struct Site {
  enum class Kind : std::uint8_t { reads, adds, sets };
  Kind kind = Kind::reads;
  int array;
  int stages_before;  // of the run
  Index points;
  bool is_at_end = false;  // it reads what the step leaves in the array
};

struct StencilGrid {
  Shape grid;
  std::map<int, ArrayPlacement> placements;
  std::set<int> written;
  std::set<int> scalars;  // written, and computed from nothing on the grid: counters, amplitudes
  std::vector<GridStage> stages;
  std::vector<Site> sites;  // in order
};

// `with_totals` admits reductions to one number, which no later stage of the run may use.
std::variant<StencilGrid, Obstacle> lay_on_grid(std::span<const Stage>, const std::vector<Buffer>&,
                                                bool with_totals);

}  // namespace tilewright::detail
