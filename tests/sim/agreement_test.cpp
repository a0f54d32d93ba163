// The cost model takes short cuts. The simulator and shard_of take none, and so check it.
#include <boost/test/unit_test.hpp>

#include <set>

#include "mapping/cost/chunks.hpp"
#include "mapping/cost/compute_cost.hpp"
#include "mapping/cost/memory_use.hpp"
#include "mapping/partition/streams.hpp"
#include "mapping/planner/tile_plan.hpp"
#include "sim/exec/loaded_plan.hpp"
#include "tests/sim/toy_target.hpp"
#include "tests/support/trial.hpp"

using namespace tilewright;
using namespace tilewright::detail;
using namespace tilewright::testing;

namespace {

double stage_cycles(const Plan& plan, const Phase& phase, Index tile, const Hardware& hardware) {
  const RequiredRegions regions = required_regions_of(plan, phase, tile);
  const auto cost_of = [&](int at) {
    return StageCost(phase[at].stage, plan.buffers, hardware.core);
  };
  std::set<int> started;
  double cycles = 0;
  for (const StagePiece& piece : regions.pieces) {
    const StageCost cost = cost_of(piece.stage);
    const bool is_rounding = !started.empty() && cost.rounds_results_of(cost_of(*started.rbegin()));
    const bool is_delivered = hardware.fabric.overlaps &&
                              is_plain_copy(phase[piece.stage].stage, plan.buffers) &&
                              regions.windows[piece.loaded.front()].owned < 0;
    if (is_rounding || is_delivered) continue;
    started.insert(piece.stage);
    cycles += cost.cycles(piece, regions.windows);
  }
  return cycles + hardware.core.stage_cycles * static_cast<double>(started.size());
}

// Goes through every chunk. The model takes a piece's first chunk to stand for all whole ones,
// which is exact unless guards or divisions make them differ.
void check_stream_on_tile(const Plan& plan, const Phase& phase, Index tile,
                          const Hardware& hardware, const TileCost& modelled) {
  const ChunkStream stream(phase, plan);
  const Shape chunk = chunk_of(stream, hardware);
  const Stage& head = stream.stages().front();
  const StageCost of_head(head, plan.buffers, hardware.core);
  const StageCost of_last(stream.stages().back(), plan.buffers, hardware.core);
  const bool has_epilogue = phase.size() > 1 && !of_last.rounds_results_of(of_head);
  double cycles = 0;
  for (const StreamPiece& piece : stream.pieces_of(tile)) {
    if (is_plain_copy(head, plan.buffers)) continue;
    const Chunks chunks(chunk, piece.points.extents());
    for_each_cell(chunks.counts, [&](const Corner& cell) {
      Box points = piece.points;
      for (std::size_t loop = 0; loop < cell.size(); ++loop) {
        points.begin[loop] += cell[loop] * chunks.extents[loop];
        points.end[loop] = std::min(points.end[loop], points.begin[loop] + chunks.extents[loop]);
      }
      cycles += hardware.core.stage_cycles + of_head.cycles(points);
      if (has_epilogue && std::count(cell.begin() + head.parallel, cell.end(), 0) ==
                              std::ssize(cell) - head.parallel)
        cycles += hardware.core.stage_cycles + of_last.cycles(points);
    });
  }
  bool chunks_differ = false;
  for (const Stage& stage : stream.stages()) {
    for_each_access(stage, [&](const Access& access) {
      chunks_differ = chunks_differ || !access.guard.always() ||
                      !std::ranges::all_of(access.index, &IndexExpr::is_affine);
    });
  }
  BOOST_REQUIRE_SMALL(modelled.stage_cycles - cycles, 0.501 + (chunks_differ ? 0.1 * cycles : 0));
}

void check_tile_by_tile(const Graph& graph) {
  const Hardware& hardware = hardware_of(graph.target());
  const Plan plan = plan_on_tiles(graph)->plan;
  const PlanCost cost = CostModel(hardware).cost(plan);
  std::map<std::pair<std::size_t, std::size_t>, Index> received;
  std::map<std::pair<std::size_t, std::size_t>, detail::FabricTraffic> sent;
  for (Index tile = 0; tile < plan.places; ++tile) {
    const Shard shard = shard_of(plan, tile);
    for (std::size_t block = 0; block < plan.blocks.size(); ++block) {
      for (std::size_t phase = 0; phase < plan.blocks[block].size(); ++phase) {
        const TileCost& modelled = cost.blocks[block][phase].cost->of_tile(tile);
        if (is_streamed(plan.blocks[block][phase], plan)) {
          check_stream_on_tile(plan, plan.blocks[block][phase], tile, hardware, modelled);
          continue;
        }
        Index& bytes = received[{block, phase}];
        for (const auto& [from, local_buffer, box] : shard.blocks[block][phase].incoming) {
          if (from == tile) continue;
          const Index size = box.volume() * size_of(shard.arrays[local_buffer].dtype);
          bytes += size;
          sent.try_emplace({block, phase}, hardware)
              .first->second.send(endpoint_of(hardware, from), endpoint_of(hardware, tile), {size});
        }
        BOOST_REQUIRE_SMALL(
            modelled.stage_cycles - stage_cycles(plan, plan.blocks[block][phase], tile, hardware),
            0.501);
      }
    }
  }
  for (const auto& [at, bytes] : received) {
    BOOST_REQUIRE_EQUAL(cost.blocks[at.first][at.second].cost->exchange_bytes, bytes);
  }
  if (!hardware.fabric.multicast) {
    for (const auto& [at, traffic] : sent) {
      const Cycles& cycles = cost.blocks[at.first][at.second].cost->cycles;
      BOOST_REQUIRE_SMALL(cycles.on_chip - traffic.time().on_chip, 0.501);
      BOOST_REQUIRE_SMALL(cycles.between_chips - traffic.time().between_chips, 0.501);
    }
  }
  const std::vector<Step>& steps = plan.programs.at("main");
  BOOST_REQUIRE(memory_use(plan, cost, &steps).peak_bytes ==
                LoadedPlan(plan, hardware).peak_bytes(steps));
}

// On this one the time of an exchange does not depend on how its bytes are cut into messages.
Target plain_mesh() {
  return toy_target(R"({"devices": 2, "tiles_per_device": 64, "tile": {"bytes": "unlimited"},
      "fabric": {"topology": "mesh", "width": 8, "height": 8, "link_bytes_per_cycle": 1,
                 "hop_cycles": 3, "message_cycles": 0, "multicast": false}})");
}

