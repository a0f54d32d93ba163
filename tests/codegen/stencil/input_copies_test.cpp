// Stencils whose inputs come by asynchronous copies.
#include <boost/test/unit_test.hpp>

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
                                  {"patch_rows", 3},
                                  {"planes_per_group", dice.between(1, 5)}}};
  BOOST_TEST(random.check(runner, schedule).took("copied_planes", planes));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(nvidia_compiler)

BOOST_AUTO_TEST_CASE(copied_inputs, *needs_nvidia_gpu(80)) {
  for_each_seed(12, [](Index seed) { check_copied_inputs(run_on_opencl, seed); });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(copied_inputs_on_the_model) {
  for_each_seed(6, [](Index seed) { check_copied_inputs(run_on_model, seed); });
}

BOOST_AUTO_TEST_SUITE_END()
