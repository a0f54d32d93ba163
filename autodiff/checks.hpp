// What grad and adjoint ask of their arguments.
#pragma once

#include <tilewright/ops.hpp>
#include "graph/builders/build.hpp"

namespace tilewright::detail {

inline NodePtr checked_loss(std::string_view op, const Tensor& loss) {
  const Node& node = *node_of(op, loss);
  if (kind_of(node.dtype) != Kind::real || node.size() != 1) {
    fail(
        "{}: the loss is {} {}, not one real number; reduce it with sum, or take real, abs or a "
        "cast",
        op, name_of(node.dtype), text(node.shape));
  }
  return node_of(op, cast(loss, node.dtype));
}

inline std::string name_in_errors(const Tensor& x) {
  return x.name().empty() ? "a tensor of the shape " + text(x.shape()) : "'" + x.name() + "'";
}

inline void check_differentiable(std::string_view op, const Tensor& x) {
  if (kind_of(node_of(op, x)->dtype) >= Kind::real) return;
  fail("{}: {} is {}, so there is no gradient by it; use a real or complex tensor", op,
       name_in_errors(x), name_of(x.dtype()));
}

}  // namespace tilewright::detail
