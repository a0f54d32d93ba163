// What Clang makes of the CPU form's loads and stores, on a host with or without AVX-512.
#include <boost/test/unit_test.hpp>

#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

std::string cpu_source_of(const std::function<Tensor(Graph&)>& formula) {
  Graph graph;
  const Tensor result = formula(graph);
  graph.add_program("main", assign(graph.variable("out", result.dtype(), result.shape()), result));
  return opencl_source(graph, {.form = DeviceKind::cpu});
}

std::string avx512_code_of(const std::function<Tensor(Graph&)>& formula) {
  return output_of(
      "clang-19 -w -O3 -S -x cl -cl-std=CL1.2 -target x86_64-linux-gnu -march=skylake-avx512 "
      "-mprefer-vector-width=512 in -o out",
      cpu_source_of(formula));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(lane_intrinsics)

BOOST_AUTO_TEST_CASE(short_rows_that_vectors_do_not_divide_are_stored_through_the_cache) {
  const auto bypasses = [](Index row) {
    const std::string source = cpu_source_of([&](Graph& graph) {
      return graph.variable("x", f32, {(Index{1} << 24) / row, row}) +
             graph.variable("y", f32, {row});
    });
    return occurrences(source, "stream_") > 0;
  };
  BOOST_TEST(!bypasses(6));
  BOOST_TEST(bypasses(8));
  BOOST_TEST(bypasses(1001));
}

BOOST_AUTO_TEST_SUITE_END()

// `.ci/run assembler` runs this suite.
BOOST_AUTO_TEST_SUITE(x86_assembler, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(transposes_and_large_lookups_take_no_gather_instruction) {
  for (const DType dtype : {f32, f64}) {
    const std::string code =
        avx512_code_of(
            [&](Graph& graph) { return graph.variable("x", dtype, {512, 768}).transpose(); }) +
        avx512_code_of([&](Graph& graph) {
          return take(graph.variable("table", dtype, {256}), graph.variable("at", u8, {1 << 24}));
        });
    BOOST_TEST(occurrences(code, "zmm") > 0);
    BOOST_TEST(occurrences(code, "\tvgather") + occurrences(code, "\tvpgather") == 0);
  }
}

BOOST_AUTO_TEST_CASE(a_row_s_end_takes_a_mask_and_no_call) {
  const std::string code = avx512_code_of([](Graph& graph) {
    return graph.variable("x", f32, {64, 1001}) + graph.variable("y", f32, {1001});
  });
  BOOST_TEST(occurrences(code, "{%k") > 0);
  BOOST_TEST(occurrences(code, "callq\tgather_") + occurrences(code, "callq\tscatter_") == 0);
}

BOOST_AUTO_TEST_SUITE_END()
