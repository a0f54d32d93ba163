// pad and shift: slices of a tensor, joined with what the boundary puts beside them.
#include <algorithm>
#include <bit>

#include "graph/builders/weak_formula.hpp"
#include "ops/window.hpp"

namespace tilewright {

using namespace detail;

namespace {

Shape with_extent(Shape shape, int axis, Index extent) {
  shape[axis] = extent;
  return shape;
}

// The segments, one after the other, repeat for ever from position 0.
Tensor cyclic(const std::vector<Tensor>& segments, int axis, Index begin, Index length) {
  const Tensor cycle = concat(segments, axis);
  const Index period = cycle.shape()[axis];
  std::vector<Tensor> pieces;
  for (Index at = floor_mod(begin, period); length > 0;) {
    if (at == 0 && length / period >= 2) {
      const Tensor once = cycle.expand_dims(axis);
      pieces.push_back(once.broadcast_to(with_extent(once.shape(), axis, length / period))
                           .reshape(with_extent(cycle.shape(), axis, length - length % period)));
      length %= period;
    }
    for (const Tensor& segment : segments) {
      const Index extent = segment.shape()[axis];
      const Index count = std::min(length, extent - at);
      if (count > 0) {
        pieces.push_back(segment.slice(axis, {at, at + count}));
        length -= count;
      }
      at = std::max<Index>(at - extent, 0);
    }
  }
  return concat(pieces, axis);
}

}  // namespace

Tensor detail::filled_stretch(const Tensor& x, int axis, Index begin, Index length,
                              const Tensor& low, const Tensor& high) {
  const Index extent = x.shape()[axis];
  begin = std::clamp(begin, -length, extent);
  const Index before = std::max<Index>(-begin, 0);
  const Index inside = std::min(length - before, extent - (begin + before));
  return concat({low.broadcast_to(with_extent(x.shape(), axis, before)),
                 x.slice(axis, {begin + before, begin + before + inside}),
                 high.broadcast_to(with_extent(x.shape(), axis, length - before - inside))},
                axis);
}

Tensor detail::stretch(std::string_view op, const Tensor& x, int axis, Index begin, Index length,
                       const Boundary& boundary) {
  const auto kind = Internals::kind(boundary);
  using Edge = std::remove_const_t<decltype(kind)>;
  const Index extent = x.shape()[axis];
  check_shape(op, with_extent(x.shape(), axis, length), x.dtype());
  if (length == 0) return x.slice(axis, {0, 0});
  if (kind == Edge::constant) {
    const Tensor given = Internals::value(boundary);
    const Tensor typed = assignable(op, given, x.dtype());
    const Tensor value = is_number(x) ? converted(given, x.dtype()) : is_weak(x) ? given : typed;
    return filled_stretch(x, axis, begin, length, value, value);
  }
  if (extent == 0) {
    fail("{}: axis {} of the shape {} is empty, so only a constant boundary can extend it", op,
         axis, text(x.shape()));
  }
  if (kind == Edge::clamp || extent == 1) {
    return filled_stretch(x, axis, begin, length, x.slice(axis, {0, 1}), x.slice(axis, {-1}));
  }
  if (kind == Edge::periodic) return cyclic({x}, axis, begin, length);
  return cyclic({x, x.slice(axis, {1, -1}).reverse(axis)}, axis, begin, length);
}

namespace {

bool are_alike(const Boundary& a, const Boundary& b) {
  return Internals::kind(a) == Internals::kind(b) &&
         std::bit_cast<Index>(Internals::value(a)) == std::bit_cast<Index>(Internals::value(b));
}

Tensor two_sided_stretch(std::string_view op, const Tensor& x, int axis, Index begin, Index length,
                         const Sides& sides) {
  if (begin >= 0 || are_alike(sides.before, sides.after))
    return stretch(op, x, axis, begin, length, sides.after);
  const Index inside = std::min(begin + length, x.shape()[axis]);  // where the far side starts
  if (inside == begin + length) return stretch(op, x, axis, begin, length, sides.before);
  return concat({stretch(op, x, axis, begin, inside - begin, sides.before),
                 stretch(op, x, axis, inside, begin + length - inside, sides.after)},
                axis);
}

void check_one_for_each_axis(std::string_view op, const Shape& shape,
                             const std::vector<Sides>& sides) {
  if (sides.size() == shape.size()) return;
  fail("{}: the shape {} needs boundaries for {} axes, not {}", op, text(shape), shape.size(),
       sides.size());
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<std::pair<Index, Index>>& widths, Boundary boundary) {
  return pad(x, widths, std::vector<Sides>(node_of("pad", x)->shape.size(), boundary));
}

Tensor shift(const Tensor& x, const std::vector<Index>& offsets, Boundary boundary) {
  return shift(x, offsets, std::vector<Sides>(node_of("shift", x)->shape.size(), boundary));
}

Tensor pad(const Tensor& x, const std::vector<std::pair<Index, Index>>& widths,
           const std::vector<Sides>& sides) {
  const Shape& shape = node_of("pad", x)->shape;
  if (widths.size() != shape.size()) {
    fail("pad: the shape {} needs {} pairs of widths, not {}", text(shape), shape.size(),
         widths.size());
  }
  check_one_for_each_axis("pad", shape, sides);
  Tensor padded = x;
  for (int axis = 0; const auto& [before, after] : widths) {
    if (before < 0 || after < 0) {
      fail("pad: the widths {} and {} of axis {} must not be negative; use slice to crop", before,
           after, axis);
    }
    const Index length = checked_add("pad", checked_add("pad", before, after), shape[axis]);
    padded = two_sided_stretch("pad", padded, axis, -before, length, sides[axis]);
    ++axis;
  }
  return padded;
}

Tensor shift(const Tensor& x, const std::vector<Index>& offsets, const std::vector<Sides>& sides) {
  const Shape& shape = node_of("shift", x)->shape;
  if (offsets.size() != shape.size()) {
    fail("shift: the shape {} needs {} offsets, not {}", text(shape), shape.size(), text(offsets));
  }
  check_one_for_each_axis("shift", shape, sides);
  Tensor shifted = x;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    shifted = two_sided_stretch("shift", shifted, axis, offsets[axis], shape[axis], sides[axis]);
  }
  return shifted;
}

}  // namespace tilewright
