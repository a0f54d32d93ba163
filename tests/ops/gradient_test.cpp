// The gradient ops against finite differences of their forward ops, on random geometries.
#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {
namespace {

using Forward = std::function<Tensor(const Tensor&)>;

Tensor noise(Dice& dice, const Shape& shape) {
  return uniform(f64, shape, dice.below(1 << 30)) - 0.5;
}

std::vector<double> values(const Tensor& formula) {
  return Engine(Graph(), {.backend = Backend::reference}).read<double>(formula);
}

// `gradient` must be that of sum(forward(x) * dy) by x, in every element.
void check_gradient(const Tensor& gradient, const Forward& forward, const Tensor& x,
                    const Tensor& dy) {
  constexpr double step = 1e-6;
  const Tensor fixed = constant(x.shape(), values(x));
  const Tensor weights = constant(dy.shape(), values(dy));
  const Tensor position = iota({x.size()}, 0).reshape(x.shape());
  std::vector<Tensor> slopes;
  for (Index i = 0; i < x.size(); ++i) {
    const Tensor nudge = cast(equal(position, i), f64) * step;
    slopes.push_back(sum((forward(fixed + nudge) - forward(fixed - nudge)) * weights) / (2 * step));
  }
  Batch batch;
  batch.expect_near(gradient, values_of(values(stack(slopes))), 1e-8);
  batch.check();
}

Shape pair_between(Dice& dice, Index low, Index high) {
  return {dice.between(low, high), dice.between(low, high)};
}

Pool random_pool(Dice& dice) {
  Pool pool{pair_between(dice, 1, 5), pair_between(dice, 1, 4), {}, dice.one_in(2)};
  for (const Index taps : pool.window) pool.padding.push_back(dice.between(0, taps / 2));
  return pool;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(gradients)

BOOST_AUTO_TEST_CASE(of_convolution) {
  for (Index seed = 0; seed < 25; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    Dice dice(seed);
    const Conv conv{pair_between(dice, 1, 4), pair_between(dice, 0, 3), pair_between(dice, 1, 2),
                    dice.between(1, 2)};
    const Index channels = dice.between(1, 2);
    const Tensor x =
        noise(dice, {dice.between(1, 2), channels * conv.groups, dice.between(5, 7), 5});
    const Tensor w =
        noise(dice, {2 * conv.groups, channels, dice.between(1, 3), dice.between(1, 3)});
    const Tensor dy = noise(dice, conv2d(x, w, conv).shape());
    check_gradient(
        conv2d_input_grad(dy, w, x.shape(), conv),
        [&](const Tensor& images) { return conv2d(images, w, conv); }, x, dy);
    check_gradient(
        conv2d_weight_grad(dy, x, w.shape(), conv),
        [&](const Tensor& filters) { return conv2d(x, filters, conv); }, w, dy);
  }
}

BOOST_AUTO_TEST_CASE(of_convolution_by_windows_that_nearly_fill_the_image) {
  for (Index seed = 0; seed < 20; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    Dice dice(seed);
    const Conv conv{pair_between(dice, 1, 3), pair_between(dice, 0, 2)};
    const Shape pixels = pair_between(dice, 4, 7);
    const auto taps = [&](int axis) {
      return pixels[axis] + 2 * conv.padding[axis] - dice.below(4);
    };
    const Tensor x = noise(dice, {1, 1, pixels[0], pixels[1]});
    const Tensor w = noise(dice, {2, 1, taps(0), taps(1)});
    const Tensor dy = noise(dice, conv2d(x, w, conv).shape());
    check_gradient(
        conv2d_input_grad(dy, w, x.shape(), conv),
        [&](const Tensor& images) { return conv2d(images, w, conv); }, x, dy);
  }
}

BOOST_AUTO_TEST_CASE(of_pooling) {
  for (Index seed = 0; seed < 40; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    Dice dice(seed);
    const Pool pool = random_pool(dice);
    const Tensor x = noise(dice, {1, dice.between(1, 2), dice.between(5, 7), dice.between(5, 7)});
    const Tensor selectors = max_pool2d(x, pool).selectors;
    const Tensor dy = noise(dice, selectors.shape());
    check_gradient(
        max_pool2d_grad(dy, selectors, x.shape(), pool),
        [&](const Tensor& images) { return max_pool2d(images, pool).values; }, x, dy);
    check_gradient(
        avg_pool2d_grad(dy, x.shape(), pool),
        [&](const Tensor& images) { return avg_pool2d(images, pool); }, x, dy);
  }
}

BOOST_AUTO_TEST_CASE(an_average_counts_padding_but_not_overhang) {
  Batch batch;
  const Tensor x = batch.input(f32, {1, 1, 2, 4}, {3, 6, 9, 12, 15, 18, 21, 24});
  batch.expect(avg_pool2d(x), {10.5, 16.5});
  batch.expect(avg_pool2d(x, {{1, 3}, {1, 2}, {0, 1}, true}), {3, 9, 6, 11, 21, 12});
  batch.expect(avg_pool2d_grad(x.slice(3, {0, 2}), x.shape(), {{1, 3}, {}, {0, 0}, true}),
               {1, 1, 1, 6, 5, 5, 5, 18});
  batch.check(all_backends());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tilewright::testing