// Stencils on a grid that is large enough for its tiles to fall into classes.
Graph stencils_on_a_grid(Index seed) {
  Dice dice(seed);
  Graph graph(dice.one_in(3) ? Target::preset("wormhole", 2) : plain_mesh());
  const Shape grid = {dice.between(1, 11), dice.between(1, 11)};
  const Shape shape = {dice.between(4, 50), dice.between(4, 50)};
  const Tensor u = graph.variable("u", f32, shape), v = graph.variable("v", f64, shape);
  const Tensor row = graph.variable("row", f32, {shape[1]}), dt = graph.variable("dt", f32, {});
  graph.map(u, Layout::blocks(grid));
  graph.map(v, Layout::blocks(dice.one_in(5) ? Shape{grid[1], grid[0]} : grid));
  if (dice.one_in(4)) {
    // Blocks of blocks: each chip takes half of the columns.
    const Shape on_chip = {std::min<Index>(grid[0], 8), std::min<Index>(grid[1], 8)};
    for (const Tensor& x : {u, v}) {
      graph.map(x.slice(1, {0, shape[1] / 2}), Layout::blocks(on_chip));
      graph.map(x.slice(1, {shape[1] / 2}), Layout::blocks(on_chip, 64));
    }
  }
  graph.map(row, Layout::blocks({dice.between(1, 4)}));
  graph.map(dt, dice.below(128));
  const auto inner = [&](const Tensor& x, Index rim) { return x.slice(0, {rim, shape[0] - rim}); };
  std::vector<Program> steps;
  for (Index count = dice.between(1, 5); count > 0; --count) {
    const auto neighbour = [&] {
      return shift(dice.one_in(3) ? cast(v, f32) : u, {dice.between(-3, 3), dice.between(-3, 3)},
                   dice.boundary());
    };
    const Tensor value = neighbour() + neighbour() * dice.pick({u, row, dt});
    const Index rim = dice.below(2);
    steps.push_back(dice.one_in(5) ? assign(dt, sum(value))
                                   : assign(inner(dice.pick({u, v}), rim), inner(value, rim)));
  }
  graph.add_program("main", repeat(2, sequence(steps)));
  return graph;
}

