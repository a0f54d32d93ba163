// Small kernels that share a launch.
#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/model/modelled_gpu.hpp"

using namespace tilewright;
using namespace tilewright::testing;

BOOST_AUTO_TEST_SUITE(side_by_side)

BOOST_AUTO_TEST_CASE(independent_updates_share_a_launch_and_dependent_ones_wait) {
  Graph graph;
  std::vector<Program> steps;
  for (const Index size : {20000, 30001, 70000}) {
    const Tensor x = graph.variable("x" + std::to_string(size), f32, {size});
    const Tensor y = graph.variable("y" + std::to_string(size), f32, {size});
    steps.push_back({assign(x, x + 1), assign(y, x.reverse(0))});
  }
  graph.add_program("main", sequence(steps));
  BOOST_TEST(hopper_code(graph).routines[0].size() == 2);
  BOOST_TEST(hopper_code(graph, {.all = {{"fuse", 0}}}).routines[0].size() == 6);
}

BOOST_AUTO_TEST_CASE(updates_of_any_sizes_keep_their_values) {
  for_each_seed(6, [](Index seed) {
    RandomInputs random(seed);
    Dice& dice = random.dice;
    Tensors arrays;
    while (arrays.size() < 5)
      arrays.push_back(random.input(dice.pick({f32, i32}), {dice.between(2, 700)}));
    std::vector<Program> steps;
    while (steps.size() < 7) {
      const Tensor &to = arrays[dice.axis(5)], &from = arrays[dice.axis(5)];
      const Tensor places = (cast(abs(to), i32) + iota(to.shape(), 0)) % from.size();
      steps.push_back(assign(to, cast(take(from, places), to.dtype()) - to));
    }
    random.graph.add_program("main", sequence(steps));
    random.check(run_on_opencl, {.form = DeviceKind::gpu, .all = {{"join_loops", 0}}});
  });
}

BOOST_AUTO_TEST_SUITE_END()
