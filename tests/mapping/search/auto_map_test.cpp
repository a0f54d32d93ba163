// The search: how close it comes to the optimum, each of its moves, and what it says.
#include <boost/test/unit_test.hpp>

#include <algorithm>

#include "bench/mapping/small_graphs.hpp"
#include "mapping/planner/tile_plan.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  const std::size_t at = text.find(from);
  BOOST_REQUIRE_MESSAGE(at != std::string::npos, from << " is not in " << text);
  return text.replace(at, from.size(), to);
}

// An IPU's rates, on few tiles with little memory.
Target small_chip(Index tiles, Index bytes = 638976, Index devices = 1) {
  std::string json = Target::preset("ipu-mk2", devices).json();
  json = replaced(json, R"("tiles_per_device": 1472)",
                  R"("tiles_per_device": )" + std::to_string(tiles));
  json = replaced(json, R"("bytes": 638976)", R"("bytes": )" + std::to_string(bytes));
  return Target::load(Scratch().file("chip.json", json));
}

Tensor laplacian(const Tensor& u, Boundary edge = Boundary::constant(0), Index reach = 1) {
  Tensor total = u;
  for (int axis = 0; axis < u.ndim(); ++axis) {
    for (const Index step : {-reach, reach}) {
      Shape offsets(u.ndim());
      offsets[axis] = step;
      total = total + shift(u, offsets, edge);
    }
  }
  return total;
}

// Small whole numbers, so that sums are exact in any order.
void check_against_reference(const Graph& graph, const std::vector<std::string>& names) {
  Engine reference(graph, {.backend = Backend::reference}),
      tiles(graph, {.backend = Backend::simulator});
  Dice dice(7);
  for (const std::string& name : names) {
    std::vector<float> values(graph.find(name).size());
    for (float& value : values) value = static_cast<float>(dice.between(-2, 2));
    reference.write(graph.find(name), values);
    tiles.write(graph.find(name), values);
  }
  reference.run();
  tiles.run();
  for (const std::string& name : names) {
    BOOST_TEST((tiles.read<float>(graph.find(name)) == reference.read<float>(graph.find(name))),
               name << " differs");
  }
  const Report estimated = estimate(graph);
  BOOST_TEST(tiles.report().exchange_bytes == estimated.exchange_bytes);
  BOOST_TEST(tiles.report().peak_bytes == estimated.peak_bytes);
}

bool mentions(const std::string& text, const std::string& words) {
  return text.find(words) != std::string::npos;
}

Graph small_graph(Index seed) {
  return bench::small_graph(seed, [](Index tiles) { return small_chip(tiles); });
}

}  // namespace

BOOST_AUTO_TEST_SUITE(auto_mapping)

// The search is local, so a single graph may end well above the optimum, and the typical one does
// not. docs/auto-map.md has the distribution, from other seeds than these.
BOOST_AUTO_TEST_CASE(small_graphs_come_near_the_optimum) {
  std::vector<double> ratios;
  for (Index seed = 2001; seed <= 2000 + setting("TILEWRIGHT_TEST_COUNT", 3); ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    Graph graph = small_graph(seed);
    auto_map(graph);
    ratios.push_back(static_cast<double>(estimate(graph).cycles) /
                     static_cast<double>(bench::fewest_cycles(small_graph(seed))));
    BOOST_TEST(ratios.back() <= 1.2, ratios.back() << " of the optimum\n"
                                                   << explain_mapping(graph));
    check_against_reference(graph, {"a", "b", "c"});
  }
  std::ranges::sort(ratios);
  BOOST_TEST(ratios.at((ratios.size() - 1) / 2) <= 1.03);
}

BOOST_AUTO_TEST_CASE(the_plan_is_the_same_each_time_and_with_or_without_auto_map) {
  for (Index seed = 1; seed <= 8; ++seed) {
    Graph mapped = small_graph(seed);
    auto_map(mapped);
    BOOST_TEST(plan_text(mapped) == plan_text(small_graph(seed)));
  }
}

