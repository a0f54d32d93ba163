#include "codegen/print/vector_functions.hpp"

#include <fmt/format.h>

#include <initializer_list>
#include <string_view>

namespace tilewright::detail::ir {
namespace {

// By Horner's rule, highest power first. The coefficients below are minimax fits.
std::string polynomial(Type type, std::string_view x, std::initializer_list<float> coefficients) {
  std::string sum;
  for (const float coefficient : coefficients) {
    const std::string term =
        fmt::format("({})({})", type_name(type), number_text(f32, {.real = coefficient}));
    sum = sum.empty() ? term : fmt::format("fma({}, {}, {})", sum, x, term);
  }
  return sum;
}

// Near zero it is x + x * near, and further out `far`, of `y`, of the magnitude `a`, with the sign
// of x. Past `flat` it rounds to 1. NaN takes the first way.
struct Sigmoid {
  std::string_view name;
  float border, flat;
  std::string near, y, far;
};

std::string sigmoid_function(const Sigmoid& sigmoid, Type type, Prelude& prelude) {
  const std::string name = fmt::format("{}_{}", sigmoid.name, type_name(type));
  return prelude.need(name, [&] {
    return fmt::format(R"(static __attribute__((always_inline))
{0} {1}({0} x) {{
  const {0} a = fabs(x) < {2} ? fabs(x) : ({0})({2}), square = x * x;
  const {0} near = fma(fabs(x), {4}, fabs(x));
  const {0} y = {5};
  const {0} far = {6};
  return copysign(fabs(x) > {3} ? far : near, x);
}}
)",
                       type_name(type), name, number_text(f32, {.real = sigmoid.flat}),
                       number_text(f32, {.real = sigmoid.border}), sigmoid.near, sigmoid.y,
                       sigmoid.far);
  });
}

}  // namespace

std::optional<std::string> vector_function(Op op, Type type, Prelude& prelude) {
  if (type.element != f32 || type.lanes == 1) return std::nullopt;
  if (op == Op::erf) {
    const std::string fourth_root_of_erfc =
        polynomial(type, "a - 1.0f",
                   {-2.06494205e-05F, -1.11777972e-05F, 0.00142697198F, -0.00564239267F,
                    -0.00360513641F, 0.0507556424F, 0.00433593988F, -0.415486425F, 0.629769504F});
    return sigmoid_function({"erf", 1, 4,
                             polynomial(type, "square",
                                        {7.88912002e-05F, -0.000802084163F, 0.00518953521F,
                                         -0.0268544443F, 0.112836003F, -0.37612626F, 0.128379166F}),
                             fourth_root_of_erfc, "fma(-y * y, y * y, 1.0f)"},
                            type, prelude);
  }
  if (op == Op::tanh) {
    return sigmoid_function(
        {"tanh", 0.75F, 10,
         "square * " + polynomial(type, "square",
                                  {0.00174414169F, -0.00766922673F, 0.021459436F, -0.0538948029F,
                                   0.133327201F, -0.333333164F}),
         "exp(a + a)", "1.0f - 2.0f / (y + 1.0f)"},
        type, prelude);
  }
  return std::nullopt;
}

}  // namespace tilewright::detail::ir
