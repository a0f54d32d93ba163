// Work on constants alone is done when a program is added, and not in every run.
#include <boost/algorithm/string.hpp>
#include <boost/test/unit_test.hpp>

#include <complex>
#include <cstdint>
#include <string>

#include "tests/support/checks.hpp"

namespace tilewright::testing {

BOOST_AUTO_TEST_SUITE(folding_constants)

BOOST_AUTO_TEST_CASE(programs_share_one_folded_constant) {
  Graph graph(Target::uniform(4));
  const Tensor x = graph.variable("x", f32, {2});
  const Tensor weights = constant<float>({2, 2}, {1, 4, 9, 16});
  const Tensor scaled = sqrt(weights.transpose()) * sum(weights, {0});
  graph.add_program("main", repeat(2, assign(x, matmul(scaled, x) + 1)));
  graph.add_program("other", assign(x, scaled[0]));
  const std::string plan = plan_text(graph);
  BOOST_TEST(plan.find("sqrt") == std::string::npos);
  BOOST_TEST(plan.find("\n  %constant") == plan.rfind("\n  %constant"));
  on_each(all_backends(), graph, [&](Engine& engine) {
    engine.run();
    check_tensor(engine, x, {10 + 60 + 1, 20 + 80 + 1});
  });
}

BOOST_AUTO_TEST_CASE(what_is_written_many_times_is_stored_once) {
  using Complex = std::complex<float>;
  const Tensor factors = constant<Complex>({2}, {{1, 2}, {3, -1}});
  for (const bool conjugates : {false, true}) {
    Graph graph(Target::uniform(4));
    const Tensor x = graph.variable("x", c64, {2});
    const auto factor = [&] { return conjugates ? conj(factors) : factors; };
    graph.add_program("main", {assign(x, 1), assign(x, x * factor()), assign(x, x * factor())});
    graph.add_program("other", assign(x, x * factor()));
    std::vector<std::string> constants;  // the factors, and their negated imaginary parts
    const std::string plan = plan_text(graph);
    BOOST_TEST(boost::find_all(constants, plan, "\n  %constant").size() == (conjugates ? 2U : 1U));
    const float sign = conjugates ? -1 : 1;
    on_each(all_backends(), graph, [&](Engine& engine) {
      engine.run();
      BOOST_TEST(engine.read<Complex>(x) ==
                 std::vector({Complex(-3, 4 * sign), Complex(8, -6 * sign)}));
    });
  }
}

BOOST_AUTO_TEST_CASE(what_would_grow_or_is_mapped_or_may_fault_is_left) {
  Graph graph(Target::uniform(4));
  const Tensor x = graph.variable("x", f32, {2});
  const Tensor narrow = constant<std::int8_t>({2}, {1, 4});
  const Tensor mapped = constant<float>({2}, {1, 4});
  graph.map(mapped, 3);
  graph.add_program("main", assign(x, sqrt(cast(narrow, f32)) + exp(mapped)));
  BOOST_TEST(plan_text(graph).find("sqrt") != std::string::npos);
  BOOST_TEST(plan_text(graph).find("exp") != std::string::npos);
  const Tensor table = constant<float>({4}, {1, 2, 3, 4});
  graph.add_program("faults", assign(x, take(table, constant<int>({2}, {0, 4}))));
  on_each(host_backends(), graph,
          [](Engine& engine) { CHECK_ERROR(engine.run("faults"), "index"); });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tilewright::testing
