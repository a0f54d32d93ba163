// What makes a whole group of a GPU's stencil wait: slow paths at idle points, and late loads.
#include <boost/test/unit_test.hpp>

#include "tests/support/model/modelled_gpu.hpp"
#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// Tiles reach past the grid and its halos, where divisions and roots work on stand-in values.
void check_idle_points(GpuRunner runner, Index seed) {
  RandomInputs random(seed);
  Dice& dice = random.dice;
  const Shape cells{dice.between(4, 7), dice.between(5, 8), dice.between(17, 23)};
  const DType dtype = dice.pick({f32, f32, f64});
  const Tensor u = random.input(dtype, cells), v = random.input(dtype, cells);
  const auto around = [&](const Tensor& x) {
    return shift(x, {1, 0, dice.between(1, 2)}, dice.boundary()) -
           shift(x, {0, -1, -1}, dice.boundary()) + shift(x, {-1, 1, 0}, dice.boundary());
  };
  random.graph.add_program(
      "main", {assign(v, around(u) / sqrt(1 + v * v)), assign(u, u + around(v / (1 + abs(u))))});
  const Schedule schedule{.form = DeviceKind::gpu,
                          .all = {{"steps_per_pass", 1},
                                  {"vector_width", dice.pick({1, 2, 4})},
                                  {"pad_rows", seed % 2},
                                  {"patch_rows", 3},
                                  {"patch_columns", 4}}};
  BOOST_TEST(random.check(runner, schedule).took("steps_per_pass", 1));
}

// Every value on the grid is positive, so only an idle point could take the root of another.
void check_roots_stay_quick(Index seed) {
  RandomInputs random(seed);
  Dice& dice = random.dice;
  Shape cells{dice.between(5, 8), dice.between(17, 23)};
  if (seed % 2 == 0) cells.insert(cells.begin(), dice.between(4, 7));
  const Tensor u = random.input(f32, cells);
  for (testing::Value& value : random.arrays.at("in0")) value.re += 4;
  const Boundary boundary = dice.pick({Boundary::periodic(), Boundary::clamp()});
  const auto root = [&](Index by) { return sqrt(shift(u, Shape(cells.size(), by), boundary)); };
  const Program step = assign(u, root(1) + root(-1));
  random.graph.add_program("main", {step, step});
  const Schedule schedule{.all = {{"steps_per_pass", 1},
                                  {"vector_width", dice.pick({1, 2, 4, 4})},
                                  {"pad_rows", 1},
                                  {"patch_rows", 3},
                                  {"patch_columns", 4}}};
  const GpuRun run = random.check(run_on_model, schedule);
  BOOST_TEST(run.took("steps_per_pass", 1));
  BOOST_TEST(run.slow_roots == 0);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(gpu_tiles)

BOOST_AUTO_TEST_CASE(idle_points) {
  for_each_seed(6, [](Index seed) { check_idle_points(run_on_opencl, seed); });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(idle_points_on_the_model) {
  for_each_seed(4, [](Index seed) { check_idle_points(run_on_model, seed); });
}

BOOST_AUTO_TEST_CASE(idle_points_take_no_slow_roots) { for_each_seed(6, check_roots_stay_quick); }

// The assembler moves only the loads that are marked as read-only.
BOOST_AUTO_TEST_CASE(loads_that_are_not_copied_keep_their_place) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, {40, 50, 64}), v = graph.variable("v", f32, u.shape());
  graph.add_program("main",
                    {assign(v, v + shift(u, {1, 0, 1})), assign(u, u - shift(v, {0, -1, -1}))});
  const std::string ptx = testing::ptx_of(
      hopper_code(graph, {.all = {{"steps_per_pass", 1}, {"copied_planes", 0}}}).source);
  BOOST_TEST(ptx.find("ld.global") != std::string::npos);
  BOOST_TEST(ptx.find("ld.global.nc") == std::string::npos);
}

BOOST_AUTO_TEST_SUITE_END()
