// The GPU's forms for nests whose points share their loads, or the sectors that they store.
#include <boost/test/unit_test.hpp>

#include <algorithm>

#include "tests/support/checks.hpp"
#include "tests/support/model/modelled_gpu.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// A few neighbours, of which one lies along the first axis.
Tensor sum_around(Dice& dice, const Tensor& u) {
  Tensor total = u;
  for (Index term = dice.between(2, 4); term-- > 0;) {
    Shape offset(u.ndim());
    offset[term == 0 ? 0 : dice.axis(u.ndim())] = dice.pick({-2, -1, 1, 2});
    total = total + shift(u, offset, dice.boundary());
  }
  return total;
}

Index nests_of(const Graph& graph) { return occurrences(printed_after("fuse", graph), "nest "); }

// It works in place, so a plane that is taken twice shows.
void check_walk(GpuRunner runner, Index seed) {
  RandomInputs random(seed);
  Dice& dice = random.dice;
  Shape cells(2 + seed % 3);
  for (Index& extent : cells) extent = dice.between(5, 11);
  cells.back() = dice.pick({12, 35, 131});
  const Tensor u = random.input(f32, cells), v = random.input(f32, cells);
  random.graph.add_program("main", assign(v, v * 2 + sum_around(dice, u)));
  const Index walk = dice.between(2, 4);
  const Schedule schedule{.form = DeviceKind::gpu,
                          .all = {{"register_blocks", 1},
                                  {"blocks_in_turn", walk},
                                  {"pad_rows", seed % 2},
                                  {"unroll", dice.pick({1, 4})},
                                  {"group_size", dice.pick({4, 128})}}};
  BOOST_TEST(random.check(runner, schedule).took("blocks_in_turn", walk));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(register_blocks)

BOOST_AUTO_TEST_CASE(maps_in_place_and_totals_at_any_extents) {
  for_each_seed(8, [](Index seed) {
    RandomInputs random(seed);
    Dice& dice = random.dice;
    Shape cells(2 + seed % 3);
    for (Index& extent : cells) extent = dice.between(4, 7);
    cells.back() = dice.pick({12, 35, 66});
    const Tensor u = random.input(f32, cells), v = random.input(f32, cells);
    const Tensor total = random.input(f32, {});
    const Program update = assign(v, v * 2 + sum_around(dice, u));
    random.graph.add_program("main",
                             seed % 2 == 0 ? update : Program{update, assign(total, sum(v))});
    const Schedule schedule{.form = DeviceKind::gpu,
                            .all = {{"register_blocks", 1},
                                    {"unroll", dice.pick({2, 4})},
                                    {"vector_width", dice.pick({1, 1, 4})},
                                    {"group_size", dice.pick({4, 128})}}};
    BOOST_TEST(random.check(run_on_opencl, schedule).took("register_blocks", 1));
  });
}

BOOST_AUTO_TEST_CASE(a_group_takes_awkward_short_rows_whole) {
  for (const Index length : {69, 131, 140}) {
    RandomInputs random(length);
    const Tensor u = random.input(f32, {5, 7, 6, length});
    random.finish(sum_around(random.dice, u));
    const Schedule schedule{.form = DeviceKind::gpu,
                            .all = {{"register_blocks", 1}, {"pad_rows", 1}, {"vector_width", 4}}};
    BOOST_TEST(random.check(run_on_opencl, schedule).took("register_blocks", 1));
    hopper_code(random.graph, schedule).for_each_kernel([](const detail::Launch& launch) {
      BOOST_TEST(launch.kernel.group_size % 32 != 0);
    });
  }
}

BOOST_AUTO_TEST_CASE(a_walk_takes_every_plane_once) {
  for_each_seed(8, [](Index seed) { check_walk(run_on_opencl, seed); });
}

// Four points in a row have six neighbours and themselves, where alone they would load twelve.
BOOST_AUTO_TEST_CASE(a_block_loads_each_element_once) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, {1001, 999});
  graph.add_program("main", assign(graph.variable("v", f32, u.shape()),
                                   shift(u, {-1, 0}) + u + shift(u, {1, 0})));
  const std::string source =
      hopper_code(graph, {.all = {{"register_blocks", 1}, {"unroll", 4}}}).source;
  BOOST_TEST(occurrences(source, "a0[") == 6);
}

BOOST_AUTO_TEST_CASE(a_periodic_neighbour_is_one_load) {
  const auto loads_with = [](const Boundary& boundary) {
    Graph graph;
    const Tensor u = graph.variable("u", f32, {101, 99, 64});
    graph.add_program("main",
                      assign(graph.variable("v", f32, u.shape()),
                             shift(u, {-1, 0, 0}, boundary) + shift(u, {0, 1, 0}, boundary)));
    return occurrences(hopper_code(graph, {.all = {{"unroll", 1}}}).source, "(a0 + ");
  };
  BOOST_TEST(loads_with(Boundary::periodic()) == 2);
  BOOST_TEST(loads_with(Boundary::mirror()) == 2);
}

BOOST_AUTO_TEST_CASE(transposes_whose_rows_start_within_a_sector) {
  for_each_seed(4, [](Index seed) {
    RandomInputs random(seed);
    const Shape shape{2, random.dice.between(33, 90) * 2 + 1, random.dice.between(20, 70)};
    const Tensor x = random.input(seed % 2 == 0 ? f32 : f16, shape);
    random.finish(x.permute({0, 2, 1}) + 1);
    random.check(run_on_opencl,
                 {.form = DeviceKind::gpu,
                  .all = {{"box_points", 1024 << seed % 2}, {"sort_loops", seed / 2 % 2}}});
  });
}

BOOST_AUTO_TEST_CASE(staggered_grids_of_one_volume_are_not_fused_crosswise) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, {96, 96, 96});
  graph.add_program("main", assign({{graph.variable("x", f32, {102, 96, 96}),
                                     pad(u * u, {{3, 3}, {0, 0}, {0, 0}}, Boundary::periodic())},
                                    {graph.variable("z", f32, {96, 96, 102}),
                                     pad(u * u, {{0, 0}, {0, 0}, {3, 3}}, Boundary::periodic())}}));
  BOOST_TEST(nests_of(graph) == 2);
}

BOOST_AUTO_TEST_CASE(long_formulas_are_fused_only_if_they_share_their_work) {
  const auto fraction = [](const Tensor& x, double start) {
    Tensor value = x + start;
    for (int depth = 0; depth < 20; ++depth) value = x + 1 / value;
    return value;
  };
  for (const auto& [start, nests] : {std::pair(1, 1), {2, 2}}) {
    Graph graph;
    const Tensor x = graph.variable("x", f32, {1 << 20});
    graph.add_program("main",
                      {assign(graph.variable("y", f32, x.shape()), fraction(x, 1)),
                       assign(graph.variable("z", f32, x.shape()), fraction(x, start) * 2)});
    BOOST_TEST(nests_of(graph) == nests);
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(a_walk_on_the_model) {
  for_each_seed(3, [](Index seed) { check_walk(run_on_model, seed); });
}

BOOST_AUTO_TEST_SUITE_END()
