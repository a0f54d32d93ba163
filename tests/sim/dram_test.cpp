// Off-chip memory: streams give the reference's values, and cost what their tiles really do.
#include <boost/test/unit_test.hpp>

#include "tests/sim/toy_target.hpp"
#include "tests/support/trial.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// Two channels, each as fast as a port. `changes` is a JSON merge patch.
Target with_dram(const std::string& changes = "{}") {
  auto json = nlohmann::json::parse(R"({"fabric": {"overlaps": true, "message_cycles": 0},
      "dram": {"channels": 2, "channel_bytes": 100000000, "page_bytes": 100,
               "read_bytes_per_cycle": 4, "write_bytes_per_cycle": 4,
               "read_latency_cycles": 50, "write_latency_cycles": 30}})");
  json.merge_patch(nlohmann::json::parse(changes));
  return toy_target(json.dump());
}

Tensor placed(Graph& graph, const std::string& name, DType dtype, const Shape& shape,
              const Layout& layout = Layout::dram()) {
  const Tensor variable = graph.variable(name, dtype, shape);
  graph.map(variable, layout);
  return variable;
}

// Small whole numbers, so that sums are exact in any order. Returns the simulator's report.
Report check_against_reference(const Graph& graph) {
  Engine simulator(graph, {.backend = Backend::simulator});
  Engine reference(graph, {.backend = Backend::reference});
  Dice dice(1);
  // The second run replays what the first worked out.
  for (int run = 0; run < 2; ++run) {
    for (const Tensor& variable : graph.variables()) {
      Values values;
      for (Index at = 0; at < variable.size(); ++at)
        values.emplace_back(static_cast<double>(dice.below(4)));
      write(simulator, variable, values);
      write(reference, variable, values);
    }
    simulator.run();
    reference.run();
    for (const Tensor& variable : graph.variables())
      check_tensor(simulator, variable, read(reference, variable));
  }
  BOOST_TEST(simulator.report().peak_bytes == estimate(graph).peak_bytes);
  return simulator.report();
}

void check_with_variables_in_dram(Generator generate, Index seed) {
  const Trial trial = generate(seed, {});
  const Scratch scratch;
  trial.graph().save(scratch / "graph.json");
  Dice dice(seed);
  const nlohmann::json changes = {{"tiles_per_device", trial.graph().target().tiles()},
                                  {"devices", dice.between(1, 2)},
                                  {"tile", {{"bytes", dice.pick({2048, 16384})}}},
                                  {"fabric", {{"overlaps", !dice.one_in(4)}}}};
  const auto graph_on = [&](const nlohmann::json& target) {
    Graph graph = Graph::load(scratch / "graph.json", with_dram(target.dump()));
    Dice choices(seed);
    for (const Tensor& variable : graph.variables()) {
      if (!choices.one_in(3)) graph.map(variable, Layout::dram());
    }
    return graph;
  };
  Graph graph = graph_on(changes);
  if (!estimate(graph).fits) {
    nlohmann::json roomy = changes;
    roomy["tile"]["bytes"] = 1 << 24;
    graph = graph_on(roomy);
  }
  BOOST_TEST(trial.disagreement(graph, {.backend = Backend::simulator}) == "", trial.description());
}

}  // namespace

BOOST_AUTO_TEST_SUITE(dram)