// With rounds enough that the model costs only a sample of each tile's boxes.
Graph work_on_cyclic_layouts(Index seed) {
  Dice dice(seed);
  Graph graph(plain_mesh());
  Shape shape = {dice.between(400, 1200)}, block = {dice.between(1, 3)},
        grid = {dice.between(2, 3)};
  if (dice.one_in(2)) {
    const auto at = dice.below(2);
    shape.insert(shape.begin() + at, dice.between(2, 5));
    block.insert(block.begin() + at, 1);
    grid.insert(grid.begin() + at, dice.between(1, 2));
  }
  const Tensor u = graph.variable("u", f32, shape), v = graph.variable("v", f64, shape);
  const Tensor row = graph.variable("row", f32, {shape.back()}), dt = graph.variable("dt", f32, {});
  graph.map(u, Layout::block_cyclic(block, grid));
  if (dice.one_in(4)) block.back() = dice.between(1, 4);
  graph.map(v, dice.one_in(4) ? Layout::blocks(grid) : Layout::block_cyclic(block, grid));
  graph.map(row, dice.one_in(2) ? Layout::blocks({3}) : Layout::block_cyclic({2}, {2}));
  graph.map(dt, dice.below(8));
  const auto neighbour = [&] {
    Shape offsets;
    for (const Index extent : shape)
      offsets.push_back(dice.between(-2, 2) * (dice.one_in(6) ? extent / 5 : 1));
    const Tensor moved = shift(dice.one_in(3) ? cast(v, f32) : u, offsets, dice.boundary());
    return dice.one_in(8) ? moved.reverse(dice.axis(shape.size())) : moved;
  };
  std::vector<Program> steps;
  for (Index count = dice.between(1, 3); count > 0; --count) {
    const Tensor value = neighbour() + neighbour() * dice.pick({u, row, dt});
    const Range part = {dice.below(shape[0] / 3 + 1), {}, dice.one_in(5) ? 2 : 1};
    steps.push_back(dice.one_in(5)
                        ? assign(dt, sum(value))
                        : assign(dice.pick({u, v}).slice(0, part), value.slice(0, part)));
  }
  graph.add_program("main", sequence(steps));
  return graph;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(cost_agreement)

BOOST_AUTO_TEST_CASE(random_programs_cost_what_their_tiles_do) {
  for (Index seed = 0; seed < setting("TILEWRIGHT_TEST_COUNT", 60); ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      check_tile_by_tile(random_program(seed).graph());
      check_tile_by_tile(random_stencil(seed).graph());
    }
  }
}

BOOST_AUTO_TEST_CASE(estimate_equals_the_simulators_report) {
  for (Index seed = 0; seed < setting("TILEWRIGHT_TEST_COUNT", 60); ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      const Graph graph = stencils_on_a_grid(seed);
      check_tile_by_tile(graph);
      Engine engine(graph, {.backend = Backend::simulator});
      engine.run();
      BOOST_REQUIRE_EQUAL(engine.report().json(), estimate(graph).json());
    }
  }
}

BOOST_AUTO_TEST_CASE(slices_of_an_update_in_place_cost_what_their_tiles_do) {
  for (Index seed = 0; seed < setting("TILEWRIGHT_TEST_COUNT", 8); ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      Dice dice(seed);
      Graph graph(toy_target(R"({"tiles_per_device": 64, "tile": {"bytes": 8192}})"));
      const Tensor u =
          graph.variable("u", f32, {dice.between(36, 40) * 8, dice.between(28, 32) * 8});
      graph.map(u, Layout::blocks({8, 8}));
      const Boundary boundary = dice.boundary();
      graph.add_program("main", assign(u, shift(u, {1, 0}, boundary) + shift(u, {-1, 0}, boundary) +
                                              shift(u, {0, dice.between(-2, 2)}, boundary)));
      BOOST_REQUIRE(plan_text(graph).find(".slice") != std::string::npos);
      check_tile_by_tile(graph);
    }
  }
}

BOOST_AUTO_TEST_CASE(streams_along_long_rows_cost_what_their_tiles_do) {
  for (const bool is_transposed : {false, true}) {
    Graph graph(toy_target(R"({"tiles_per_device": 1296, "tile": {"bytes": 1024},
        "fabric": {"topology": "mesh", "width": 36, "height": 36, "link_bytes_per_cycle": 4,
                   "hop_cycles": 1, "overlaps": true}})"));
    const auto matrix = [&](const std::string& name, const Shape& shape) {
      const Tensor variable = graph.variable(name, f32, shape);
      graph.map(variable, Layout::blocks({36, 36}));
      return variable;
    };
    const Tensor a = matrix("a", {100, 110}), c = matrix("c", {100, 90});
    const Tensor b = is_transposed ? matrix("b", {90, 110}).transpose() : matrix("b", {110, 90});
    graph.add_program("main", assign(c, matmul(a, b)));
    const auto found = plan_on_tiles(graph);
    BOOST_REQUIRE(std::ranges::any_of(found->plan.blocks.front(), [&](const Phase& phase) {
      return is_streamed(phase, found->plan);
    }));
    check_tile_by_tile(graph);
    Engine engine(graph, {.backend = Backend::simulator});
    engine.run();
    BOOST_TEST(engine.report().exchange_bytes == estimate(graph).exchange_bytes);
  }
}

BOOST_AUTO_TEST_CASE(samples_of_cyclic_layouts_cost_what_all_their_boxes_do) {
  for (Index seed = 0; seed < setting("TILEWRIGHT_TEST_COUNT", 30); ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) { check_tile_by_tile(work_on_cyclic_layouts(seed)); }
  }
}

BOOST_AUTO_TEST_SUITE_END()