// Else the search would try as many plans of such an array as of one in a few blocks.
BOOST_AUTO_TEST_CASE(every_fragment_of_a_pin_counts_against_the_budget) {
  constexpr Index fragments = 2000;
  Graph graph(small_chip(7));
  const Tensor x = graph.variable("x", f32, {fragments / 4, 20});
  graph.map(x.flatten(), Layout::block_cyclic({5}, {7}));
  graph.add_program("main", assign(x, x + 1));
  detail::SearchBudget budget(detail::hardware_of(graph.target()));
  budget.cost(detail::plan_on_tiles(graph)->plan);
  BOOST_TEST(budget.spent() > fragments);
}

BOOST_AUTO_TEST_CASE(a_pin_spreads_through_views_and_temporaries) {
  Graph graph(small_chip(12));
  const Tensor a = graph.variable("a", f32, {120, 240}), b = graph.variable("b", f32, {240, 120});
  const Tensor c = graph.variable("c", f32, {3, 120, 240});
  graph.map(a, Layout::blocks({2, 6}));
  graph.add_program(
      "main", {assign(b, a.reverse(1).transpose() * 2), assign(c, c + b.transpose().reverse(1))});
  const auto pinned = graph.tile_mapping(a);
  auto_map(graph);
  BOOST_CHECK(graph.tile_mapping(a) == pinned);
  BOOST_CHECK(graph.tile_mapping(c[2]) == pinned);
  BOOST_TEST(estimate(graph).exchange_bytes == 0);
}

BOOST_AUTO_TEST_CASE(the_rim_of_a_pinned_interior_stays_beside_it) {
  Graph graph(small_chip(4));
  const Tensor u = graph.variable("u", f32, {102, 102});
  graph.map(u.slice({{1, -1}, {1, -1}}), Layout::blocks({2, 2}));
  graph.add_program("main", assign(u, laplacian(u)));
  auto_map(graph);
  BOOST_TEST(estimate(graph).exchange_bytes == 8 * 51 * 4);
}

BOOST_AUTO_TEST_CASE(a_window_that_takes_all_the_work_is_spread_over_the_tiles) {
  Graph graph(small_chip(16));
  const Tensor u = graph.variable("u", f32, {384, 384}), v = graph.variable("v", f32, {384, 384});
  const auto window = [](const Tensor& whole) { return whole.slice({{96, 192}, {192, 288}}); };
  graph.add_program("main", repeat(3, {assign(window(v), laplacian(window(u))),
                                       assign(window(u), window(v) - window(u))}));
  check_against_reference(graph, {"u", "v"});
  const Index automatic = estimate(graph).cycles;
  for (const Tensor& whole : {u, v}) graph.map(whole, Layout::block_cyclic({24, 24}, {4, 4}));
  BOOST_TEST(automatic <= estimate(graph).cycles * 105 / 100);
}

BOOST_AUTO_TEST_CASE(components_that_mix_stay_on_one_tile) {
  const auto cycles = [](const std::optional<Layout>& layout) {
    Graph graph(Target::preset("ipu-mk2"));
    const Tensor f = graph.variable("f", f32, {9, 1024, 1024});
    if (layout) graph.map(f, *layout);
    std::vector<Tensor> parts;
    Tensor total = full(f32, {1024, 1024}, 1);
    for (Index part = 0; part < 9; ++part) {
      parts.push_back(shift(f[part], {part / 3 - 1, part % 3 - 1}, Boundary::periodic()));
      total = total + parts.back();
    }
    for (Tensor& part : parts) part = part / total + sqrt(total);
    graph.add_program("main", repeat(10, assign(f, stack(parts))));
    return static_cast<double>(estimate(graph).cycles);
  };
  BOOST_TEST(cycles({}) <= 1.05 * cycles(Layout::blocks({1, 46, 32})));
}

