// Indexing with one tensor for each leading axis, as indexing of those axes flattened.
#include <algorithm>

#include <tilewright/ops.hpp>
#include "graph/builders/build.hpp"
#include "graph/node/evaluate.hpp"

namespace tilewright {

using namespace detail;

namespace {

struct Flattened {
  Tensor table, positions;
};

Flattened flattened(std::string_view op, const Tensor& x, const Tensors& indices) {
  const Shape& shape = node_of(op, x)->shape;
  if (indices.empty() || indices.size() > shape.size()) {
    fail("{}: {} index tensors are given for the shape {}; give from 1 to {}", op, indices.size(),
         text(shape), shape.size());
  }
  if (indices.size() == 1) return {x, indices[0]};
  Shape points;
  Tensor position, is_inside;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    points = broadcast_shapes(op, points, node_of(op, indices[axis])->shape);
    const Tensor index = checked_indices(op, x, indices[axis], static_cast<int>(axis));
    const Tensor fits = (index >= 0) & (index < shape[axis]);
    position = axis == 0 ? index : position * shape[axis] + index;
    is_inside = axis == 0 ? fits : is_inside & fits;
  }
  // An index past its own axis must not land in the next row.
  position = where(is_inside, position, -1);
  // The planner looks into constants.
  const auto is_fixed = [&](const Tensor& index) {
    return node_of(op, index)->as<Constant>() || node_of(op, index)->as<Literal>();
  };
  if (std::ranges::all_of(indices, is_fixed))
    position = stored(evaluate({node_of(op, position)}, {})[0], i64, points);

  const auto rest = shape.begin() + std::ssize(indices);
  Shape merged{product({shape.begin(), rest})};
  merged.insert(merged.end(), rest, shape.end());
  return {x.reshape(merged), position};
}

}  // namespace

Tensor take(const Tensor& x, const Tensors& indices) {
  const auto [table, positions] = flattened("take", x, indices);
  return take(table, positions, 0);
}

Tensor scatter(const Tensor& base, const Tensors& indices, const Tensor& values) {
  const auto [table, positions] = flattened("scatter", base, indices);
  return scatter(table, positions, values, 0).reshape(base.shape());
}

Tensor scatter_add(const Tensor& base, const Tensors& indices, const Tensor& values) {
  const auto [table, positions] = flattened("scatter_add", base, indices);
  return scatter_add(table, positions, values, 0).reshape(base.shape());
}

}  // namespace tilewright
