// The prelude's own functions of vectors, against the host's in long double.
#include <boost/test/unit_test.hpp>

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "tests/support/checks.hpp"

using namespace tilewright;
using namespace tilewright::testing;

BOOST_AUTO_TEST_SUITE(vector_functions)

BOOST_AUTO_TEST_CASE(erf_and_tanh_are_within_four_ulp) {
  constexpr float huge = std::numeric_limits<float>::infinity();
  std::vector<float> numbers = {0.0F, -0.0F, huge, -huge, 0.75F, 1, 4, 10};
  for (std::uint64_t bits = 0; bits < 1ULL << 32; bits += 4099)
    numbers.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  Graph graph;
  const Shape shape = {std::ssize(numbers)};
  const Tensor x = graph.variable("x", f32, shape);
  const Tensor of_erf = graph.variable("erf", f32, shape),
               of_tanh = graph.variable("tanh", f32, shape);
  graph.add_program("main", assign({{of_erf, erf(x)}, {of_tanh, tanh(x)}}));
  Options options = options_for(Backend::opencl);
  options.schedule.form = DeviceKind::cpu;
  BOOST_TEST(opencl_source(graph, options.schedule).find("erf_float") != std::string::npos);
  Engine engine(graph, options);
  engine.write(x, numbers);
  engine.run();

  const auto check = [&](const Tensor& result, long double (*exactly)(long double)) {
    const std::vector<float> values = engine.read<float>(result);
    for (std::size_t at = 0; at < numbers.size(); ++at) {
      const long double exact = exactly(numbers[at]);
      const float nearest = std::abs(static_cast<float>(exact));
      const bool is_close =
          std::abs(values[at] - exact) <= 4 * (std::nextafter(nearest, huge) - nearest) &&
          std::signbit(values[at]) == std::signbit(numbers[at]) && std::abs(values[at]) <= 1 &&
          (std::abs(numbers[at]) < 10 || std::abs(values[at]) == 1);
      if (std::isnan(exact) ? !std::isnan(values[at]) : !is_close)
        BOOST_FAIL(result.name() << " of " << numbers[at] << " is " << values[at]);
    }
  };
  check(of_erf, [](long double number) { return std::erf(number); });
  check(of_tanh, [](long double number) { return std::tanh(number); });
}

BOOST_AUTO_TEST_SUITE_END()
