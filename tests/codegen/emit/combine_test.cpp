// Teams that combine many values at once, as those of short column sums do.
#include <boost/test/unit_test.hpp>

#include "tests/support/model/modelled_gpu.hpp"
#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

void check_columns(GpuRunner runner, Index seed) {
  RandomInputs trial(seed);
  Dice& dice = trial.dice;
  const DType dtype = dice.pick({f16, f32, f64, i32, i64});
  const Shape shape{dice.between(256, 400), dice.between(1, 5) * dice.pick({1, 8})};
  const Tensor shared = trial.input(dtype, shape);
  const bool takes_maxima = dice.one_in(3);
  Tensor result = 0;
  for (Index term = 1, terms = dice.between(5, 7); term <= terms; ++term) {
    const Tensor own = cast(shared + trial.input(dtype, shape), dtype == f16 ? f32 : dtype);
    result = result + term * (takes_maxima ? max(own * iota(shape, 0), {0}) : sum(own, {0}));
  }
  trial.finish(result);
  trial.check(runner, {.all = {{"group_size", dice.pick({64, 128, 256})}}});
}

}  // namespace

BOOST_AUTO_TEST_SUITE(nvidia_compiler)

BOOST_AUTO_TEST_CASE(many_column_totals, *needs_nvidia_gpu(90, 90)) {
  for_each_seed(30, [](Index seed) { check_columns(run_on_opencl, seed); });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(many_column_totals_on_the_model) {
  for_each_seed(3, [](Index seed) { check_columns(run_on_model, seed); });
}

BOOST_AUTO_TEST_CASE(many_column_totals_pass_through_local_memory_once) {
  Graph graph;
  const Tensor x = graph.variable("x", f16, {768, 1}), out = graph.variable("out", f16, {768});
  graph.add_program("main", assign(out, sum(x * graph.variable("weights", f16, {768, 768}), {0})));
  const std::string source = hopper_code(graph).source;
  BOOST_TEST(source.find("slots0") != std::string::npos);
  BOOST_TEST(source.find("slots1") == std::string::npos);
}

BOOST_AUTO_TEST_SUITE_END()