BOOST_AUTO_TEST_CASE(random_programs_give_the_references_values) {
  for (Index seed = 0; seed < setting("TILEWRIGHT_TEST_COUNT", 16); ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      check_with_variables_in_dram(random_program, seed);
      if (seed % 4 == 0) check_with_variables_in_dram(random_stencil, seed);
      if (seed % 8 == 0) check_with_variables_in_dram(random_large_program, seed);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_copy_takes_its_latency_and_the_slowest_of_port_and_channels) {
  const auto cycles = [](Index tiles, bool reads) {
    Graph graph(with_dram());
    const Tensor far = placed(graph, "far", f32, {tiles * 200});
    const Tensor near = placed(graph, "near", f32, {tiles * 200}, Layout::blocks({tiles}));
    graph.add_program("main", reads ? assign(near, far) : assign(far, near));
    BOOST_TEST(check_against_reference(graph).exchange_bytes == tiles * 800);
    return estimate(graph).cycles;
  };
  BOOST_TEST(cycles(1, true) == 7 + 10 + 50 + 800 / 4);
  BOOST_TEST(cycles(1, false) == 7 + 10 + 30 + 800 / 4);
  BOOST_TEST(cycles(8, true) == 7 + 10 + 50 + 8 * 800 / (2 * 4));
}

BOOST_AUTO_TEST_CASE(a_shared_box_is_passed_on_only_when_it_has_arrived) {
  Graph graph(with_dram());
  const Tensor row = placed(graph, "row", f32, {100});
  const Tensor all = placed(graph, "all", f32, {16, 100}, Layout::blocks({16, 1}));
  graph.add_program("main", assign(all, all + row));
  BOOST_TEST(check_against_reference(graph).exchange_cycles == (10 + 50 + 100) + (10 + 100));
}

BOOST_AUTO_TEST_CASE(a_products_results_leave_while_it_finishes_the_others) {
  const auto exchange = [](const std::string& overlaps) {
    Graph graph(with_dram(R"({"tiles_per_device": 1, "fabric": {"overlaps": )" + overlaps + "}}"));
    const Tensor a = placed(graph, "a", f32, {10, 100}, Layout::blocks({1, 1}));
    const Tensor b = placed(graph, "b", f32, {100, 10}, Layout::blocks({1, 1}));
    graph.add_program("main", assign(placed(graph, "c", f32, {10, 10}), matmul(a, b)));
    return check_against_reference(graph).exchange_cycles;
  };
  BOOST_TEST(exchange("false") == 10 + 30 + 400 / 4);
  BOOST_TEST(exchange("true") == 10 + 30);
}

BOOST_AUTO_TEST_CASE(a_product_larger_than_all_tiles_streams_through_them) {
  for (const bool is_a_on_tiles : {false, true}) {
    Graph graph(with_dram(R"({"tile": {"bytes": 4096}})"));
    const Layout blocks = Layout::blocks({4, 4});
    const Tensor a = placed(graph, "a", f16, {70, 90}, is_a_on_tiles ? blocks : Layout::dram());
    const Tensor b = placed(graph, "b", f16, {90, 410}), c = placed(graph, "c", f16, {70, 410});
    graph.add_program("main", assign(c, maximum(matmul(a, b) - 200, 0)));
    const Report report = check_against_reference(graph);
    BOOST_TEST(report.fits);
    BOOST_TEST(report.exchange_bytes == estimate(graph).exchange_bytes);
    BOOST_TEST(report.exchange_bytes >= (b.size() + c.size()) * 2);
    BOOST_TEST(nlohmann::json::parse(report.json())["steps"].size() == 1);
  }
}

BOOST_AUTO_TEST_CASE(transfers_hide_behind_compute_where_the_fabric_overlaps_them) {
  const auto report = [](const std::string& changes) {
    Graph graph(with_dram(changes));
    const Tensor x = placed(graph, "x", f32, {1 << 18});
    graph.add_program("main", assign(x, sin(sqrt(exp(cos(x))))));
    return estimate(graph);
  };
  const Report beside = report("{}"), in_turn = report(R"({"fabric": {"overlaps": false}})");
  constexpr Index traffic = 2 * (4 << 18) / (2 * 4);
  BOOST_TEST(in_turn.cycles >= in_turn.compute_cycles + traffic);
  BOOST_TEST(beside.cycles >= std::max(beside.compute_cycles, traffic));
  BOOST_TEST(beside.cycles < beside.compute_cycles + traffic / 10);
}

BOOST_AUTO_TEST_CASE(a_lookup_moves_only_its_rows) {
  Graph graph(with_dram());
  const Tensor table = placed(graph, "table", f32, {5000, 64});
  const Tensor rows = placed(graph, "rows", i32, {16}, Layout::blocks({16}));
  graph.add_program("main", assign(placed(graph, "out", f32, {16, 64}, Layout::blocks({16, 1})),
                                   take(table, rows)));
  BOOST_TEST(check_against_reference(graph).exchange_bytes == 16 * 64 * 4);
}

BOOST_AUTO_TEST_CASE(what_does_not_fit_is_spilled_and_stays_so_in_files) {
  const auto layers = [](Target target, Index width) {
    Graph graph(std::move(target));
    Tensor x = graph.variable("x", i32, {8, width});
    for (const char* name : {"w1", "w2", "w3"})
      x = x + cast(matmul(x, graph.variable(name, i32, {width, width})), i32) % 3;
    graph.add_program("main", assign(graph.find("x"), x));
    return graph;
  };
  BOOST_TEST(!estimate(layers(toy_target(), 200)).fits);
  BOOST_TEST(mapping_json(layers(with_dram(), 20)).find("dram") == std::string::npos);
  Graph graph = layers(with_dram(), 200);
  BOOST_TEST(check_against_reference(graph).fits);
  BOOST_TEST(explain_mapping(graph).find("spilled to DRAM") != std::string::npos);

  const Scratch scratch;
  Graph other = layers(with_dram(), 200);
  load_mapping(other, scratch.file("dump.json", mapping_json(graph)));
  auto_map(graph);
  graph.save(scratch / "graph.json");
  const auto on_tiles = [](const Graph& mapped) {
    return std::ranges::count_if(mapped.variables(), [&](const Tensor& variable) {
      return !std::ranges::all_of(mapped.tile_mapping(variable), &Intervals::empty);
    });
  };
  BOOST_TEST(on_tiles(graph) < 4);
  BOOST_TEST(on_tiles(other) == on_tiles(graph));
  BOOST_TEST(on_tiles(Graph::load(scratch / "graph.json")) == on_tiles(graph));
  BOOST_TEST(estimate(Graph::load(scratch / "graph.json")).fits);
}

BOOST_AUTO_TEST_CASE(misuse_is_named) {
  const auto planned = [](Target target, Index size, bool is_torn) {
    Graph graph(std::move(target));
    const Tensor x = placed(graph, "weights", f32, {size});
    if (is_torn) graph.map(x[3], 5);
    graph.add_program("main", assign(x, x + 1));
    return estimate(graph);
  };
  Graph plain(toy_target());
  CHECK_ERROR(placed(plain, "weights", f32, {8}), "map", "'weights'", "DRAM", "'toy' has none");
  CHECK_ERROR(planned(with_dram(), 8, true), "'weights'", "partly in DRAM", "tile 5");
  CHECK_ERROR(planned(with_dram(), 1 << 30, false), "'weights'", "200000000");
  CHECK_ERROR(with_dram(R"({"dram": {"read_bytes_per_cycle": 0}})"), "dram.read_bytes_per_cycle");
  CHECK_ERROR(with_dram(R"({"dram": {"write_network": 1}})"), "dram.write_network");
  CHECK_ERROR(with_dram(R"({"dram": {"channels": [[0, 0], [4, 1]]}, "fabric": {"topology": "mesh",
      "width": 4, "height": 4, "link_bytes_per_cycle": 4, "hop_cycles": 3}})"),
              "dram.channels[1]", "off the grid");
}

BOOST_AUTO_TEST_SUITE_END()
