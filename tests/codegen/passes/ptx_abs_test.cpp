// Integers that have wrapped must stay so in all that NVIDIA's compiler works out from them.
#include "codegen/passes/ptx_abs.hpp"

#include <fmt/core.h>
#include <boost/test/unit_test.hpp>

#include <functional>

#include "tests/support/checks.hpp"
#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// Stores the lesser of 0 and the `abs` of what it loads.
std::string lesser_of_abs_and_zero(int bits) {
  return fmt::format(R"(.version 8.0
.target sm_80
.address_size 64
.entry kernel0(.param .u64 kernel0_param_0) {{
  .reg .b{0} %x;
  .reg .b64 %at;
  ld.param.u64 %at, [kernel0_param_0];
  ld.global.u{0} %x, [%at];
  abs.s{0} %x, %x;
  min.s{0} %x, %x, 0;
  st.global.u{0} [%at], %x;
  ret;
}}
)",
                     bits);
}

using Step = std::function<Tensor(const Tensor&)>;

const std::vector<Step>& steps_that_wrap() {
  static const std::vector<Step> steps{[](auto& x) { return abs(x); },
                                       [](auto& x) { return -abs(x); },
                                       [](auto& x) { return where(x > 0, x, -x); },
                                       [](auto& x) { return maximum(x, -x); },
                                       [](auto& x) { return cast(abs(x), i64); },
                                       [](auto& x) { return abs(x) + 1; },
                                       [](auto& x) { return -minimum(x, 0); },
                                       [](auto& x) { return maximum(x, 0) + 1; },
                                       [](auto& x) { return maximum(x, 0) * 2; },
                                       [](auto& x) { return x * x; }};
  return steps;
}

const std::vector<Step>& steps_that_a_sign_would_decide() {
  static const std::vector<Step> steps{[](auto& x) { return minimum(x, 0); },
                                       [](auto& x) { return minimum(x, -5); },
                                       [](auto& x) { return maximum(x, 0); },
                                       [](auto& x) { return abs(x) < 0; },
                                       [](auto& x) { return where(x < 0, 7, x); },
                                       [](auto& x) { return x % 8 + x % 7; },
                                       [](auto& x) { return x >> 3; },
                                       [](auto& x) { return cast(x, f64); }};
  return steps;
}

// The optimiser leaves alone what several formulas share, so each has its own input.
void check_wrapped(DType type, Index most) {
  const Values edges{-most - 1, -most, -3, 0, 5, most / 2 + 1, most - 1, most};
  Graph plain;
  const Tensor given = plain.variable("x", type, {std::ssize(edges)});
  Engine reference(plain, {.backend = Backend::reference});
  write(reference, given, edges);
  Batch batch;
  for (const Step& first : steps_that_wrap()) {
    for (const Step& second : steps_that_a_sign_would_decide())
      batch.expect(second(first(batch.input(type, edges))), read(reference, second(first(given))));
  }
  batch.check({Backend::opencl});
}

}  // namespace

BOOST_AUTO_TEST_SUITE(driver_quirks)

BOOST_AUTO_TEST_CASE(wrapped_integers_keep_their_sign) {
  check_wrapped(i32, std::numeric_limits<std::int32_t>::max());
  check_wrapped(i64, std::numeric_limits<Index>::max());
}

BOOST_AUTO_TEST_CASE(the_abs_of_a_real_is_left) {
  BOOST_TEST(!detail::hide_signs_of_abs(".entry kernel0() {\n  abs.f32 %x, %x;\n  ret;\n}\n"));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(this_assembler_takes_abs_for_positive_unless_the_ptx_is_mended) {
  for (const int architecture : {80, 90, 100}) {
    const auto loads = [&](const std::string& ptx) {
      return occurrences(machine_code_of(ptx, architecture), "LDG");
    };
    if (architecture < 100) BOOST_TEST(loads(lesser_of_abs_and_zero(64)) == 0);
    for (const int bits : {16, 32, 64})
      BOOST_TEST(loads(detail::hide_signs_of_abs(lesser_of_abs_and_zero(bits)).value_or("")) == 1);
  }
}

BOOST_AUTO_TEST_SUITE_END()
