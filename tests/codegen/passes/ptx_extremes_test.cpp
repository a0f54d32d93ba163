// No kernel may reach NVIDIA's assembler in a form that it makes a VIMNMX3 of.
#include "codegen/passes/ptx_extremes.hpp"

#include <fmt/core.h>
#include <boost/test/unit_test.hpp>

#include <array>

#include "codegen/driver.hpp"
#include "codegen/shard_module.hpp"
#include "mapping/devices/places.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/nvidia.hpp"
#include "tests/support/trial.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// %a, %b and %c are loaded, and %x is stored.
std::string ptx_kernel(const std::string& body) {
  return R"(.version 8.0
.target sm_90
.address_size 64
.entry kernel0(.param .u64 kernel0_param_0, .param .u64 kernel0_param_1) {
  .reg .b32 %a, %b, %c, %x, %y;
  .reg .b64 %in, %out;
  .reg .pred %p;
  ld.param.u64 %in, [kernel0_param_0];
  ld.param.u64 %out, [kernel0_param_1];
  ld.global.nc.v2.u32 {%a, %b}, [%in];
  ld.global.nc.u32 %c, [%in+8];
)" + body +
         "\n  st.global.u32 [%out], %x;\n  ret;\n}\n";
}

Index operands_hidden_in(const std::string& body) {
  return occurrences(detail::unchain_extremes(ptx_kernel(body)).value_or(""), "xor.");
}

// NVIDIA's assembler, with Clang standing in for the driver's front end.
class Assembler {
 public:
  [[nodiscard]] std::string ptx_of(const Graph& graph, const Schedule& schedule = {}) const {
    using namespace detail;
    const Module work = module_of(partition(lower(dataflow_of(graph)), Places{}));
    const DeviceTraits device{.driver = Driver::nvidia, .compute_capability = 90};
    return testing::ptx_of(generate(work, device, schedule, true).source);
  }

  // Before the PTX is mended. After, there must be none.
  [[nodiscard]] Index fused_extremes(const std::string& ptx, int architecture = 90) const {
    const Index before = occurrences(machine_code_of(ptx, architecture), "VIMNMX3");
    const std::optional<std::string> mended = detail::unchain_extremes(ptx);
    BOOST_TEST((mended ? occurrences(machine_code_of(*mended, architecture), "VIMNMX3") : before) ==
               0);
    return before;
  }
};

}  // namespace

BOOST_AUTO_TEST_SUITE(ptx_extremes)

BOOST_AUTO_TEST_CASE(the_second_of_a_chain_cannot_see_the_first) {
  const std::string mended =
      detail::unchain_extremes(ptx_kernel("max.s32 %y, %a, %b;\n@%p max.s32 %x, %y, -5; // last"))
          .value_or("");
  BOOST_TEST(mended == ptx_kernel("max.s32 %y, %a, %b;\n{ .reg .b32 hidden0; cvt.u32.u32 hidden0, "
                                  "%ctaid.z; xor.b32 hidden0, hidden0, %y; "
                                  "@%p max.s32 %x, hidden0, -5; } // last"));
}

BOOST_AUTO_TEST_CASE(a_chain_is_followed_wherever_the_assembler_could) {
  const std::string first = "min.u32 %y, %a, %b;\n", second = "\nmin.u32 %x, %a, %c;";
  BOOST_TEST(operands_hidden_in(first + "add.s32 %c, %y, 0;" + second) == 1);
  BOOST_TEST(operands_hidden_in(first + "st.local.u32 [%out], %y; ld.local.u32 %c, [%out];" +
                                second) == 1);
  BOOST_TEST(operands_hidden_in("ld.param.b32 %c, [retval0+0];" + second) == 1);
  BOOST_TEST(operands_hidden_in("max.u16x2 %y, %a, %b;\nmax.u16x2 %x, %y, %c;") == 1);
  BOOST_TEST(operands_hidden_in("again:\nmin.s32 %x, %x, %c;\n@%p bra again;") == 1);
}

BOOST_AUTO_TEST_CASE(other_extremes_are_left) {
  const char* counted_loop =
      "mov.u32 %x, 0;\nagain:\nadd.s32 %y, %x, 1; setp.lt.s32 %p, %y, 9; mov.u32 %x, %y;\n"
      "@%p bra again;";
  for (const char* body :
       {"max.s32 %x, %a, %b;\nmax.s32 %y, %a, %c;", "max.s32 %y, %a, 0;\nmin.s32 %x, %y, %c;",
        "max.f32 %y, %a, %b;\nmax.f32 %x, %y, %c;", "max.s64 %y, %a, %b;\nmax.s64 %x, %y, %c;",
        counted_loop})
    BOOST_TEST(!detail::unchain_extremes(ptx_kernel(body)));
}

