// A negative zero must stay so where it is chosen in place of 1 or -1.
#include "codegen/passes/ptx_selects.hpp"

#include <fmt/core.h>
#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/model/modelled_gpu.hpp"
#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// Stores the %x that these instructions leave. They may use %p, which comes from a load.
std::string kernel_that_selects(const std::string& instructions) {
  return fmt::format(R"(.version 8.0
.target sm_80
.address_size 64
.entry kernel0(.param .u64 kernel0_param_0) {{
  .reg .f32 %x, %a, %b;
  .reg .b32 %bits;
  .reg .b64 %at;
  .reg .pred %p;
  ld.param.u64 %at, [kernel0_param_0];
  ld.global.f32 %x, [%at];
  setp.gt.f32 %p, %x, 0f40400000;
  {}
  st.global.f32 [%at], %x;
  ret;
}}
)",
                     instructions);
}

// Neither of these instructions can give -0.
bool converts_a_boolean(const std::string& ptx, int architecture) {
  const std::string code = machine_code_of(ptx, architecture);
  return occurrences(code, "I2F") + occurrences(code, "FSET.BF") > 0;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(driver_quirks)

BOOST_AUTO_TEST_CASE(a_negated_mask_has_negative_zeros) {
  Batch batch;
  for (const DType type : {f16, f32, f64}) {
    // The optimiser leaves alone what several formulas share, so each has its own input.
    const auto mask = [&] { return batch.input(type, {1, 5, 2, 7}) > 3; };
    batch.expect(-cast(mask(), type), {-0.0, -1, -0.0, -1});
    batch.expect(cast(where(mask(), 1.0, 0.0), type) * -1, {-0.0, -1, -0.0, -1});
    batch.expect(-cast(where(mask(), -1.0, 0.0), type), {-0.0, 1, -0.0, 1});
    const Tensor x = batch.input(type, {0.0, 5, 0.0, -7});
    batch.expect(-cast(where(x > 0, 1.0, where(x < 0, -1.0, 0.0)), type), {-0.0, -1, -0.0, 1});
    batch.expect(cast(where(mask(), -0.0, 1.0), type), {1, -0.0, 1, -0.0});
  }
  batch.check({Backend::reference, Backend::opencl});
}

BOOST_AUTO_TEST_CASE(other_selects_are_left) {
  for (const char* select :
       {"selp.f32 %x, 0f3F800000, 0f00000000, %p;", "selp.f32 %x, %x, 0f80000000, %p;",
        "add.f32 %a, %x, 0f80000000; selp.f32 %x, %a, 0f3F800000, %p;"}) {
    BOOST_TEST(!detail::select_zeros_as_bits(kernel_that_selects(select)), select);
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(this_assembler_loses_the_sign_of_a_selected_zero_unless_the_ptx_is_mended) {
  for (const char* select :
       {"selp.f32 %x, 0fBF800000, 0f80000000, %p;", "selp.f32 %x, 0f80000000, 0f3F800000, %p;",
        "mov.f32 %a, 0f3F800000; mov.f32 %b, 0f80000000; selp.f32 %x, %a, %b, %p;",
        "mov.u32 %bits, -2147483648; mov.b32 %a, %bits; selp.f32 %x, %a, 0fBF800000, %p;"}) {
    const std::string ptx = kernel_that_selects(select);
    for (const int architecture : {80, 90, 100}) {
      BOOST_TEST(converts_a_boolean(ptx, architecture), select);
      BOOST_TEST(!converts_a_boolean(detail::select_zeros_as_bits(ptx).value_or(ptx), architecture),
                 select);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_negated_mask_is_mended_as_the_optimiser_leaves_it) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {1001});
  graph.add_program("main", assign(x, -cast(where(x > 3, 1.0, 0.0), f32)));
  const std::string ptx =
      optimised_ptx_of(hopper_code(graph, {.all = {{"vector_width", 1}}}).source).value_or("");
  BOOST_TEST(converts_a_boolean(ptx, 90));
  BOOST_TEST(!converts_a_boolean(detail::select_zeros_as_bits(ptx).value_or(ptx), 90));
}

BOOST_AUTO_TEST_SUITE_END()
