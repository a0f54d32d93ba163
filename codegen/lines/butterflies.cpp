#include "codegen/lines/butterflies.hpp"

#include <utility>

#include "graph/base/fourier.hpp"

namespace tilewright::detail {
namespace {

using ir::Expr;

Expr of_two(Op op, const Expr& a, const Expr& b) { return ir::apply(op, a->type, {a, b}); }
Expr negated(const Expr& a) { return ir::apply(Op::negate, a->type, {a}); }
Expr fused(const Expr& a, const Expr& b, const Expr& sum) {
  return ir::call(ir::Intrinsic::multiply_add, a->type, {a, b, sum});
}
Expr real_like(const Expr& x, double value) { return ir::number(x->type.element, {.real = value}); }

Complex each_part(ir::Builder& kernel, Op op, const Complex& a, const Complex& b) {
  return {kernel.let("z", of_two(op, a.real, b.real)), kernel.let("z", of_two(op, a.imag, b.imag))};
}

// `sum` may be null.
Complex scaled_and_added(ir::Builder& kernel, const Complex& a, double factor, const Complex& sum) {
  const Expr number = real_like(a.real, factor);
  if (!sum.real) return each_part(kernel, Op::multiply, a, {number, number});
  return {kernel.let("z", fused(a.real, number, sum.real)),
          kernel.let("z", fused(a.imag, number, sum.imag))};
}

// Times exp(-2πi k / n). Quarter turns cost nothing.
Complex turned(ir::Builder& kernel, Complex a, Index k, Index n) {
  if (4 * k % n != 0) {
    const std::complex<double> root = root_of_unity(k, n);
    return times(kernel, a, {real_like(a.real, root.real()), real_like(a.real, root.imag())});
  }
  for (Index turn = 0; turn < 4 * k / n % 4; ++turn) a = {a.imag, negated(a.real)};
  return a;
}

// Elements j and n - j meet the same cosines and opposite sines, and so do the results.
Complexes of_odd_length(ir::Builder& kernel, const Complexes& x) {
  const Index n = std::ssize(x);
  Complexes sums{x[0]}, differences{x[0]}, result(n, x[0]);
  for (Index j = 1; 2 * j < n; ++j) {
    sums.push_back(each_part(kernel, Op::add, x[j], x[n - j]));
    differences.push_back(turned(kernel, each_part(kernel, Op::subtract, x[j], x[n - j]), 1, 4));
    result[0] = each_part(kernel, Op::add, result[0], sums[j]);
  }
  for (Index k = 1; 2 * k < n; ++k) {
    Complex even = x[0], odd;
    for (Index j = 1; 2 * j < n; ++j) {
      const std::complex<double> root = root_of_unity(j * k, n);
      even = scaled_and_added(kernel, sums[j], root.real(), even);
      odd = scaled_and_added(kernel, differences[j], -root.imag(), odd);
    }
    result[k] = each_part(kernel, Op::add, even, odd);
    result[n - k] = each_part(kernel, Op::subtract, even, odd);
  }
  return result;
}

}  // namespace

Complex times(ir::Builder& kernel, const Complex& a, const Complex& b) {
  return {kernel.let("z", fused(a.real, b.real, negated(of_two(Op::multiply, a.imag, b.imag)))),
          kernel.let("z", fused(a.real, b.imag, of_two(Op::multiply, a.imag, b.real)))};
}

// Cooley and Tukey's split into `outer` transforms of every `outer`th element.
Complexes butterfly(ir::Builder& kernel, const Complexes& x) {
  const Index n = std::ssize(x);
  if (n == 2)
    return {each_part(kernel, Op::add, x[0], x[1]), each_part(kernel, Op::subtract, x[0], x[1])};
  Index outer = n % 4 == 0 && n > 4 ? 4 : 2;
  while (outer < n && n % outer != 0) ++outer;
  if (outer >= n) return of_odd_length(kernel, x);

  const Index inner = n / outer;
  std::vector<Complexes> columns(inner);
  for (Index first = 0; first < outer; ++first) {
    Complexes part;
    for (Index at = first; at < n; at += outer) part.push_back(x[at]);
    part = butterfly(kernel, part);
    for (Index k = 0; k < inner; ++k) columns[k].push_back(turned(kernel, part[k], first * k, n));
  }
  Complexes result(n);
  for (Index k = 0; k < inner; ++k) {
    for (Index at = k; const Complex& value : butterfly(kernel, columns[k]))
      result[std::exchange(at, at + inner)] = value;
  }
  return result;
}

}  // namespace tilewright::detail
