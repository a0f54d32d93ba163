#include <boost/test/unit_test.hpp>
#include <cmath>
#include <numbers>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/lines.hpp"

namespace tilewright::testing {
namespace {

using Phasor = std::complex<double>;

Phasor turn_by(Index k, Index n) {
  return std::polar(1.0,
                    2 * std::numbers::pi * static_cast<double>(k % n) / static_cast<double>(n));
}

// By the definition. It skips zeros, so that a long line with few terms is quick.
Values summed_transform(const Values& line, bool inverse, Index kept) {
  const Index n = std::ssize(line);
  std::vector<Phasor> sums(kept);
  for (Index j = 0; j < n; ++j) {
    const auto term = line[j].as<Phasor>() / (inverse ? static_cast<double>(n) : 1.0);
    for (Index k = 0; term != 0.0 && k < kept; ++k)
      sums[k] += term * turn_by(inverse ? j * k : -j * k, n);
  }
  return values_of(sums);
}

Values along_axes(Values values, const Shape& shape, const Axes& axes, bool inverse) {
  for (const int axis : axes) {
    values = with_lines(values, shape, axis, [&](const Values& line) {
      return summed_transform(line, inverse, shape[axis]);
    });
  }
  return values;
}

void check_transform(Dice& dice, DType dtype, const Shape& shape, const Axes& axes, bool inverse) {
  Values values = dice.smooth_data(dtype, size_of(shape));
  for (Value& value : values) {
    if (const Index length = shape[axes[0]]; length > 200 && !dice.one_in(length / 8)) value = 0;
  }
  Batch batch;
  const Tensor x = batch.input(dtype, shape, values);
  batch.expect_near(inverse ? ifft(x, axes) : fft(x, axes),
                    along_axes(values, shape, axes, inverse), dtype == c128 ? 1e-12 : 5e-5);
  BOOST_TEST_CONTEXT(dtype << text(shape) << " along " << axes[0]) { batch.check_everywhere(); }
}

BOOST_AUTO_TEST_SUITE(fourier_transforms)

BOOST_AUTO_TEST_CASE(of_smooth_and_prime_lengths) {
  Dice dice(setting("TILEWRIGHT_TEST_SEED", 1));
  check_transform(dice, c64, {7, dice.pick({64, 96, 100, 105})}, {1}, false);
  check_transform(dice, c128, {dice.pick({37, 41, 53}), 5}, {0}, true);
  check_transform(dice, c64, {dice.between(2, 9), dice.between(2, 9), dice.pick({17, 19, 34})},
                  {0, 2, 1}, true);
  for (int more = 0; has_gpu() && more < 24; ++more) {
    const Index length = more % 3 == 0 ? Index{1} << dice.between(1, 14)
                                       : dice.between(2, more % 3 == 1 ? 200 : 9000);
    check_transform(dice, dice.pick({c64, c64, c128}),
                    {dice.between(1, 9), length, dice.pick({1, 1, 3, 20})}, {1}, more % 2 == 0);
  }
}

BOOST_AUTO_TEST_CASE(of_lines_too_long_for_one_kernel) {
  Dice dice(setting("TILEWRIGHT_TEST_SEED", 2));
  check_transform(dice, c128, {2, Index{1} << 15}, {1}, false);
  check_transform(dice, c64, {dice.pick({4099, 5003}), 2}, {0}, false);
  for (int more = 0; has_gpu() && more < 4; ++more)
    check_transform(dice, c64,
                    {dice.pick({100'003, 360'000, 1 << 20, 17 * 4096}), dice.pick({1, 2})}, {0},
                    more % 2 == 0);
}

BOOST_AUTO_TEST_CASE(of_real_signals) {
  Dice dice(setting("TILEWRIGHT_TEST_SEED", 3));
  Batch batch;
  for (const Index length : {dice.between(3, 9) * 2, dice.between(3, 7) * 2 + 1}) {
    const Shape shape{6, length}, half{6, length / 2 + 1};
    const Values values = dice.smooth_data(f64, size_of(shape));
    const Tensor x = batch.input(f64, shape, values);
    const Values rows = with_lines(values, shape, 1, [&](const Values& line) {
      return summed_transform(line, false, half[1]);
    });
    const Values spectrum = along_axes(rows, half, {0}, false);
    batch.expect_near(rfft(x, {0, 1}), spectrum, 1e-12);
    batch.expect_near(irfft(batch.input(c128, half, spectrum), length, {0, 1}), values, 1e-12);
  }
  // As in NumPy, frequencies that are missing are zero, and those that are too high are dropped.
  batch.expect_near(irfft(batch.input(c64, {Phasor(4, 9)}), 4), {1, 1, 1, 1}, 1e-6);
  batch.expect_near(irfft(batch.input(c64, {2, Phasor(4, 9), 7, 7}), 2), {3, -1}, 1e-6);
  batch.expect(rfft(batch.input(f16, {2, 1}, {3, 5})), {3, 5});
  batch.expect(fft(batch.input(f32, {0, 3}, {})), {});
  batch.check_everywhere();
}

BOOST_AUTO_TEST_CASE(pointwise_work_joins_the_kernel_on_both_sides) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {40, 64}),
               power = graph.variable("power", f32, {40, 33});
  graph.add_program("main", assign(power, log(abs(rfft(x * x[0])) + power)));
  const std::string source = opencl_source(graph);
  BOOST_TEST(source.find("kernel0") != std::string::npos);
  BOOST_TEST(source.find("kernel1") == std::string::npos);
}

BOOST_AUTO_TEST_CASE(bad_arguments_are_refused) {
  Graph graph;
  const Tensor z = graph.variable("z", c64, {0, 4});
  CHECK_ERROR(fft(graph.variable("i", i32, {4})), "fft", "i32", "cast");
  CHECK_ERROR(rfft(z), "rfft", "c64");
  CHECK_ERROR(ifft(z, {0}), "ifft", "empty");
  CHECK_ERROR(irfft(z, 0), "irfft", "length");
  CHECK_ERROR(irfft(z, 4, {}), "irfft", "axis");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tilewright::testing
