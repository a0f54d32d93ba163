// Functions of reals that have a quicker form than the driver's, for their usual operands.
#include <cmath>
#include <limits>

#include "codegen/emit/kernel_builder.hpp"
#include "graph/base/dtype.hpp"

namespace tilewright::detail {
namespace {

// OpenCL allows pow an error of 16 ulp. A product of n factors has n - 1 roundings, and those of a
// reciprocal count n times.
constexpr double least_exponent = -4, greatest_exponent = 16;

ir::Expr real_number(ir::Type type, double value) {
  return ir::broadcast(ir::number(type.element, {.real = value}), type.lanes);
}

// One whose product with each f16 rounds to the same f16 as the quotient does.
std::optional<float> factor_for_halves(float divisor) {
  constexpr std::uint16_t infinity = 0x7c00;
  thread_local std::pair<float, std::optional<float>> last{1, 1};  // a kernel asks many times
  if (divisor == last.first) return last.second;
  const float factor = 1 / divisor;
  bool serves = std::isnormal(factor);
  for (std::uint16_t bits = 0; serves && bits <= infinity; ++bits)
    serves =
        float_to_f16(f16_to_float(bits) * factor) == float_to_f16(f16_to_float(bits) / divisor);
  last = {divisor, serves ? std::optional(factor) : std::nullopt};
  return last.second;
}

}  // namespace

ir::Expr KernelBuilder::any_lane(ir::Expr mask) {
  for (Index half = mask->type.lanes / 2; half > 0; half /= 2) {
    const ir::Expr all = let("v", mask);
    mask = ir::apply(Op::bit_or, {boolean, half},
                     {ir::extract(all, 0, half), ir::extract(all, half, half)});
  }
  return mask;
}

ir::Expr KernelBuilder::quick_power(const ir::Expr& base, const Value& exponent) {
  const double n = exponent.literal.real;
  if (exponent.op != Op::literal) return nullptr;
  if (n == 0.5) {  // which differs from sqrt at -0 and at -infinity
    const ir::Type type = base->type;
    const ir::Expr infinity = real_number(type, std::numeric_limits<double>::infinity());
    return ir::select(ir::apply(Op::equal, {boolean, type.lanes},
                                {ir::apply(Op::negate, type, {base}), infinity}),
                      infinity, ir::apply(Op::abs, type, {ir::apply(Op::sqrt, type, {base})}));
  }
  if (n != std::trunc(n) || n == 0 || n < least_exponent || n > greatest_exponent) return nullptr;
  const auto times = [&](const ir::Expr& a, const ir::Expr& b) {
    return let("v", ir::apply(Op::multiply, base->type, {a, b}));
  };
  // The reciprocal comes first, so that nothing overflows unless the result does.
  ir::Expr square =
      n > 0 ? base
            : let("v", ir::apply(Op::divide, base->type, {real_number(base->type, 1), base}));
  ir::Expr power;
  for (auto bits = static_cast<int>(std::abs(n)); bits > 0; bits /= 2) {
    if (bits % 2 == 1) power = power ? times(power, square) : square;
    if (bits > 1) square = times(square, square);
  }
  return power;
}

ir::Expr KernelBuilder::as_half(int value) {
  const ir::Expr wide = expr(value);
  if (body[value].op != Op::literal) return emitted_.at(value).half;
  const Scalar number = body[value].literal;
  return convert(number, f32, f16).real == number.real ? narrowed(f16, wide) : nullptr;
}

// An f32 has more than twice the digits of an f16. So the sum or product of two halves rounds to
// the same, whether or not it passes through f32.
ir::Expr KernelBuilder::rounded(int value, DType type, Index lanes) {
  const Op op = body[value].op;
  const auto [a, b, none] = body[value].operands;
  if (op == Op::erf && device().has_half_arithmetic() && lanes == 1)
    return narrowed(type, ir::call(ir::Intrinsic::coarse_erf, {f32}, {expr(a)}));
  if (op == Op::divide && type == f16 && body[a].op == Op::round_f16 && body[b].op == Op::literal &&
      lanes == 1 && device().kind == DeviceKind::gpu) {
    if (const std::optional<float> factor =
            factor_for_halves(static_cast<float>(body[b].literal.real)))
      return narrowed(type, ir::apply(Op::multiply, {f32}, {expr(a), real_number({f32}, *factor)}));
  }
  const ir::Expr wide = ir::broadcast(expr(value), lanes);
  if (type == bf16 && lanes == 1 && wide->type.element == f32 && device().has_half_arithmetic())
    return ir::call(ir::Intrinsic::narrow_to_bf16, stored_type(bf16), {wide});
  if (type != f16 || lanes > 1 || (op != Op::add && op != Op::subtract && op != Op::multiply))
    return narrowed(type, wide);
  const ir::Expr x = as_half(a), y = as_half(b);
  if (!x || !y || !device().has_half_arithmetic()) return narrowed(type, wide);
  return ir::call(ir::Intrinsic::half_arithmetic, stored_type(f16),
                  {ir::integer(static_cast<Index>(op)), x, y});
}

// While the quotient is a small whole number, one FMA gives the remainder exactly. A division that
// has rounded up to that number leaves it one divisor short.
ir::Expr KernelBuilder::quick_fmod(const ir::Expr& dividend, const ir::Expr& divisor) {
  const ir::Type type = dividend->type, flags{boolean, type.lanes};
  const auto real = [&](Op op, std::vector<ir::Expr> operands) {
    return let("v", ir::apply(op, type, std::move(operands)));
  };
  const auto test = [&](Op op, const ir::Expr& a, const ir::Expr& b) {
    return let("v", ir::apply(op, flags, {a, b}));
  };
  const ir::Expr zero = real_number(type, 0), x = real(Op::abs, {dividend}),
                 y = real(Op::abs, {divisor});
  const ir::Expr ratio = real(Op::divide, {x, y});
  const ir::Expr is_small = test(Op::less, ratio, real_number(type, 1 << 21));
  const ir::Expr whole = ir::cast(type.element, ir::cast(i32, ir::select(is_small, ratio, zero)));
  const ir::Expr rough =
      let("v", ir::call(ir::Intrinsic::multiply_add, type, {real(Op::negate, {whole}), y, x}));
  const ir::Expr is_short = test(Op::less, rough, zero);
  const ir::Expr rest = let("v", ir::select(is_short, real(Op::add, {rough, y}), rough));
  const ir::Expr is_right = test(Op::bit_and, is_small, test(Op::less, rest, y));
  ir::Expr result = variable("rest", real(Op::copysign, {rest, dividend}));
  open(any_lane(ir::apply(Op::bit_not, flags, {is_right})));
  assign(result, ir::apply(Op::fmod, type, {dividend, divisor}));
  close();
  return result;
}

}  // namespace tilewright::detail
