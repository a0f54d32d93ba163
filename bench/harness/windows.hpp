// Checks a time loop bit for bit, on windows that are small enough for plain loops.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "bench/harness/trial.hpp"

namespace bench {

// A host copy of one box of each variable. In a periodic grid the box may wrap around.
template <class Real>
struct Window {
  Shape origin, extents;
  std::vector<std::vector<Real>> fields = {};
};

struct Reach {
  Index cells;  // how far a value spreads in one run
  bool periodic = false;
};

template <class Real>
std::vector<Real> read_window(Trial& trial, const Tensor& variable, const Window<Real>& box) {
  const Shape& grid = variable.shape();
  std::vector<Real> values(volume(box.extents));
  // On each axis, the part before the grid's end and the part that wraps.
  Shape part(grid.size()), offset = part, origin = part, extents = part;
  do {
    for (std::size_t axis = 0; axis < grid.size(); ++axis) {
      const Index before = std::min(box.extents[axis], grid[axis] - box.origin[axis]);
      offset[axis] = part[axis] == 0 ? 0 : before;
      origin[axis] = part[axis] == 0 ? box.origin[axis] : 0;
      extents[axis] = part[axis] == 0 ? before : box.extents[axis] - before;
    }
    Shape index(grid.size()), place = index;
    for (const Real value : trial.engine().read<Real>(window(variable, origin, extents))) {
      std::ranges::transform(index, offset, place.begin(), std::plus());
      values[flat_index(box.extents, place)] = value;
      next_index(index, extents);
    }
  } while (next_index(part, Shape(grid.size(), 2)));
  return values;
}

// Runs "main" once, and `advance` on windows at both corners and the centre. `advance` may take
// what lies outside a window for zeros: cells within reach of a cut side are not compared. A
// periodic grid must be as wide as a window: 8 cells and twice the reach.
template <class Real>
void check_windows(Trial& trial, const std::vector<Tensor>& variables, Reach reach,
                   const std::function<void(Window<Real>&)>& advance) {
  constexpr Index compared = 8;
  const Shape& grid = variables[0].shape();
  std::vector<Window<Real>> windows(3);
  for (Index which = 0; Window<Real> & box : windows) {
    for (const Index cells : grid) {
      Index begin = (cells - compared) * which / 2 - reach.cells;
      Index end = begin + compared + 2 * reach.cells;
      if (!reach.periodic)
        std::tie(begin, end) = std::pair(std::max<Index>(begin, 0), std::min(end, cells));
      box.origin.push_back((begin + cells) % cells);
      box.extents.push_back(end - begin);
    }
    for (const Tensor& variable : variables)
      box.fields.push_back(read_window(trial, variable, box));
    advance(box);
    ++which;
  }
  trial.engine().run();

  for (const Window<Real>& box : windows) {
    const auto is_trusted = [&](const Shape& index) {
      for (std::size_t axis = 0; axis < grid.size(); ++axis) {
        const bool cut_below = reach.periodic || box.origin[axis] > 0;
        const bool cut_above = reach.periodic || box.origin[axis] + box.extents[axis] < grid[axis];
        if (cut_below && index[axis] < reach.cells) return false;
        if (cut_above && index[axis] >= box.extents[axis] - reach.cells) return false;
      }
      return true;
    };
    for (std::size_t field = 0; field < variables.size(); ++field) {
      const std::vector<Real> values = read_window(trial, variables[field], box);
      Shape index(grid.size());
      for (std::size_t at = 0; at < values.size(); ++at, next_index(index, box.extents)) {
        if (values[at] == box.fields[field][at] || !is_trusted(index)) continue;
        throw tw::Error(fmt::format("field {} at {} + {} is {}, and plain loops give {}", field,
                                    text(box.origin), text(index), values[at],
                                    box.fields[field][at]));
      }
    }
  }
}

}  // namespace bench
