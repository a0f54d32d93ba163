// Networks on small machines: what is stored, sliced and placed, against the reference's values.
#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "mapping/network/tile_lowering.hpp"
#include "mapping/planner/tile_plan.hpp"
#include "tests/sim/toy_target.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {

BOOST_AUTO_TEST_SUITE(networks_on_tiles)

namespace {

Target toy_chips(Index chips, Index bytes = 16384) {
  return toy_target(R"({"devices": )" + std::to_string(chips) + R"(, "tile": {"bytes": )" +
                    std::to_string(bytes) + R"(}, "chip_links": {"bytes_per_cycle": 64}})");
}

// Every variable ends as on the reference. Integers start as indices below 64.
void check_simulated(const Graph& graph, Index seed = 1) {
  Engine reference(graph, {.backend = Backend::reference});
  Engine simulator(graph, {.backend = Backend::simulator});
  Dice dice(seed);
  const std::vector<detail::NodePtr>& variables = detail::dataflow_of(graph).variables;
  for (const detail::NodePtr& node : variables) {
    Values data = dice.smooth_data(f32, node->size());
    for (auto& value : data)
      value = node->dtype == i32 ? static_cast<double>(dice.below(64)) : value;
    for (Engine* engine : {&reference, &simulator}) write(*engine, detail::tensor_of(node), data);
  }
  reference.run();
  simulator.run();
  for (const detail::NodePtr& node : variables) {
    const Tensor variable = detail::tensor_of(node);
    check_values(read(simulator, variable), read(reference, variable), 1e-3);
  }
  BOOST_TEST(simulator.report().cycles == estimate(graph).cycles);
}

bool is_sliced(const Graph& graph) { return plan_text(graph).find(".slice") != std::string::npos; }

Tensor dense_layer(Graph& graph, const Tensor& x, Index number) {
  const Index width = x.shape().back();
  const Tensor weights = graph.variable("w" + std::to_string(number), x.dtype(), {width, width});
  return named(tanh(matmul(x, weights) * 0.2) + x, "layer" + std::to_string(number));
}

// A chain of layers. If `is_dealt`, each chip is given as many of them.
Graph perceptron(const Target& target, Index rows, Index layers, bool is_dealt) {
  Graph graph(target);
  Tensor x = graph.variable("x", f32, {rows, 48});
  for (Index layer = 0; layer < layers; ++layer) {
    x = dense_layer(graph, x, layer);
    if (is_dealt) x = on_tiles(x, layer * (target.tiles() / 16) / layers * 16, 16);
  }
  graph.add_program("main", assign(graph.variable("y", f32, x.shape()), x));
  return graph;
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_layouts_empty_parts_may_lie_beyond_the_tiles_that_use_it) {
  for (const Index tiles : {3, 5}) {
    for (Index parts = tiles; parts <= 2 * tiles; ++parts) {
      Graph graph(Target::uniform(2 * tiles));
      const Tensor x = graph.variable("x", f32, {2, 4, tiles});
      graph.map(x, Layout::block_cyclic({2, 4, 1}, {1, 1, parts}));
      const Tensor y =
          on_tiles(einsum("kji,kl->ijl", {x, graph.variable("w", f32, {2, 8})}), 0, tiles);
      graph.add_program("main", assign(graph.variable("y", f32, y.shape()), y));
      check_simulated(graph);
    }
  }
}

BOOST_AUTO_TEST_CASE(products_read_narrow_operands_and_none_is_broadcast) {
  Graph graph(Target::uniform(4));
  Tensor x = graph.variable("x", f16, {16, 32});
  for (Index layer = 0; layer < 40; ++layer) {
    const Tensor wide = cast(dense_layer(graph, x, layer), f32);
    x = cast(wide - mean(wide, {-1}, true), f16);
  }
  graph.add_program("main", assign(graph.variable("y", f16, {16, 32}), x));
  const detail::Dataflow& dataflow = detail::dataflow_of(graph);
  for (const detail::Lowered& lowered :
       {detail::lower(dataflow),
        lower_for_tiles(dataflow, detail::hardware_of(graph.target()), detail::Saving::cycles)}) {
    for (const detail::Buffer& buffer : lowered.buffers) BOOST_TEST(buffer.shape.size() <= 2);
    for (const detail::Stage& stage : lowered.blocks.at(0)) {
      for (const detail::Value& value : stage.body) {
        if (stage.extents.size() == 3 && value.op == detail::Op::load)
          BOOST_TEST((lowered.buffers[value.access.buffer].dtype == f16));
      }
    }
  }
}

// The sums are exact in f32, and mostly not in 16 bits.
BOOST_AUTO_TEST_CASE(a_product_that_all_users_round_is_stored_rounded) {
  for (Index seed = 0; seed < 12; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    Dice dice(seed);
    Graph graph(toy_target(R"({"tile": {"matrix_ops": {"f16": 64, "bf16": 64}}})"));
    const DType dtype = dice.pick({f16, bf16});
    const Shape shape = {dice.between(24, 40), dice.between(24, 40)};
    const Tensor a = graph.variable("a", dtype, {shape[0], 20});
    const Tensor b = graph.variable("b", dtype, {20, shape[1]});
    const Tensor c = graph.variable("c", dtype, shape), product = matmul(a * 15, b * 13);
    graph.add_program("main", assign(c, (dice.one_in(2) ? shift(product, {1, 0}) : product) + c));
    const std::vector<detail::Buffer>& buffers = detail::plan_on_tiles(graph)->plan.buffers;
    BOOST_TEST(std::ranges::any_of(buffers, [&](const detail::Buffer& buffer) {
      return !buffer.storage && buffer.dtype == dtype && buffer.shape == shape;
    }));
    const auto results = [&](Backend backend) {
      Engine engine(graph, {.backend = backend});
      Dice same(seed);
      for (const Tensor& input : {a, b, c})
        write(engine, input, same.small_integers(dtype, input.size()));
      engine.run();
      return read(engine, c);
    };
    check_values(results(Backend::simulator), results(Backend::reference));
  }
}

BOOST_AUTO_TEST_CASE(attention_is_sliced_by_heads_or_rows) {
  for (const Shape& shape : {Shape{7, 96, 8}, Shape{1, 301, 8}}) {
    Graph graph(toy_target());
    const Tensor q = graph.variable("q", f32, shape), k = graph.variable("k", f32, shape);
    graph.add_program("main", assign(graph.variable("out", f32, shape),
                                     matmul(softmax(matmul(q, k.permute({0, 2, 1}))), k)));
    BOOST_TEST(is_sliced(graph));
    check_simulated(graph);
  }
}

// No activation fits whole, so chains of a few layers would not do. All slices read one `w`.
BOOST_AUTO_TEST_CASE(a_deep_network_is_one_chain_if_it_must_be) {
  Graph graph(toy_target());
  const Tensor w = graph.variable("w", f32, {4, 4});
  Tensor x = graph.variable("x", f32, {5600, 4});
  for (Index layer = 0; layer < 70; ++layer) x = matmul(x, w) * 0.1 + x.reverse(1) * 0.5 + 1;
  graph.add_program("main", assign(graph.variable("y", f32, x.shape()), x));
  BOOST_TEST_REQUIRE(estimate(graph).fits);
  check_simulated(graph);
}

BOOST_AUTO_TEST_CASE(convolutions_are_sliced_by_images_or_rows_even_in_place) {
  for (Index seed = 0; seed < 6; ++seed) {
    Dice dice(seed);
    const bool is_in_place = seed % 3 == 2;
    const Shape shape = seed % 3 == 0 ? Shape{1, 2, dice.between(60, 70), 48}
                                      : Shape{dice.between(9, 13), 2, 16, dice.between(15, 18)};
    Graph graph(toy_target());
    const Tensor x = graph.variable("x", f32, shape);
    const Conv same{.padding = {1, 1}};
    const Tensor wide = maximum(conv2d(x, graph.variable("up", f32, {24, 2, 3, 3}), same), 0);
    const Tensor result = conv2d(wide, graph.variable("down", f32, {2, 24, 3, 3}), same) + x;
    graph.add_program("main", assign(is_in_place ? x : graph.variable("y", f32, shape), result));
    BOOST_TEST(is_sliced(graph));
    check_simulated(graph, seed);
  }
}

BOOST_AUTO_TEST_CASE(placed_work_keeps_to_its_tiles) {
  for (Index seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    Graph graph(seed % 3 == 0 ? toy_grid() : toy_chips(seed % 3));
    Tensor x = graph.variable("x", f32, {12, 10});
    const Tensor y = graph.variable("y", f32, {12, 10});
    if (dice.one_in(2)) dice.map(graph, x);
    if (dice.one_in(2)) dice.map(graph, y);
    std::vector<detail::TileRange> ranges;
    for (Index layer = 0; layer < 3; ++layer) {
      const Index first = dice.below(graph.target().tiles());
      ranges.push_back({first, dice.between(1, graph.target().tiles() - first)});
      x = on_tiles(dense_layer(graph, x, layer), first, ranges.back().count);
    }
    graph.add_program("main", repeat(2, {assign(y, x), assign(graph.find("x")[0], y[1])}));
    const auto compiled = detail::plan_on_tiles(graph);
    Index products = 0;
    for (const detail::Phase& phase : compiled->plan.blocks.at(0)) {
      for (const detail::PlacedStage& placed : phase) {
        if (!placed.stage.combiner) continue;
        ++products;
        const detail::TileRange& wanted = ranges.at(placed.stage.names.at(0).back() - '0');
        BOOST_TEST(wanted.contains(tiles_under(placed.compute_owners).value()));
      }
    }
    BOOST_TEST(products >= 3);
    check_simulated(graph, seed);
  }
}

BOOST_AUTO_TEST_CASE(a_formula_is_stored_in_its_layout) {
  Graph graph(toy_target());
  const Tensor x = graph.variable("x", f32, {8, 6});
  const Tensor kept = with_layout(named(x + 1, "kept"), Layout::blocks({2, 3}, 4));
  graph.add_program("main", assign(x, kept));
  BOOST_TEST(plan_text(graph).find("of kept: f32[8, 6], blocks [2, 3] from 4") !=
             std::string::npos);
  check_simulated(graph);
}

BOOST_AUTO_TEST_CASE(conflicting_placements_name_the_formula) {
  const auto plan = [](const std::function<Tensor(const Tensor&)>& place) {
    Graph graph(toy_target());
    const Tensor x = graph.variable("x", f32, {8, 8});
    graph.add_program("main", assign(x, place(named(matmul(x, x), "square"))));
    return estimate(graph);
  };
  const Layout left = Layout::blocks({2, 2}), right = Layout::blocks({2, 2}, 8);
  CHECK_ERROR(plan([](const Tensor& f) { return on_tiles(f, 0, 4) + on_tiles(f, 4, 4); }), "square",
              "tiles 0 to 3", "tiles 4 to 7");
  CHECK_ERROR(plan([](const Tensor& f) { return on_tiles(f + 1, 0, 4) * on_tiles(f + 2, 4, 4); }),
              "square", "tiles of its own");
  CHECK_ERROR(plan([](const Tensor& f) { return on_tiles(f, 8, 9); }), "square", "16 tiles");
  CHECK_ERROR(plan([&](const Tensor& f) { return with_layout(f, left) + with_layout(f, right); }),
              "square", "keep one");
  CHECK_ERROR(plan([&](const Tensor& f) { return on_tiles(with_layout(f, right), 0, 4); }),
              "square", "tiles 8 to 11");
  CHECK_ERROR(plan([](const Tensor& f) { return with_layout(f, Layout::blocks({8, 8})); }),
              "square", "past the target");
}

BOOST_AUTO_TEST_CASE(replicas_cost_what_one_does) {
  const auto replicas = [](Index chips) {
    Graph graph(toy_chips(chips));
    std::vector<Program> steps;
    for (Index chip = 0; chip < chips; ++chip) {
      const Tensor x = graph.variable("x" + std::to_string(chip), f32, {64, 48});
      const Tensor hidden = dense_layer(graph, x, 2 * chip);
      steps.push_back(assign(x, on_tiles(dense_layer(graph, hidden, 2 * chip + 1), 16 * chip, 16)));
    }
    graph.add_program("main", sequence(steps));
    return estimate(graph).cycles;
  };
  BOOST_TEST(replicas(3) <= replicas(1) * 1.02);
}

BOOST_AUTO_TEST_CASE(layers_on_different_chips_overlap) {
  constexpr Index roomy = 1 << 24;
  const Index alone = estimate(perceptron(toy_chips(1, roomy), 65536, 32, false)).cycles;
  for (const bool is_dealt : {true, false}) {
    const Index piped = estimate(perceptron(toy_chips(4, roomy), 65536, 32, is_dealt)).cycles;
    BOOST_TEST(3.2 * piped <= alone);
    BOOST_TEST(4.4 * piped >= alone);
  }
  const Graph small = perceptron(toy_chips(4, roomy), 509, 8, true);
  BOOST_TEST(is_sliced(small));
  check_simulated(small);
}

BOOST_AUTO_TEST_CASE(a_model_that_needs_several_chips_is_cut) {
  BOOST_TEST(!estimate(perceptron(toy_chips(1), 16, 40, false)).fits);
  Graph graph = perceptron(toy_chips(3), 16, 40, false);
  const Index cycles = estimate(graph).cycles;
  auto_map(graph);
  BOOST_TEST(estimate(graph).cycles <= cycles * 1.02);
  BOOST_TEST(!graph.tile_mapping(graph.find("w0")).at(0).empty());
  BOOST_TEST(!graph.tile_mapping(graph.find("w39")).at(32).empty());
  check_simulated(graph);
}

BOOST_AUTO_TEST_CASE(a_table_stays_where_it_is) {
  for (const bool wants_rows : {false, true}) {
    Graph graph(toy_target());
    const Tensor table = graph.variable("table", f32, {1000, 32});
    const Tensor out = graph.variable("out", f32, {48, 32});
    if (wants_rows) graph.map(out, Layout::blocks({16, 1}));
    graph.add_program("main", assign(out, take(table, graph.variable("ids", i32, {48})) * 2));
    BOOST_TEST(estimate(graph).exchange_bytes <= 48 * 4 * (32 + 16));
    check_simulated(graph);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tilewright::testing