BOOST_AUTO_TEST_CASE(chips_are_cut_where_least_crosses) {
  Graph graph(small_chip(16, 638976, 4));
  const Tensor u = graph.variable("u", f32, {256, 4096}), v = graph.variable("v", f32, u.shape());
  graph.add_program("main", assign(v, laplacian(u)));
  auto_map(graph);
  const auto tiles = graph.tile_mapping(u.transpose());
  for (Index tile = 0; tile < 64; ++tile) {
    BOOST_REQUIRE(!tiles[tile].empty());
    BOOST_TEST(tiles[tile].front().begin / 256 / 1024 == tile / 16);
    BOOST_TEST((tiles[tile].back().end - 1) / 256 / 1024 == tile / 16);
  }
}

BOOST_AUTO_TEST_CASE(neighbours_in_the_grid_are_neighbours_on_a_wafer) {
  Graph graph(Target::preset("wse-2"));
  const Tensor u = graph.variable("u", f32, {300, 200, 16});
  graph.add_program("main", assign(graph.variable("v", f32, u.shape()), laplacian(u)));
  auto_map(graph);
  const auto tile_of = [&](Index i, Index j) {
    const auto tiles = graph.tile_mapping(u[i][j][0]);
    return std::ranges::find(tiles, false, &Intervals::empty) - tiles.begin();
  };
  const auto hops = [](Index a, Index b) {
    return std::abs(a / 757 - b / 757) + std::abs(a % 757 - b % 757);
  };
  BOOST_TEST(hops(tile_of(100, 100), tile_of(100, 101)) <= 4);
  BOOST_TEST(hops(tile_of(100, 100), tile_of(101, 100)) <= 4);
}

BOOST_AUTO_TEST_CASE(small_tensors_even_out_memory) {
  Graph graph(small_chip(16));
  for (int count = 0; count < 64; ++count) graph.variable(std::to_string(count), f32, {16});
  graph.add_program("main", {});
  BOOST_TEST(estimate(graph).peak_bytes == std::vector<Index>(16, 4 * 64));
}

BOOST_AUTO_TEST_CASE(what_a_loop_only_reads_is_remapped_once) {
  const auto graph_of = [](Index passes) {
    Graph graph(small_chip(8));
    const Tensor u = graph.variable("u", f32, {64, 64}),
                 gain = graph.variable("gain", f32, {64, 64});
    graph.map(u, Layout::blocks({8, 1}));
    graph.map(gain, Layout::blocks({1, 8}));
    graph.add_program("main",
                      repeat(2, {assign(gain, gain + 1), repeat(passes, assign(u, u + gain))}));
    return graph;
  };
  BOOST_TEST(estimate(graph_of(50)).exchange_bytes == 2 * 64 * 56 * 4);
  BOOST_TEST(estimate(graph_of(9)).exchange_bytes == 2 * 64 * 56 * 4);
  check_against_reference(graph_of(9), {"u", "gain"});
}

BOOST_AUTO_TEST_CASE(a_long_sum_is_split_and_combined_in_a_tree) {
  Graph graph(small_chip(200));
  const Tensor x = graph.variable("x", f32, {200000});
  graph.add_program("main", assign(graph.variable("total", f32, {}), sum(x)));
  BOOST_TEST(estimate(graph).exchange_bytes <= 204 * 4);
  BOOST_TEST(mentions(plan_text(graph), "partial1"));
  check_against_reference(graph, {"x", "total"});
}

BOOST_AUTO_TEST_CASE(contractions_that_do_not_fit_whole_are_done_in_slices) {
  Dice dice(1);
  int sliced = 0;
  for (int trial = 0; trial < 12; ++trial) {
    const Index m = dice.between(20, 70), n = dice.between(20, 70), k = dice.between(60, 200),
                tiles = dice.between(6, 20);
    const Index share = 4 * (m * k + k * n + m * n) / tiles;
    Graph graph(small_chip(tiles, share * 2));
    const Tensor a = graph.variable("a", f32, {m, k}), b = graph.variable("b", f32, {k, n});
    const Tensor c = graph.variable("c", f32, {m, n});
    if (trial % 3 == 0) graph.map(c, Layout::linear());
    graph.add_program("main", assign(c, matmul(a, b)));
    const std::string explanation = explain_mapping(graph);
    BOOST_TEST_INFO_SCOPE(explanation);
    sliced += mentions(explanation, "slices") ? 1 : 0;
    check_against_reference(graph, {"a", "b", "c"});
  }
  BOOST_TEST(sliced >= 6);
}

