// The report by layers, and the comparison of targets.
#include <fmt/format.h>
#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "tests/sim/toy_target.hpp"

namespace tilewright::testing {

BOOST_AUTO_TEST_SUITE(report_by_layers)

namespace {

Graph named_network(Index layers) {
  Graph graph(toy_target());
  Tensor x = graph.variable("x", f32, {64, 64});
  for (Index layer = 0; layer < layers; ++layer) {
    const std::string name = "net/" + std::to_string(layer);
    const Tensor product = named(matmul(x, graph.variable(name, f32, {64, 64})), name + "/product");
    x = named(exp(named(product * 0.5, name + "/scale")), name + "/activation");
  }
  const Tensor y = graph.variable("y", f32, {64, 64});
  graph.add_program("main", repeat(3, {assign(y, x), assign(graph.find("x"), y * 2)}));
  return graph;
}

}  // namespace

BOOST_AUTO_TEST_CASE(layers_nest_and_add_up_to_the_run) {
  const Report report = estimate(named_network(2));
  const std::vector<LayerCost> layers = report.layers();
  const auto layer = [&](const std::string& name) {
    const auto found = std::ranges::find(layers, name, &LayerCost::name);
    BOOST_REQUIRE(found != layers.end());
    return *found;
  };
  BOOST_TEST(layers.at(0).name == "net");
  BOOST_TEST(layers.at(2).name == "net/0/product");
  BOOST_TEST(std::abs(layer("net").cycles + layer("(unnamed)").cycles - report.cycles) <= 1);
  BOOST_TEST(std::abs(layer("net/0").cycles + layer("net/1").cycles - layer("net").cycles) <= 1);
  BOOST_TEST(std::abs(layer("net").exchange_bytes + layer("(unnamed)").exchange_bytes -
                      report.exchange_bytes) <= 1);

  const LayerCost product = layer("net/1/product");
  BOOST_TEST(product.operations == 3 * 2 * 64 * 64 * 64);
  BOOST_TEST(product.stored_bytes == 64 * 64 * 4);
  // Sixteen tiles at 32 operations a cycle.
  BOOST_TEST(product.share_of_roofline * product.cycles == product.operations / (16 * 32),
             boost::test_tools::tolerance(1e-3));
  BOOST_TEST(layer("net/0/activation").bound == "vector unit");
  BOOST_TEST(layer("net/0/scale").bound == "fused into net/0/activation");
  for (const LayerCost& each : layers) BOOST_TEST(each.share_of_roofline <= 1);

  BOOST_TEST(report.layers_text().find("net/1/product") != std::string::npos);
  BOOST_TEST(report.layers_text(2).find("net/1/product") == std::string::npos);
  BOOST_TEST(nlohmann::json::parse(report.json())["layers"].size() == layers.size());
  CHECK_ERROR(report.layers_text(0), "layers_text", "at least 1");
}

BOOST_AUTO_TEST_CASE(targets_are_compared_on_the_fewest_chips_that_fit) {
  const Graph graph = named_network(17);  // of 16 KiB each, and a toy chip has 256 KiB
  const std::string table = compare_targets(
      graph, {toy_target(), toy_target(R"({"name": "big", "tile": {"bytes": 99999}})")});
  BOOST_TEST(table.find(fmt::format("{:<16} {:>6}", "toy", 2)) != std::string::npos, table);
  BOOST_TEST(table.find(fmt::format("{:<16} {:>6}", "big", 1)) != std::string::npos, table);
  CHECK_ERROR(compare_targets(graph, {}), "compare_targets", "empty");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tilewright::testing
