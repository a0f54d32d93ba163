// Neighbours on a grid, as solvers spell them.
#pragma once

#include "bench/harness/trial.hpp"

namespace bench {

inline Tensor beside(const Tensor& x, int axis, Index distance,
                     tw::Boundary boundary = tw::Boundary::constant(0)) {
  Shape offsets(x.ndim());
  offsets[axis] = distance;
  return tw::shift(x, offsets, boundary);
}

inline Tensor rolled(const Tensor& x, int axis, Index distance) {
  return beside(x, axis, distance, tw::Boundary::periodic());
}

// The sum of at(axis, ±distance) over the axes from `first` on.
Tensor ring_of(int axes, const auto& at, Index distance = 1, int first = 0) {
  Tensor sum = at(first, distance) + at(first, -distance);
  for (int axis = first + 1; axis < axes; ++axis)
    sum = sum + at(axis, distance) + at(axis, -distance);
  return sum;
}

}  // namespace bench