BOOST_AUTO_TEST_CASE(updates_in_place_need_no_second_copy) {
  Dice dice(2);
  for (int trial = 0; trial < 10; ++trial) {
    const Shape shape = {dice.between(150, 200), dice.between(150, 200)};
    const Index tiles = dice.between(2, 6);
    const bool is_pair = trial % 5 == 4;
    Graph graph(small_chip(tiles, (is_pair ? 8 : 4) * size_of(shape) / tiles * 3 / 2));
    const Tensor u = graph.variable("u", f32, shape),
                 v = graph.variable("v", f32, is_pair ? shape : Shape{1});
    const std::array edges = {Boundary::constant(1), Boundary::periodic(), Boundary::mirror()};
    const Tensor next = laplacian(u, dice.pick(edges), dice.between(1, 2));
    const auto inner = [](const Tensor& x) { return x.slice({{3, -1}, {1, -2}}); };
    const Program step = is_pair          ? assign({{u, next - v}, {v, laplacian(v) + u}})
                         : trial % 2 == 0 ? assign(u, next)
                                          : assign(inner(u), inner(next));
    graph.add_program("main", repeat(2, step));
    BOOST_TEST_INFO_SCOPE("trial " << trial);
    auto_map(graph);
    check_against_reference(graph, {"u", "v"});
  }
}

BOOST_AUTO_TEST_CASE(a_large_operand_is_fetched_in_slices) {
  Graph graph(small_chip(4, 96 * 96 * 5 / 2));
  const Tensor a = graph.variable("a", f32, {96, 96}), b = graph.variable("b", f32, {96, 96});
  graph.map(a, Layout::blocks({4, 1}));
  graph.map(b, Layout::blocks({4, 1}));
  graph.add_program("main", assign(b, a.transpose()));
  check_against_reference(graph, {"a", "b"});
}

BOOST_AUTO_TEST_CASE(when_nothing_fits_it_says_what_would) {
  const auto graph_on = [](Index devices) {
    Graph graph(small_chip(4, 10000, devices));
    const Tensor u = graph.variable("u", f32, {100, 100});
    graph.add_program("main", assign(graph.variable("v", f32, {100, 100}), laplacian(u)));
    return graph;
  };
  Graph graph = graph_on(1);
  CHECK_ERROR(auto_map(graph), "nothing fits", "has 10000", "bytes over", "3 devices would do");
  BOOST_TEST(graph.tile_mapping(graph.find("u"))[0].empty());
  BOOST_TEST(!estimate(graph).fits);
  BOOST_TEST(estimate(graph_on(3)).fits);
}

BOOST_AUTO_TEST_CASE(the_runner_up_costs_what_the_explanation_says) {
  Graph graph(small_chip(2));
  const Tensor u = graph.variable("u", f32, {400, 100});
  graph.add_program("main", assign(u, laplacian(u)));
  auto_map(graph);
  const std::string explanation = explain_mapping(graph), dump = mapping_json(graph);
  const std::string chosen = std::to_string(estimate(graph).cycles);
  graph.map(u, Layout::blocks({1, 2}));
  const std::string other = std::to_string(estimate(graph).cycles);
  BOOST_TEST(mentions(explanation, "layout     blocks [2, 1]"), explanation);
  BOOST_TEST(mentions(explanation, "blocks [1, 2] from 0: " + other + " cycles against " + chosen),
             explanation);
  BOOST_TEST(mentions(dump, R"("layout": "blocks [1, 2] from 0", "cycles": )" + other));
  BOOST_TEST(mentions(explain_mapping(graph), "mapped by the program"));
}

