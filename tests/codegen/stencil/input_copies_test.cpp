// Stencils on NVIDIA's GPUs: inputs that come by asynchronous copies, and layers in one launch.
#include <boost/test/unit_test.hpp>

#include <algorithm>

#include "tests/support/model/modelled_gpu.hpp"
#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

void check_copied_inputs(GpuRunner runner, Index seed) {
  RandomInputs random(seed);
  Dice& dice = random.dice;
  const Shape cells{dice.between(4, 9), dice.between(4, 9), dice.pick({12, 12, 14, 15})};
  const DType dtype = dice.pick({f32, f32, f64});
  const Tensor u = random.input(dtype, cells), v = random.input(dtype, cells);
  const Tensor narrow = random.input(dice.pick({i8, f16, boolean}), cells);
  const Boundary boundary = dice.boundary();
  const auto around = [&](const Tensor& x) {
    return shift(x, {1, 0, 0}, boundary) - shift(x, {0, -1, 0}, boundary) +
           shift(x, {0, 0, 1}, boundary);
  };
  random.graph.add_program("main",
                           {assign(v, v + around(u)), assign(u, cast(narrow, dtype) - around(v))});
  const Index planes = 1 + seed % 3;
  const Schedule schedule{.all = {{"steps_per_pass", 1},
                                  {"copied_planes", planes},
                                  {"vector_width", dice.pick({1, 2, 4, 4})},
                                  {"pad_rows", seed % 2},
                                  {"patch_rows", 3},
                                  {"planes_per_group", dice.between(1, 5)}}};
  BOOST_TEST(random.check(runner, schedule).took("copied_planes", planes));
}

// Runs do not divide the ring, and the last tile reaches past its end by more than the halo.
void check_overhanging_ring(GpuRunner runner, Index seed) {
  RandomInputs random(seed);
  Dice& dice = random.dice;
  const Shape cells{dice.between(4, 6), dice.between(4, 6), 33 + seed % 3};
  const Tensor u = random.input(f32, cells), v = random.input(f32, cells);
  const auto around = [&](const Tensor& x) {
    return shift(x, {1, 0, dice.between(1, 3)}, Boundary::periodic()) -
           shift(x, {0, -1, -dice.between(1, 3)}, Boundary::periodic());
  };
  random.graph.add_program("main", {assign(v, v + around(u)), assign(u, u - around(v))});
  const Schedule schedule{.form = DeviceKind::gpu,
                          .all = {{"steps_per_pass", 1},
                                  {"vector_width", 4},
                                  {"pad_rows", 1},
                                  {"patch_columns", dice.pick({4, 8})}}};
  BOOST_TEST(random.check(runner, schedule).took("steps_per_pass", 1));
}

// The halo goes once round the ring, so a run may pass either of two ends.
void check_short_ring(GpuRunner runner, Index seed) {
  RandomInputs random(seed);
  const Index length = 9 + seed % 3, way = seed % 2 == 0 ? 1 : -1;
  const Tensor u = random.input(f32, {4, 5, length});
  std::vector<Program> steps;
  for (const Index by : {Index{3}, Index{3}, length - 6})
    steps.push_back(assign(u, u - shift(u, {1, 0, way * by}, Boundary::periodic())));
  random.graph.add_program("main", sequence(steps));
  const Schedule schedule{.all = {{"steps_per_pass", 1}, {"vector_width", 4}, {"pad_rows", 1}}};
  const GpuRun run = random.check(runner, schedule);
  BOOST_TEST((run.took("vector_width", 4) && run.took("copied_planes", 2)));
}

// Each of four layers has a field of its own.
void check_opposite_layers(GpuRunner runner, Index seed) {
  RandomInputs random(seed);
  Dice& dice = random.dice;
  const Shape cells{dice.between(30, 36), dice.between(12, 15), dice.between(40, 47)};
  const Tensor u = random.input(f32, cells), v = random.input(f32, cells);
  std::vector<Program> steps{assign(v, v + shift(u, {1, 0, 0}) - shift(u, {0, -1, 1}))};
  for (const int axis : {1, 2}) {
    for (const Index first : {Index{0}, cells[axis] - 2}) {
      std::vector<Range> box{{0, cells[0]}, {0, cells[1]}, {0, cells[2]}};
      box[axis] = {first, first + 2};
      const Tensor layer = v.slice(box), memory = random.input(f32, layer.shape());
      steps.push_back({assign(memory, memory - u.slice(box)), assign(layer, layer + memory)});
    }
  }
  random.graph.add_program("main", {sequence(steps), assign(u, u - shift(v, {-1, 0, -1}))});
  const Schedule schedule{.all = {{"steps_per_pass", 1}, {"pad_rows", seed % 2}}};
  const std::vector<detail::Launch> launches = hopper_code(random.graph, schedule, 2).routines[0];
  BOOST_TEST(std::ranges::count(launches, false, &detail::Launch::is_swap) < 5);
  random.check(runner, schedule);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(padded_rows)

BOOST_AUTO_TEST_CASE(an_overhanging_ring) {
  for_each_seed(3, [](Index seed) { check_overhanging_ring(run_on_opencl, seed); });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_compiler)

BOOST_AUTO_TEST_CASE(opposite_layers, *needs_nvidia_gpu(80)) {
  for_each_seed(4, [](Index seed) { check_opposite_layers(run_on_opencl, seed); });
}

BOOST_AUTO_TEST_CASE(a_short_ring, *needs_nvidia_gpu(80)) {
  for_each_seed(6, [](Index seed) { check_short_ring(run_on_opencl, seed); });
}

BOOST_AUTO_TEST_CASE(copied_inputs, *needs_nvidia_gpu(80)) {
  for_each_seed(12, [](Index seed) { check_copied_inputs(run_on_opencl, seed); });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(opposite_layers_on_the_model) {
  for_each_seed(2, [](Index seed) { check_opposite_layers(run_on_model, seed); });
}

BOOST_AUTO_TEST_CASE(an_overhanging_ring_on_the_model) {
  for_each_seed(3, [](Index seed) { check_overhanging_ring(run_on_model, seed); });
}

BOOST_AUTO_TEST_CASE(a_short_ring_on_the_model) {
  for_each_seed(4, [](Index seed) { check_short_ring(run_on_model, seed); });
}

BOOST_AUTO_TEST_CASE(copied_inputs_on_the_model) {
  for_each_seed(6, [](Index seed) { check_copied_inputs(run_on_model, seed); });
}

BOOST_AUTO_TEST_SUITE_END()
