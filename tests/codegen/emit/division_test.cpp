// A stencil's divisions on GPUs that have a quick f64.
#include <boost/test/unit_test.hpp>

#include <bit>
#include <cmath>
#include <random>

#include "tests/support/model/modelled_gpu.hpp"
#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// Any bits, the edges of the type, and quotients that are subnormal ties or next to a tie.
std::pair<float, float> drawn_operands(std::mt19937& random) {
  using Limits = std::numeric_limits<float>;
  const auto any = [&] { return std::bit_cast<float>(static_cast<std::uint32_t>(random())); };
  const auto edge = [&] {
    const std::array edges{0.F,
                           1.F,
                           3.F,
                           Limits::denorm_min(),
                           Limits::min(),
                           Limits::max(),
                           Limits::infinity(),
                           Limits::quiet_NaN(),
                           any()};
    return edges[random() % edges.size()] * (random() % 2 == 0 ? 1.F : -1.F);
  };
  const auto odd = [&](std::uint32_t below) { return static_cast<double>(random() % below | 1); };
  const auto kind = random() % 4;
  if (kind < 2) return kind == 0 ? std::pair(any(), any()) : std::pair(edge(), edge());
  const double b = kind == 2 ? 2 * odd(1 << 11) : odd(1 << 24);
  const double a = b * (kind == 2 ? odd(1 << 12) * 0x1p-150 : odd(1 << 25));
  return {static_cast<float>(a), static_cast<float>(b)};
}

void check_divisions(GpuRunner runner, Index count) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {count}), y = graph.variable("y", f64, {count});
  graph.add_program("main", assign(y, x / shift(x, {1})));
  BOOST_TEST(hopper_code(graph).source.find("divide_in_f64") != std::string::npos);
  Arrays inputs{{"x", Values(count)}, {"y", Values(count)}};
  std::mt19937 random(count);
  for (Index at = 0; at < count; at += 2)
    std::tie(inputs["x"][at].re, inputs["x"][at + 1].re) = drawn_operands(random);
  const Values got = runner(graph, {}, inputs).arrays.at("y");
  const Values& given = inputs["x"];
  Index wrong = 0;
  for (Index at = 0; at + 1 < count; ++at) {
    const float expected = static_cast<float>(given[at].re) / static_cast<float>(given[at + 1].re);
    const auto own = static_cast<float>(got[at].re);
    const bool is_same = own == expected && std::signbit(own) == std::signbit(expected);
    wrong += is_same || (std::isnan(own) && std::isnan(expected)) ? 0 : 1;
  }
  BOOST_TEST(wrong == 0);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(nvidia_compiler)

BOOST_AUTO_TEST_CASE(divisions_round_once, *needs_nvidia_gpu(90, 90)) {
  check_divisions(run_on_opencl, 1 << 22);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(divisions_round_once_on_the_model) { check_divisions(run_on_model, 1 << 14); }

BOOST_AUTO_TEST_SUITE_END()
