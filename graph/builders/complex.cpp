#include "graph/builders/complex.hpp"

#include <numbers>

#include <tilewright/ops.hpp>
#include "graph/builders/build.hpp"
#include "graph/builders/out_of_range.hpp"
#include "graph/builders/weak_formula.hpp"

namespace tilewright::detail {
namespace {

Tensor part(std::string_view op, Op which, const Tensor& z) {
  const Node& node = *node_of(op, z);
  if (is_weak_formula(node)) {
    return in_both_precisions(
        [&](DType precision) { return part(op, which, in_precision(z, precision)); });
  }
  if (!is_complex(z)) return which == Op::real ? z : literal({}, node.dtype, node.shape, node.weak);
  const auto* made = node.as<Elementwise>();
  if (made != nullptr) return tensor_of(node.inputs[which == Op::real ? 0 : 1]);
  return elementwise(op, which, part_of(node.dtype), {z});
}

Tensor times_i(const Tensor& z) { return make_complex(-imag(z), real(z)); }
Tensor over_i(const Tensor& z) { return make_complex(imag(z), -real(z)); }

// Smith's method: scaling by the divisor's larger part keeps its square from overflowing.
Tensor quotient(const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& d) {
  const Tensor wide = abs(c) >= abs(d);
  const Tensor large = where(wide, c, d);
  const Tensor small = where(wide, d, c);
  const Tensor ratio = where(equal(large, 0), small, small / large);
  const Tensor scale = large + small * ratio;
  return make_complex(where(wide, a + b * ratio, a * ratio + b) / scale,
                      where(wide, b - a * ratio, b * ratio - a) / scale);
}

Tensor power(const Tensor& base, const Tensor& exponent) {
  constexpr double most_multiplied = 100;
  const auto* fixed = node_of("pow", exponent)->as<Literal>();
  const double n = fixed != nullptr && fixed->value.imag == 0 ? fixed->value.real : 0.5;
  if (n != std::trunc(n) || std::abs(n) > most_multiplied) {
    return where(equal(exponent, 0), 1,
                 where(equal(base, 0) & (real(exponent) > 0), 0, exp(exponent * log(base))));
  }
  Tensor square = broadcast("pow", base, broadcast_shapes("pow", base.shape(), exponent.shape()));
  std::optional<Tensor> result;
  for (auto bits = static_cast<unsigned>(std::abs(n)); bits != 0; bits /= 2) {
    if (bits % 2 == 1) result = result ? *result * square : square;
    square = square * square;
  }
  if (!result) return literal({.real = 1}, base.dtype(), square.shape(), is_weak(base));
  return n < 0 ? 1 / *result : *result;
}

// The root is smooth across the axes, so it is written without abs, whose derivative is 0 there.
Tensor root(const Tensor& x, const Tensor& y) {
  const Tensor width = where(x >= 0, x, -x);
  const Tensor large = where(isinf(y), abs(y), sqrt(width * 0.5 + hypot(x * 0.5, y * 0.5)));
  const Tensor small = where(equal(large, 0) | isinf(large), copysign(0, y), y / (large * 2));
  return make_complex(where(x >= 0, large, abs(small)), where(x >= 0, small, copysign(large, y)));
}

Tensor exponential(const Tensor& x, const Tensor& y) {
  const Tensor size = exp(x);
  return make_complex(size * cos(y), where(equal(y, 0) & !isfinite(size), y, size * sin(y)));
}

// In terms of tanh(x) and tan(y), so that a large x does not overflow.
Tensor hyperbolic_tangent(const Tensor& x, const Tensor& y) {
  const Tensor t = tanh(x);
  const Tensor u = tan(y);
  const Tensor scale = 1 + pow(t * u, 2);
  return make_complex(t * (1 + u * u) / scale, u / pow(cosh(x), 2) / scale);
}

// Kahan's forms, from the roots of 1 - z and 1 + z, which put the branch cuts where C has them.
Tensor inverse_circular(Op op, const Tensor& x, const Tensor& y) {
  const Tensor m = root(1 - x, -y);
  const Tensor p = root(1 + x, y);
  const Tensor height = asinh(real(m) * imag(p) - imag(m) * real(p));
  if (op == Op::acos) return make_complex(2 * atan2(real(m), real(p)), -height);
  return make_complex(atan2(x, real(m) * real(p) - imag(m) * imag(p)), height);
}

[[noreturn]] void refuse(std::string_view op) {
  fail("{}: is not defined for complex numbers; take real, imag or abs first", op);
}

}  // namespace

Tensor complex_unary(std::string_view op, Op which, const Tensor& z) {
  const Tensor x = real(z);
  const Tensor y = imag(z);
  // clang-format off
  switch (which) {
    case Op::negate: return make_complex(-x, -y);
    case Op::abs:    return hypot(x, y);
    case Op::sqrt:   return root(x, y);
    case Op::exp:    return exponential(x, y);
    case Op::exp2:   return exp(z * std::numbers::ln2);
    case Op::expm1:  return make_complex(expm1(x) * cos(y) - 2 * pow(sin(y / 2), 2), imag(exp(z)));
    case Op::log:    return make_complex(log(hypot(x, y)), atan2(y, x));
    case Op::log2:   return log(z) * std::numbers::log2e;
    case Op::log10:  return log(z) * std::numbers::log10e;
    case Op::log1p:  return make_complex(where(hypot(x, y) < 0.5, log1p(x * (2 + x) + y * y) / 2,
                                               log(hypot(1 + x, y))),
                                         atan2(y, 1 + x));
    case Op::sin:    return over_i(sinh(times_i(z)));
    case Op::cos:    return cosh(times_i(z));
    case Op::tan:    return over_i(tanh(times_i(z)));
    case Op::sinh:   return make_complex(sinh(x) * cos(y), cosh(x) * sin(y));
    case Op::cosh:   return make_complex(cosh(x) * cos(y), sinh(x) * sin(y));
    case Op::tanh:   return hyperbolic_tangent(x, y);
    case Op::asin:
    case Op::acos:   return inverse_circular(which, x, y);
    case Op::atan:   return over_i(atanh(times_i(z)));
    case Op::asinh:  return over_i(asin(times_i(z)));
    case Op::acosh:  return make_complex(abs(imag(acos(z))), real(acos(z)) * copysign(1, y));
    case Op::atanh:  return (log1p(z) - log1p(-z)) * 0.5;
    case Op::round:  return make_complex(round(x), round(y));
    case Op::rint:   return make_complex(rint(x), rint(y));
    default:         refuse(op);
  }
  // clang-format on
}

Tensor complex_binary(std::string_view op, Op which, const Tensor& left, const Tensor& right) {
  broadcast_shapes(op, left.shape(), right.shape());
  const auto both = unified(op, {left, right});
  const Tensor a = real(both[0]);
  const Tensor b = imag(both[0]);
  const Tensor c = real(both[1]);
  const Tensor d = imag(both[1]);
  switch (which) {
    case Op::add:
      return make_complex(a + c, b + d);
    case Op::subtract:
      return make_complex(a - c, b - d);
    case Op::multiply:
      if (!is_complex(left)) return make_complex(a * c, a * d);
      if (!is_complex(right)) return make_complex(a * c, b * c);
      return make_complex(a * c - b * d, a * d + b * c);
    case Op::divide:
      return is_complex(right) ? quotient(a, b, c, d) : make_complex(a / c, b / c);
    case Op::equal:
      return equal(a, c) & equal(b, d);
    case Op::not_equal:
      return not_equal(a, c) | not_equal(b, d);
    case Op::pow:
      return power(both[0], both[1]);
    default:
      refuse(op);
  }
}

}  // namespace tilewright::detail

namespace tilewright {

using namespace detail;

Tensor real(const Tensor& z) { return part("real", Op::real, z); }
Tensor imag(const Tensor& z) { return part("imag", Op::imag, z); }

Tensor conj(const Tensor& z) {
  return kind_of(node_of("conj", z)->dtype) == Kind::complex ? make_complex(real(z), -imag(z)) : z;
}

Tensor make_complex(const Tensor& real, const Tensor& imag) {
  constexpr std::string_view op = "make_complex";
  const DType type = common_type(op, {real, imag});
  if (kind_of(type) <= Kind::integer) return make_complex(floating(op, real), floating(op, imag));
  if (size_of(type) == 2) {
    return make_complex(widened_operand(real, type), widened_operand(imag, type));
  }
  const auto parts = unified(op, {real, imag});
  require_ordered(op, parts[0]);
  if (!is_weak_formula(parts[0]))
    return elementwise(op, Op::make_complex, promote(type, c64), parts);
  return in_both_precisions([&](DType precision) {
    return make_complex(in_precision(parts[0], precision), in_precision(parts[1], precision));
  });
}

}  // namespace tilewright
