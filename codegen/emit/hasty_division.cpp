// Exact f32 division with no branch, for NVIDIA's GPUs. It is the sequence of their own quick path:
// a reciprocal, Newton's step on it, and one correction of the quotient by its remainder.
#include <cmath>

#include "codegen/emit/kernel_builder.hpp"

namespace tilewright::detail {
namespace {

constexpr double least_margin = 0x1p-100;

ir::Expr single(double value) { return ir::number(f32, {.real = value}); }

ir::Expr lesser_magnitude(const ir::Expr& a, const ir::Expr& b) {
  return ir::call(ir::Intrinsic::lesser_magnitude, {f32}, {a, b});
}

}  // namespace

// The sequence rounds correctly unless something in it overflows or underflows. An overflow, and a
// divisor that is subnormal or not finite, end as a NaN. A reciprocal that underflows ends as zero.
// The remainder is a multiple of 2^-48 of the dividend, and so does not underflow from 2^-100 on.
ir::Expr KernelBuilder::hasty_quotient(int division) {
  const Value dividend = body[body[division].operands[0]];
  const ir::Expr a = expr(body[division].operands[0]), b = expr(body[division].operands[1]);
  const ir::Type real{f32};
  const auto fused = [&](const ir::Expr& x, const ir::Expr& y, const ir::Expr& sum) {
    return ir::call(ir::Intrinsic::multiply_add, real, {x, y, sum});
  };

  const ir::Expr minus_b = ir::apply(Op::negate, real, {b});
  const ir::Expr coarse = let("v", ir::call(ir::Intrinsic::quick_reciprocal, real, {b}));
  const ir::Expr inverse = let("v", fused(coarse, fused(minus_b, coarse, single(1)), coarse));
  const ir::Expr rough = let("v", ir::apply(Op::multiply, real, {a, inverse}));
  ir::Expr fine = let("v", fused(inverse, fused(minus_b, rough, a), rough));
  if (dividend.op == Op::literal && std::abs(dividend.literal.real) >= least_margin)
    return margins_[division] = fine;
  // Fields at rest are full of zeros. The correction could lose their sign.
  const ir::Expr is_zero = let("v", ir::apply(Op::equal, {boolean}, {a, single(0)}));
  const ir::Expr lesser = let("v", lesser_magnitude(a, fine));
  margins_[division] = let("v", ir::select(is_zero, inverse, lesser));
  return let("v", ir::select(is_zero, rough, fine));
}

// A test of each would leave the assembler more flags than it has registers for.
ir::Expr KernelBuilder::are_right(std::vector<int> values) {
  ir::Expr least;
  for (const int value : needed_values(body.values(), std::move(values))) {
    const auto found = margins_.find(value);
    if (found == margins_.end()) continue;
    least = least ? let("v", lesser_magnitude(least, found->second)) : found->second;
  }
  if (!least) return nullptr;
  return ir::apply(Op::less_equal, {boolean},
                   {single(least_margin), ir::apply(Op::abs, {f32}, {least})});
}

}  // namespace tilewright::detail
