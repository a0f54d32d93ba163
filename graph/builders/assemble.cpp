// Tensors made from nothing, by joining others, or by indexing with data.
#include <algorithm>
#include <utility>

#include <tilewright/ops.hpp>
#include "graph/builders/build.hpp"
#include "graph/builders/weak_formula.hpp"

namespace tilewright {

using namespace detail;

namespace {

Tensor joined(std::string_view op, const std::vector<Tensor>& parts, int axis) {
  if (is_weak_formula(parts.front())) {
    return in_both_precisions([&](DType precision) {
      std::vector<Tensor> typed = parts;
      for (Tensor& part : typed) part = in_precision(part, precision);
      return joined(op, typed, axis);
    });
  }
  Shape shape = parts.front().shape();
  shape[axis] = 0;
  std::vector<NodePtr> inputs;
  for (const Tensor& part : parts) {
    shape[axis] = checked_add(op, shape[axis], part.shape()[axis]);
    if (part.size() > 0) inputs.push_back(node_of(op, part));
  }
  if (inputs.empty()) return view(parts.front(), shape, Subscripts(shape.size()));
  if (inputs.size() == 1) return tensor_of(inputs.front());
  return tensor_of(
      make_node(op, Concat{axis}, parts.front().dtype(), std::move(shape), std::move(inputs)));
}

// For each of the indices, a position among them that all equal indices share.
Tensor shared_slots(const Tensor& indices, Index extent) {
  const Index count = indices.size();
  const Tensor position = iota({count}, 0);
  if (count <= extent / count) {
    return max(where(equal(indices.expand_dims(1), indices), position, 0), {1});
  }
  return take(scatter(full(i64, {extent}, 0), indices, position), indices);
}

// A scatter_add into 16-bit reals, of f32 `updates`. Each sum is rounded once.
Tensor added_in_f32(const Tensor& base, const Tensor& indices, const Tensor& updates, int axis) {
  constexpr Index sparse_from = 8;  // rows of the base for each index
  const Index extent = base.shape()[axis];
  if (updates.size() == 0) return scatter(base, indices, updates, axis);
  if (extent / sparse_from < indices.size()) {
    return cast(scatter_add(cast(base, f32), indices, updates, axis), base.dtype());
  }
  // Only the touched rows are widened, and a plain scatter puts them back, in place if it can.
  const Tensor rows = indices.flatten();
  const Tensor slots = shared_slots(rows, extent);
  const Tensor held = cast(take(base, rows, axis), f32);
  const Tensor sums = scatter_add(held, slots, updates.reshape(held.shape()), axis);
  return scatter(base, rows, take(sums, slots, axis), axis);
}

Tensor scattered(std::string_view op, Tensor base, const Tensor& indices, const Tensor& values,
                 int axis, bool adds) {
  axis = checked_axis(op, axis, node_of(op, base)->shape);
  if (is_weak(base)) base = settled(op, unified(op, {base, values}).front());
  if (is_weak_formula(base)) {
    return in_both_precisions([&](DType precision) {
      return scattered(op, in_precision(base, precision), indices, values, axis, adds);
    });
  }
  const NodePtr rows = node_of(op, checked_indices(op, base, indices, axis));
  const bool widens = adds && size_of(base.dtype()) == 2;
  const Tensor updates = broadcast(op, assignable(op, values, widens ? f32 : base.dtype()),
                                   taken_shape(base.shape(), rows->shape, axis));
  if (widens) return added_in_f32(base, tensor_of(rows), updates, axis);
  return tensor_of(make_node(op, Scatter{axis, adds}, base.dtype(), base.shape(),
                             {node_of(op, base), rows, node_of(op, updates)}));
}

}  // namespace

Tensor detail::checked_indices(std::string_view op, const Tensor& source, const Tensor& indices,
                               int axis) {
  if (kind_of(node_of(op, indices)->dtype) != Kind::integer) {
    fail("{}: the indices are {}; cast them to an integer type", op, name_of(indices.dtype()));
  }
  if (source.shape()[axis] == 0 && indices.size() > 0) {
    fail("{}: axis {} of the shape {} is empty, so no index is in range", op, axis,
         text(source.shape()));
  }
  return converted(indices, i64);
}

Tensor detail::constant_from(Shape shape, DType dtype, const void* values, std::size_t count) {
  check_shape("constant", shape, dtype);
  if (std::cmp_not_equal(count, product(shape))) {
    fail("constant: the shape {} needs {} values, not {}", text(shape), product(shape), count);
  }
  const auto* bytes = static_cast<const std::byte*>(values);
  return stored({bytes, bytes + count * size_of(dtype)}, dtype, std::move(shape));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): every source takes its Shape by value
Tensor full(DType dtype, Shape shape, const Tensor& scalar) {
  if (node_of("full", scalar)->size() != 1) {
    fail("full: the value has the shape {}, not one element; use broadcast_to",
         text(scalar.shape()));
  }
  return broadcast("full", assignable("full", scalar.reshape({}), dtype), shape);
}

Tensor iota(Shape shape, int axis) {
  axis = checked_axis("iota", axis, shape);
  return tensor_of(make_node("iota", Iota{axis}, i64, std::move(shape)));
}

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("concat: there is nothing to concatenate; pass at least one tensor");
  const Shape& first = node_of("concat", parts.front())->shape;
  axis = checked_axis("concat", axis, first);
  for (const Tensor& part : parts) {
    Shape shape = node_of("concat", part)->shape;
    if (shape.size() == first.size()) shape[axis] = first[axis];
    if (shape != first) {
      fail("concat: the shapes {} and {} may differ on axis {} alone", text(first),
           text(part.shape()), axis);
    }
  }
  return joined("concat", unified("concat", parts), axis);
}

Tensor stack(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("stack: there is nothing to stack; pass at least one tensor");
  const Shape& first = node_of("stack", parts.front())->shape;
  axis = checked_axis("stack", axis, first, 1);
  std::vector<Tensor> layers = unified("stack", parts);
  for (Tensor& layer : layers) {
    if (layer.shape() != first) {
      fail("stack: the shapes {} and {} differ", text(first), text(layer.shape()));
    }
    layer = layer.expand_dims(axis);
  }
  return joined("stack", layers, axis);
}

Tensor take(const Tensor& x, const Tensor& indices, int axis) {
  axis = checked_axis("take", axis, node_of("take", x)->shape);
  const NodePtr rows = node_of("take", checked_indices("take", x, indices, axis));
  const Tensor source = rows->weak ? x : settled("take", x);
  if (is_weak_formula(source)) {
    return in_both_precisions(
        [&](DType precision) { return take(in_precision(source, precision), indices, axis); });
  }
  return tensor_of(make_node("take", Take{axis}, source.dtype(),
                             taken_shape(x.shape(), rows->shape, axis),
                             {node_of("take", source), rows}));
}

Tensor scatter(const Tensor& base, const Tensor& indices, const Tensor& values, int axis) {
  return scattered("scatter", base, indices, values, axis, false);
}

Tensor scatter_add(const Tensor& base, const Tensor& indices, const Tensor& values, int axis) {
  return scattered("scatter_add", base, indices, values, axis, true);
}

}  // namespace tilewright
