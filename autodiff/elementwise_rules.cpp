// The derivatives of elementwise ops. Ties and kinks are as in PyTorch.
#include <numbers>

#include "autodiff/pull_back.hpp"

namespace tilewright::detail {
namespace {

Tensor sign_of(const Tensor& x) { return cast(x > 0, x.dtype()) - cast(x < 0, x.dtype()); }

// Both operands share a tie, and a NaN passes on all.
Tensor of_extreme(const Tensor& loses, const Tensor& is_tie, const Tensor& g) {
  return where(loses, 0, where(is_tie, g * 0.5, g));
}

}  // namespace

std::optional<Tensor> through_elementwise(const NodePtr& node, std::size_t input, const Tensor& g) {
  using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2;
  const Tensor a = tensor_of(node->inputs.front()), b = tensor_of(node->inputs.back());
  const Tensor result = tensor_of(node), own = tensor_of(node->inputs[input]);
  const bool first = input == 0;
  const Tensor& other = first ? b : a;
  // clang-format off
  switch (node->as<Elementwise>()->op) {
    case Op::add:
    case Op::cast:
    case Op::real:         return g;
    case Op::imag:         return make_complex(cast(0, g.dtype()), g);
    case Op::make_complex: return first ? real(g) : imag(g);
    case Op::subtract:     return first ? g : -g;
    case Op::negate:       return -g;
    case Op::multiply:     return g * other;
    case Op::divide:       return first ? g / b : -(g / b) * result;
    case Op::remainder:
    case Op::fmod:         return first ? g : -g * rint((a - result) / b);
    case Op::abs:          return g * sign_of(a);
    case Op::copysign:     return g * sign_of(a) * sign_of(result);
    case Op::minimum:      return of_extreme(own > other, equal(a, b), g);
    case Op::maximum:      return of_extreme(own < other, equal(a, b), g);
    case Op::select:       return input == 1 ? where(a, g, 0) : where(a, 0, g);
    case Op::pow:          return first ? where(equal(b, 0), 0, g * b * pow(a, b - 1))
                                        : where(equal(a, 0) & (b >= 0), 0, g * result * log(a));
    case Op::atan2:        return g * (first ? b : -a) / hypot(a, b) / hypot(a, b);
    case Op::hypot:        return g * own / where(equal(result, 0), 1, result);
    case Op::sqrt:         return g / (2 * result);
    case Op::cbrt:         return g / (3 * result * result);
    case Op::exp:          return g * result;
    case Op::exp2:         return g * result * ln2;
    case Op::expm1:        return g * exp(a);
    case Op::log:          return g / a;
    case Op::log2:         return g / (a * ln2);
    case Op::log10:        return g / (a * ln10);
    case Op::log1p:        return g / (1 + a);
    case Op::sin:          return g * cos(a);
    case Op::cos:          return -g * sin(a);
    case Op::tan:          return g * (1 + result * result);
    case Op::asin:         return g / sqrt((1 - a) * (1 + a));
    case Op::acos:         return -g / sqrt((1 - a) * (1 + a));
    case Op::atan:         return g / (1 + a * a);
    case Op::sinh:         return g * cosh(a);
    case Op::cosh:         return g * sinh(a);
    case Op::tanh:         return g * (1 - result * result);
    case Op::asinh:        return g / hypot(a, 1);
    case Op::acosh:        return g / (sqrt(a - 1) * sqrt(a + 1));
    case Op::atanh:        return g / ((1 - a) * (1 + a));
    case Op::erf:          return g * (2 * inv_sqrtpi) * exp(-a * a);
    case Op::erfc:         return g * (-2 * inv_sqrtpi) * exp(-a * a);
    default:               return std::nullopt;
  }
  // clang-format on
}

}  // namespace tilewright::detail
