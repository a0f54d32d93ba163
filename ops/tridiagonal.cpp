// Thomas's algorithm: one scan eliminates the lower diagonal, and another substitutes back.
#include <tilewright/ops.hpp>
#include "graph/builders/build.hpp"
#include "graph/builders/weak_formula.hpp"

namespace tilewright {

using namespace detail;

namespace {

// The operands have one dtype and as many axes, and their full extent on `axis`.
Tensor eliminated(const Tensors& matrix, const Tensor& right, int axis, const Shape& shape) {
  Shape shared = matrix[0].shape();
  for (const Tensor& x : matrix) shared = broadcast_shapes("solve_tridiagonal", shared, x.shape());
  const Tensor zero = cast(0, right.dtype());
  // The two corners that lie outside the matrix may hold anything, NaN too.
  const Tensor row = iota(shared, axis);
  const Tensor lower = where(row > 0, matrix[0], zero), diagonal = matrix[1].broadcast_to(shared);
  const Tensor upper = where(row < shape[axis] - 1, matrix[2], zero);

  Tensors reduced;  // the upper diagonal and the right side, once the diagonal is 1
  if (shared == shape) {
    const auto step = [](const Tensors& above, const Tensors& at) {
      const Tensor scale = 1 / (at[1] - at[0] * above[0]);
      return Tensors{at[2] * scale, (at[3] - at[0] * above[1]) * scale};
    };
    reduced = scan(step, {zero, zero}, {lower, diagonal, upper, right.broadcast_to(shape)}, axis);
  } else {
    // Systems that share a matrix share its factors.
    const auto factor = [](const Tensors& above, const Tensors& at) {
      const Tensor scale = 1 / (at[1] - at[0] * above[0]);
      return Tensors{at[2] * scale, scale};
    };
    const auto step = [](const Tensors& above, const Tensors& at) {
      return Tensors{(at[2] - at[0] * above[0]) * at[1]};
    };
    const Tensors factors = scan(factor, {zero, zero}, {lower, diagonal, upper}, axis);
    Tensors inputs{lower, factors[1], right};
    for (Tensor& x : inputs) x = x.broadcast_to(shape);
    reduced = {factors[0].broadcast_to(shape), scan(step, {zero}, inputs, axis)[0]};
  }
  const auto back = [](const Tensors& below, const Tensors& at) {
    return Tensors{at[1] - at[0] * below[0]};
  };
  return scan(back, {zero}, reduced, axis, true)[0];
}

}  // namespace

Tensor solve_tridiagonal(const Tensor& lower, const Tensor& diagonal, const Tensor& upper,
                         const Tensor& right, int axis) {
  constexpr std::string_view op = "solve_tridiagonal";
  Tensors all = unified(op, {lower, diagonal, upper, right});
  Shape shape;
  for (Tensor& x : all) {
    x = settled(op, floating(op, x));
    shape = broadcast_shapes(op, shape, x.shape());
  }
  axis = checked_axis(op, axis, shape);
  const auto solve_in = [&](DType dtype) {
    Tensors operands;
    for (const Tensor& x : all) {
      Shape own = x.shape();
      own.insert(own.begin(), shape.size() - own.size(), 1);
      own[axis] = shape[axis];
      operands.push_back(cast(x, dtype).broadcast_to(own));
    }
    return eliminated({operands[0], operands[1], operands[2]}, operands[3], axis, shape);
  };
  const DType dtype = all[0].dtype();
  if (!is_weak_formula(all[0])) return cast(solve_in(accumulator_of(dtype)), dtype);
  return in_both_precisions([&](DType precision) { return solve_in(promote(dtype, precision)); });
}

}  // namespace tilewright
