// Convolutions with 3 x 3 filters, by Winograd's transforms.
#include <boost/test/unit_test.hpp>

#include <limits>

#include "tests/support/checks.hpp"
#include "tests/support/model/modelled_gpu.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// The transforms only halve, so sums of small integers stay exact.
void check_direction(Index seed, bool has_infinity) {
  RandomInputs random(seed);
  Dice& dice = random.dice;
  const Conv conv{.padding = {dice.between(0, 2), dice.between(0, 1)},
                  .groups = dice.pick({1, 1, 2})};
  const Index in = dice.between(4, 6), out = dice.between(4, 6);
  const Tensor x = random.input(
      f32, {dice.between(1, 3), in * conv.groups, dice.between(6, 9), dice.between(6, 9)});
  const Tensor w = random.input(f32, {out * conv.groups, in, 3, 3});
  const Tensor dy = random.input(f32, conv2d(x, w, conv).shape());
  const std::array results{conv2d(x * 2, w, conv) + dy,
                           conv2d_input_grad(dy, w, x.shape(), conv) - x,
                           conv2d_weight_grad(dy, x, w.shape(), conv) + w};
  random.finish(results[seed % 3]);
  for (const Tensor& factor : has_infinity ? Tensors{x, dy} : Tensors()) {
    Values& values = random.arrays.at(factor.name());
    values[dice.between(0, factor.size() - 1)].re = std::numeric_limits<double>::infinity();
  }
  const Schedule schedule{.form = dice.pick({DeviceKind::gpu, DeviceKind::gpu, DeviceKind::cpu}),
                          .all = {{"contraction", 1}, {"winograd", 1}}};
  BOOST_TEST(random.check(run_on_opencl, schedule).took("winograd", 1));
}

Index choice_for(DType dtype, Index channels, Index stride) {
  Graph graph;
  const Tensor y =
      conv2d(graph.variable("x", dtype, {32, channels, 20, 20}),
             graph.variable("w", dtype, {channels, channels, 3, 3}), {.stride = {stride, stride}});
  graph.add_program("main", assign(graph.variable("y", dtype, y.shape()), y));
  const detail::Decisions decisions = hopper_code(graph).decisions;
  const auto& outcomes = decisions.at("y").outcomes;
  return outcomes.contains("winograd") ? outcomes.at("winograd").values.at(0) : 0;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(winograd)

BOOST_AUTO_TEST_CASE(each_direction_at_any_size_and_padding) {
  for_each_seed(9, [](Index seed) { check_direction(seed, false); });
}

BOOST_AUTO_TEST_CASE(an_infinity_gives_what_plain_sums_give) {
  for_each_seed(3, [](Index seed) { check_direction(seed, true); });
}

BOOST_AUTO_TEST_CASE(it_is_chosen_for_many_channels_of_f32) {
  BOOST_TEST(choice_for(f32, 192, 1) == 1);
  BOOST_TEST(choice_for(f32, 48, 1) == 0);
  BOOST_TEST(choice_for(f32, 192, 2) == 0);
  BOOST_TEST(choice_for(f16, 192, 1) == 0);
}

BOOST_AUTO_TEST_SUITE_END()
