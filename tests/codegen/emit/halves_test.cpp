// The instructions that NVIDIA's GPUs have for f16.
#include <boost/test/unit_test.hpp>

#include "graph/base/dtype.hpp"
#include "tests/support/model/modelled_gpu.hpp"
#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// Every so many of the 65,536 halves, and as many others in a different order.
RandomInputs spread_halves(Index step) {
  RandomInputs inputs(1);
  for (const auto& [name, stride] : {std::pair("x", step), {"y", 40503}}) {
    Values& values = inputs.arrays[name];
    for (Index at = 0; at < (1 << 16) / step; ++at)
      values.emplace_back(detail::f16_to_float(static_cast<std::uint16_t>(at * stride)));
    inputs.graph.variable(name, f16, {std::ssize(values)});
  }
  return inputs;
}

void check_halves(GpuRunner runner, Index step) {
  RandomInputs exact = spread_halves(step);
  const Tensor x = exact.graph.find("x"), y = exact.graph.find("y");
  exact.finish(stack({x + y, x - y, x * y, x * y + x, (x + 0.1) * 3, -x * 1.5 / 1.414, (x - 1) / 6,
                      cast(cast(x, f32) * 1.0001 + cast(y, f32), f16)}));
  BOOST_TEST(hopper_code(exact.graph).source.find("mul.rn.f16") != std::string::npos);
  exact.check(runner, {});

  for (const auto& [dtype, last_place] : {std::pair(f16, 0x1p-10), {bf16, 0x1p-7}}) {
    RandomInputs close = spread_halves(step);
    close.finish(erf(cast(close.graph.find("x"), dtype)));
    const Values got = runner(close.graph, {}, close.arrays).arrays.at("out");
    const Values expected = run_on_reference(close.graph, close.arrays).at("out");
    Index others = 0;
    for (std::size_t at = 0; at < got.size(); ++at) {
      const long double a = got[at].re, b = expected[at].re;
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      BOOST_TEST(std::abs(a - b) <= last_place * std::abs(b) + 0x1p-24);
      ++others;
    }
    BOOST_TEST(others * 1000 < std::ssize(got));
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(tensor_cores)

BOOST_AUTO_TEST_CASE(halves_round_as_through_f32, *needs_nvidia_gpu(90, 90)) {
  check_halves(run_on_opencl, 1);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(halves_round_as_through_f32_on_the_model) { check_halves(run_on_model, 31); }

BOOST_AUTO_TEST_SUITE_END()