BOOST_AUTO_TEST_SUITE_END()

// `.ci/run assembler` installs the tools and runs this.
BOOST_FIXTURE_TEST_SUITE(nvidia_assembler, Assembler, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(this_assembler_loses_a_negation_unless_the_ptx_is_mended) {
  const std::string ptx = ptx_kernel("neg.s32 %b, %b; max.s32 %y, %a, %b; max.s32 %x, %y, %c;");
  for (const int architecture : {90, 100}) {
    BOOST_TEST(occurrences(machine_code_of(ptx, architecture), " -R") == 0);
    const std::string mended = detail::unchain_extremes(ptx).value_or("");
    BOOST_TEST(occurrences(machine_code_of(mended, architecture), " -R") == 1);
  }
}

BOOST_AUTO_TEST_CASE(no_two_forms_of_a_maximum_in_ptx_are_fused) {
  // {0} = max({1}, {2}), in type {3}; {4} makes a label.
  const std::array forms{
      "max.{3} {0}, {1}, {2};",
      "setp.gt.{3} %p, {1}, {2}; selp.b32 {0}, {1}, {2}, %p;",
      "setp.le.{3} %p, {1}, {2}; selp.{3} {0}, {2}, {1}, %p;",
      "setp.gt.{3} %p, {1}, {2}; mov.{3} {0}, {2}; @%p mov.{3} {0}, {1};",
      "setp.lt.{3} %p, {1}, {2}; @%p mov.{3} {1}, {2}; mov.{3} {0}, {1};",
      "mov.{3} {0}, {1}; setp.ge.{3} %p, {1}, {2}; @%p bra {4};\nmov.{3} {0}, {2};\n{4}:"};
  Index fused = 0;
  for (const char* type : {"s32", "u32"}) {
    for (const char* first : forms) {
      for (const char* second : forms) {
        const std::string body =
            fmt::format("neg.s32 %b, %b;\n{}\n{}",
                        fmt::format(fmt::runtime(first), "%y", "%a", "%b", type, "one"),
                        fmt::format(fmt::runtime(second), "%x", "%y", "%c", type, "two"));
        BOOST_TEST_CONTEXT(body) { fused += fused_extremes(ptx_kernel(body)); }
      }
    }
  }
  BOOST_TEST(fused > 0);
}

BOOST_AUTO_TEST_CASE(no_spelling_of_a_maximum_is_fused) {
  Batch batch;
  expect_negated_extremes(batch);
  batch.check({Backend::reference});
  const std::string ptx = ptx_of(batch.graph);
  for (const int architecture : {90, 100}) BOOST_TEST(fused_extremes(ptx, architecture) > 0);
}

BOOST_AUTO_TEST_CASE(nor_is_any_in_random_programs) {
  const Index first = setting("TILEWRIGHT_TEST_SEED", 1);
  Index fused = 0;
  for (Index seed = first; seed < first + setting("TILEWRIGHT_TEST_COUNT", 30); ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      fused += fused_extremes(ptx_of(random_program(seed).graph()));
    }
  }
  BOOST_TEST(fused > 0);
}

BOOST_AUTO_TEST_CASE(real_valued_kernels_are_built_once) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, {300, 200, 260}), total = graph.variable("t", f32, {});
  const Tensor a = graph.variable("a", f32, {1001, 777}), b = graph.variable("b", bf16, {999, 999});
  const Tensor x = graph.variable("x", f32, {8, 16, 30, 30});
  const Tensor w = graph.variable("w", f32, {16, 16, 3, 3});
  graph.add_program("heat", repeat(8, assign(u, shift(u, {1, 0, 0}) + shift(u, {0, -1, 1}))));
  graph.add_program("rest", {assign(total, max(maximum(maximum(-u, u * u), 0)) + sum(a)),
                             assign(a, matmul(a, a.slice(0, {0, 777}))), assign(b, matmul(b, b)),
                             assign(x, conv2d(x, w, {.padding = {1, 1}}))});
  const std::string ptx = ptx_of(graph);
  BOOST_TEST(!detail::unchain_extremes(ptx));
  BOOST_TEST(fused_extremes(ptx) == 0);
}

BOOST_AUTO_TEST_SUITE_END()
