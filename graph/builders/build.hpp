// What the operations share: argument checks, the typing rules, and the primitives as Tensors.
// Throughout, `op` is the public function to name in an Error.
#pragma once

#include "graph/base/error.hpp"
#include "graph/node/node.hpp"

namespace tilewright::detail {

// ---- Shapes and views ---------------------------------------------------------------------------

int checked_axis(std::string_view op, int axis, const Shape&, int new_axes = 0);  // not negative
Axes checked_axes(std::string_view op, Axes, const Shape&);  // distinct, in the given order
Axes all_axes(std::string_view op, const Tensor&);
Index checked_add(std::string_view op, Index, Index);
Index checked_multiply(std::string_view op, Index, Index);

Shape broadcast_shapes(std::string_view op, const Shape&, const Shape&);
Shape taken_shape(Shape source, const Shape& indices, int axis);
Tensor broadcast(std::string_view op, const Tensor&, const Shape&);

// As i64, for `axis` of the source.
Tensor checked_indices(std::string_view op, const Tensor& source, const Tensor& indices, int axis);

// An Error unless they are views of variables that, together, hold no element twice.
void check_destinations(std::string_view op, const std::vector<NodePtr>&);

// One index of a view's input: offset + the sum of stride * result index.
struct Subscript {
  struct Term {
    int axis;
    Index stride = 1;
  };
  std::vector<Term> terms = {};
  Index offset = 0;
};
using Subscripts = std::vector<Subscript>;
inline Subscript along(int axis, Index stride = 1, Index offset = 0) {
  return {{{axis, stride}}, offset};
}
Subscripts same_axes(int count);
Tensor view(const Tensor&, Shape, const Subscripts&);

// ---- Types --------------------------------------------------------------------------------------

bool is_weak(const Tensor&);  // a number or a weak formula
inline bool is_complex(const Tensor& x) { return kind_of(x.dtype()) == Kind::complex; }

DType common_type(std::string_view op, const std::vector<Tensor>&);
// In their common type. The results are all numbers, all weak formulas, or none of them is weak.
std::vector<Tensor> unified(std::string_view op, std::vector<Tensor>);
// As `cast`, but a weak value stays weak if `to` is a type that such a value can have.
Tensor converted(const Tensor&, DType to);
// As `assign` converts: never downward, and a weak integer must fit. The result is not weak.
Tensor assignable(std::string_view op, const Tensor&, DType to);
// A number as a tensor of its default type, which for a real is a weak formula; any other as it is.
Tensor settled(std::string_view op, const Tensor&);
// Integers and booleans as weak reals; anything else as it is.
Tensor floating(std::string_view op, const Tensor&);
void require_ordered(std::string_view op, const Tensor&);  // not complex

DType accumulator_of(DType);  // in which sums and products are formed
DType total_of(DType);        // in which they are given

// ---- Primitives ---------------------------------------------------------------------------------

// Broadcasts the operands, which have the types that the Op takes. None is a weak formula.
Tensor elementwise(std::string_view op, Op, DType result, const std::vector<Tensor>&);
// Drops the axes, which are sorted. `x` has a type that Reduce takes.
Tensor reduce(Op combiner, const Tensor& x, const Axes&);

}  // namespace tilewright::detail
