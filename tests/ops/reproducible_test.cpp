#include <boost/test/unit_test.hpp>
#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {
namespace {

BOOST_AUTO_TEST_SUITE(reproducible_results)

// Large terms that cancel in pairs hide small ones, whose sum is known.
BOOST_AUTO_TEST_CASE(sums_are_exact_where_plain_ones_lose_everything) {
  Dice dice(setting("TILEWRIGHT_TEST_SEED", 1));
  Batch batch;
  for (const auto& [dtype, shape] :
       {std::pair(f32, Shape{dice.between(3000, 9000) * 3}), {f64, {30, 7, 300}}, {f32, {6, 5}}}) {
    Values values;
    Index total = 0;
    while (std::ssize(values) < size_of(shape)) {
      const double large =
          std::ldexp(dice.smooth_data(f32, 1)[0].as<double>(), dtype == f32 ? 35 : 60);
      values.insert(values.end(), {large, -large, dice.between(-99, 99)});
      total += values.back().as<Index>();
    }
    for (Value& value : values) std::swap(value, values[dice.below(std::ssize(values))]);
    batch.expect(reproducible_sum(batch.input(dtype, shape, values)), {total});
  }
  const Tensor odd = batch.input(f64, {5, 3},
                                 {1, infinity, 2, infinity, -infinity, 0, 0x1p1023, 0x1p1023,
                                  -0x1p1023, 0x1p-1074, 0x1p-1073, 0, not_a_number, 1, 1});
  batch.expect(reproducible_sum(odd, {1}),
               {infinity, not_a_number, 0x1p1023, 0x3p-1074, not_a_number});
  batch.expect(reproducible_sum(batch.input(f32, {0, 2}, {}), {0}, true), {0, 0});
  batch.check_everywhere();
}

// Under mpirun the OpenCL engine is spread over the ranks.
BOOST_AUTO_TEST_CASE(conjugate_gradients_take_the_same_steps_everywhere) {
  constexpr Index steps = 12;
  const Shape shape{75, 301};
  Graph graph(Target::uniform(7));
  const Tensor r = graph.variable("r", f32, shape), p = graph.variable("p", f32, shape);
  const Tensor norm = graph.variable("norm", f32, {}),
               history = graph.variable("history", f32, {steps});
  const Tensor image =
      4 * p - shift(p, {1, 0}) - shift(p, {-1, 0}) - shift(p, {0, 1}) - shift(p, {0, -1});
  const Tensor squares = reproducible_sum(r * r);
  graph.add_program("main", {assign(r, uniform(f32, shape, 5)), assign({{p, r}, {norm, squares}}),
                             repeat(steps, [&](const Tensor& step) {
                               return Program{
                                   assign(r, r - norm / reproducible_sum(p * image) * image),
                                   assign({{p, r + squares / norm * p}, {norm, squares}}),
                                   assign(history, scatter(history, step, norm))};
                             })});
  Values first;
  on_each({Backend::reference, Backend::simulator, Backend::opencl}, graph, [&](Engine& engine) {
    engine.run();
    if (first.empty()) first = read(engine, history);
    check_tensor(engine, history, first);
  });
  BOOST_TEST(first.back().re > 0);
}

BOOST_AUTO_TEST_CASE(normal_numbers_have_the_moments_and_the_tails_of_a_gaussian) {
  Batch batch;
  const Tensor seed = batch.input(i64, {}, {setting("TILEWRIGHT_TEST_SEED", 2)});
  const Tensor x = normal(f32, {100'000}, seed), other = normal(f32, {100'000}, seed + 1);
  batch.expect_near(stack({mean(x), mean(x * x), mean(x * other), mean(x * shift(x, {1})),
                           mean(x * uniform(f32, x.shape(), seed))}),
                    {0, 1, 0, 0, 0}, 0.02);
  batch.expect_near(mean(x * x * x * x), {3}, 0.05);
  batch.expect_near(mean(x > 2), {std::erfc(std::sqrt(2.0)) / 2}, 0.002);
  batch.check(all_backends());
  CHECK_ERROR(normal(i32, {4}, 0), "normal", "i32");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tilewright::testing
