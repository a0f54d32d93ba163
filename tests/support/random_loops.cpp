// Random loops, running totals, sorts and transforms whose bits every backend must agree on.
#include "tests/support/random_formula.hpp"

namespace tilewright::testing {

// Each tensor of the state keeps its dtype.
Tensors Formulas::next_state(const Tensors& state, const Tensors& operands, const Tensor& table) {
  const auto any_as = [&](DType type) {
    Tensor x = dice_.one_in(2) ? dice_.pick(state) : dice_.pick(operands);
    if (dice_.one_in(5)) x = take(table, cast(real(x), i32) % table.size());
    return cast(kind_of(type) == Kind::complex ? x : real(x), type);
  };
  Tensors next;
  for (const Tensor& x : state) {
    const Tensor a = any_as(x.dtype()), b = any_as(x.dtype());
    next.push_back(x.dtype() == boolean
                       ? dice_.pick({x ^ a, a | (b & !x), a})
                       : dice_.pick({x + a, a * b - x, a, where(equal(a, b), x, b - a)}));
  }
  if (dice_.one_in(6)) {
    const Tensor from = next[0], by = any_as(from.dtype());
    next[0] = iterate(
        {from, cast(real(by), i32) % 3}, [](const Tensors& s) { return s[1] > 0; },
        [&](const Tensors& s) { return Tensors{s[0] + by, s[1] - 1}; }, 4)[0];
  }
  return next;
}

Tensor Formulas::iterated(const Shape& shape, DType type, int depth) {
  const Tensors initial{formula(shape, type, depth), formula(shape, dtype(), 0),
                        cast(formula(shape, i32, 0) % 5, i32)};
  const Tensors operands{formula(shape, type, depth)};
  const Tensor table = formula({dice_.between(1, 9)}, dtype(), 1);
  const auto body = [&](const Tensors& state) {
    Tensors next = next_state(state, operands, table);
    next[2] = state[2] - 1;
    return next;
  };
  const Tensors results = iterate(
      initial, [](const Tensors& state) { return state[2] > 0; }, body, dice_.between(0, 5));
  earlier_.insert(earlier_.end(), results[1].size() > 0 ? 1 : 0, results[1]);
  return results[0];
}

Tensor Formulas::scanned(const Shape& shape, DType type, int depth) {
  const int axis = dice_.axis(shape.size());
  Shape across = shape;
  across.erase(across.begin() + axis);
  Tensors initial{formula(dice_.one_in(2) ? across : Shape{}, type, 0)},
      inputs{formula(shape, type, depth)};
  if (dice_.one_in(2)) initial.push_back(formula(across, dtype(), 0));
  if (dice_.one_in(2)) inputs.push_back(formula(shape, dtype(), 0));
  const Tensor table = formula({dice_.between(1, 9)}, dtype(), 1);
  const auto step = [&](const Tensors& state, const Tensors& at) {
    return next_state(state, at, table);
  };
  const Tensors results = scan(step, initial, inputs, axis, dice_.one_in(3));
  earlier_.push_back(results.back());
  return results[0];
}

Tensor Formulas::along_lines(const Shape& shape, DType type, int depth) {
  const int axis = dice_.axis(shape.size());
  const Index choice = dice_.below(6);
  if (choice == 0 && kind_of(type) == Kind::integer)
    return cumprod(formula(shape, type, depth), axis);
  if (kind_of(type) >= Kind::real && choice < 2 && size_of(shape) < 20'000) {
    // Transforms round differently, but twice over they give whole numbers back.
    const Tensor x = cast(summable(shape, f64, depth), f64);
    const Axes axes =
        shape.size() > 1 && dice_.one_in(2) ? Axes{(axis + 1) % x.ndim(), axis} : Axes{axis};
    return rint(dice_.one_in(2) ? irfft(rfft(x, axes), shape[axis], axes)
                                : real(ifft(fft(x, axes), axes))) +
           0;
  }
  if (choice < 3 || kind_of(type) == Kind::complex) {
    const Tensor totals = cumsum(summable(shape, type, depth), axis);
    return kind_of(type) >= Kind::real ? totals + 0 : totals;
  }
  Shape longer = shape;
  if (choice == 5) longer[axis] += dice_.below(9);
  const Tensor x = formula(longer, type, depth);
  const TopK top = top_k(x, shape[axis], axis);
  if (choice == 5) earlier_.push_back(top.indices);
  return choice == 5 ? top.values : choice == 4 ? sort(x, axis) : argsort(x, axis);
}

}  // namespace tilewright::testing
