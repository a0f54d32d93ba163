// What is particular to the simulator: its memory limit and its reports.
#include <boost/test/unit_test.hpp>

#include "tests/sim/toy_target.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

Engine simulate(const Graph& graph) { return Engine(graph, {.backend = Backend::simulator}); }

bool says(const Report& report, const std::string& words) {
  return std::ranges::any_of(report.findings(), [&](const std::string& finding) {
    return finding.find(words) != std::string::npos;
  });
}

}  // namespace

BOOST_AUTO_TEST_SUITE(simulator)

BOOST_AUTO_TEST_CASE(a_graph_that_does_not_fit_is_estimated_but_not_run) {
  Graph graph(toy_target());
  const Tensor bias = graph.variable("bias", f32, {4000}), x = graph.variable("x", f32, {1600});
  graph.map(bias, 3);
  graph.map(x, Layout::linear());
  graph.add_program("main", assign(x, x + 1));
  CHECK_ERROR(simulate(graph), "tile 3", "16400", "16384", "'bias' (15.6 KiB), 'x' (400 B)");
  const Report report = estimate(graph);
  BOOST_TEST(!report.fits);
  BOOST_TEST(report.peak_bytes[3] == 16400);
  BOOST_TEST(says(report, "Tile 3 holds 11.7 times the mean, mostly `bias`"));
  BOOST_TEST(says(report, "not been checked against silicon"));
}

BOOST_AUTO_TEST_CASE(temporaries_share_memory) {
  Graph graph(toy_target(R"({"tiles_per_device": 1})"));
  const Tensor x = graph.variable("x", i32, {1000});
  graph.add_program("main", sequence(std::vector(21, assign(x, x.reverse(0) + 1))));
  Engine engine = simulate(graph);
  engine.write(x[0], 100);
  engine.run();
  BOOST_TEST(engine.item<int>(x[999]) == 121);
  BOOST_TEST(engine.report().peak_bytes[0] <= 3 * 4000);
}

BOOST_AUTO_TEST_CASE(a_formula_is_read_from_full_tiles) {
  Graph graph(toy_target());
  const Tensor x = graph.variable("x", i32, {256, 256});
  graph.map(x, Layout::blocks({4, 4}));
  Engine engine = simulate(graph);
  engine.write(x, 2);
  BOOST_TEST(engine.item<Index>(sum(x.transpose() * shift(x, {1, 0}))) == 4 * 255 * 256);
}

BOOST_AUTO_TEST_CASE(a_report_counts_the_passes_that_really_ran) {
  Graph graph(toy_target());
  const Tensor n = graph.variable("n", i32, {}), x = graph.variable("x", f32, {10});
  const Tensor y = graph.variable("y", f32, {10});
  graph.map(n, 0);
  graph.map(x, 1);
  graph.map(y, 2);
  graph.add_program("main", while_loop(n < 5, {assign(n, n + 1), assign(x, x + 1), assign(y, x)}));
  Engine engine = simulate(graph);
  BOOST_TEST(engine.report().cycles == 0);
  engine.run();
  BOOST_TEST(engine.report().exchange_bytes == 5 * 40);
  engine.write(n, 4);
  engine.run();
  BOOST_TEST(engine.report().json() == estimate(graph).json());
  CHECK_ERROR(estimate(graph, "other"), "'other'", "'main'");
}

BOOST_AUTO_TEST_CASE(a_long_sum_on_one_tile_is_a_tree) {
  Graph graph(Target::uniform(1));
  const Tensor x = graph.variable("x", f32, {1'000'003});
  Engine engine = simulate(graph);
  engine.write(x, 0.1);
  BOOST_CHECK_CLOSE_FRACTION(engine.item<double>(sum(x)), 100'000.3, 1e-6);
}

BOOST_AUTO_TEST_SUITE_END()