BOOST_AUTO_TEST_CASE(a_dump_loads_back) {
  const Scratch scratch;
  for (Index seed = 1; seed <= 6; ++seed) {
    Graph mapped = small_graph(seed), fresh = small_graph(seed);
    mapped.map(mapped.find("a"), Layout::block_cyclic({1, 2}, {1, 3}));
    mapped.map(mapped.find("b").slice(1, {0, {}, 3}), 1);
    load_mapping(fresh, scratch.file("dump.json", mapping_json(mapped)));
    auto_map(mapped);
    for (const char* name : {"a", "b", "c"})
      BOOST_CHECK(fresh.tile_mapping(fresh.find(name)) == mapped.tile_mapping(mapped.find(name)));
    BOOST_TEST(estimate(fresh).cycles == estimate(mapped).cycles);
  }
}

BOOST_AUTO_TEST_CASE(a_dump_that_does_not_match_names_the_tensor_and_changes_nothing) {
  const Scratch scratch;
  Graph graph(small_chip(4));
  const Tensor first = graph.variable("first", f32, {2}), u = graph.variable("u", i32, {8});
  graph.map(first, 0);
  graph.map(u, Layout::blocks({2}));
  const std::string dump = mapping_json(graph);
  graph.map(first, 3);
  const auto load = [&](const std::string& from, const std::string& to) {
    load_mapping(graph, scratch.file("dump.json", replaced(dump, from, to)));
  };
  CHECK_ERROR(load(R"("u")", R"("w")"), "'w'", "no such variable");
  CHECK_ERROR(load("i32", "i64"), "'u'", "i64 [8]", "i32 [8]");
  CHECK_ERROR(load("[8]", "[9]"), "'u'", "[9]", "[8]");
  CHECK_ERROR(load(R"("tile": 1)", R"("tile": 4)"), "'u'", "tile 4", "4 tiles");
  CHECK_ERROR(load(R"("tile": 1)", R"("tile": 2)"), "'u'", "disagree about element 4");
  CHECK_ERROR(load("[4, 8]", "[3, 8]"), "'u'", "element 3 is on tile 0");
  CHECK_ERROR(load("[4, 8]", "[4, 9]"), "'u'", "8 elements");
  CHECK_ERROR(load(R"("version": 1)", R"("version": 2)"), "newer");
  BOOST_TEST(!graph.tile_mapping(first)[3].empty());

  load_mapping(graph, scratch.file("dump.json",
                                   R"({"format": "tilewright-mapping", "version": 1, "tensors": [
      {"name": "u", "kind": "variable", "dtype": "i32", "shape": [8.0],
       "layout": {"rule": "grid", "first_tile": 1, "axes": [{"parts": 2, "cuts": [0, 3, 8]}]}}]})"));
  BOOST_CHECK(graph.tile_mapping(u) == std::vector<Intervals>({{}, {{0, 3}}, {{3, 8}}, {}}));
}

BOOST_AUTO_TEST_CASE(no_runner_up_is_infinite_when_steps_leave_most_tiles_idle) {
  Graph graph(Target::preset("wse-2"));
  std::vector<Program> steps;
  for (int at = 0; at < 24; ++at) {
    const Tensor corner = graph.variable("u" + text(at), f32, {65536}).slice(0, {0, 8192});
    steps.push_back(assign(corner, exp(corner)));
  }
  graph.add_program("main", sequence(steps));
  BOOST_TEST(!mentions(explain_mapping(graph), "inf cycles"));
}

BOOST_AUTO_TEST_CASE(one_array_s_layout_does_not_decide_the_sum_of_another) {
  const auto cycles_beside = [](Index block) {
    Graph graph(Target::uniform(16));
    for (const auto& [name, layout] : {std::pair("first", Layout::block_cyclic({block}, {2})),
                                       std::pair("main", Layout::block_cyclic({64}, {16}))}) {
      const Tensor x = graph.variable(name, f32, {65536});
      const Tensor total = graph.variable(text(name) + " total", f32, {});
      graph.map(x, layout);
      graph.map(total, 0);
      graph.add_program(name, assign(total, sum(x)));
    }
    return estimate(graph).cycles;
  };
  BOOST_TEST(cycles_beside(64) == cycles_beside(128));
}

BOOST_AUTO_TEST_SUITE_END()
