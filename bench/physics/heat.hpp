// A step of the heat equation, by `shift` and on interior slices.
#pragma once

#include "bench/physics/grids.hpp"

namespace bench {

inline Tensor heated(const Tensor& u, tw::Boundary boundary, const Tensor& rate = 0.1,
                     int first_axis = 0) {
  const auto at = [&](int axis, Index by) { return beside(u, axis, by, boundary); };
  return u + rate * (ring_of(u.ndim(), at, 1, first_axis) - 2 * (u.ndim() - first_axis) * u);
}

inline Tensor interior(const Tensor& u, int axis = 0, Index by = 0) {
  Shape origin(u.ndim(), 1), extents = u.shape();
  origin[axis] += by;
  for (Index& extent : extents) extent -= 2;
  return window(u, origin, extents);
}

inline Tensor heated_interior(const Tensor& u) {
  const auto at = [&](int axis, Index by) { return interior(u, axis, by); };
  return interior(u) + 0.1 * (ring_of(3, at) - 6 * interior(u));
}

}  // namespace bench
