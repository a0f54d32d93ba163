// Reductions and indexing by data, against plain loops and known values.
#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

using Fold = long double (*)(long double, long double);

// Folds over the axes whose bits are set in `mask`.
Values folded(const Values& x, const Shape& shape, unsigned mask, long double start, Fold fold) {
  Shape kept = shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if ((mask >> axis & 1) != 0) kept[axis] = 1;
  }
  Values result(size_of(kept), start);
  for (const Shape& at : indices_of(shape)) {
    Shape to = at;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) to[axis] %= kept[axis];
    long double& total = result[flat_index(to, kept)].re;
    total = fold(total, x[flat_index(at, shape)].re);
  }
  return result;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(reductions)

BOOST_AUTO_TEST_CASE(over_every_set_of_axes) {
  Dice dice(1);
  Batch batch;
  const Shape shape = {3, 5, 37};
  for (const DType dtype : {i8, f32}) {
    const Values data = dice.small_integers(dtype, size_of(shape));
    const Tensor x = batch.input(dtype, shape, data);
    for (unsigned mask = 0; mask < 8; ++mask) {
      Axes axes;
      for (const int axis : {2, 0, 1}) {
        if ((mask >> axis & 1) != 0) axes.push_back(axis == 2 ? -1 : axis);
      }
      const auto loop = [&](long double start, Fold fold) {
        return folded(data, shape, mask, start, fold);
      };
      using X = long double;
      batch.expect(sum(x, axes), loop(0, [](X a, X b) { return a + b; }));
      batch.expect(min(x, axes), loop(9, [](X a, X b) { return std::min(a, b); }));
      batch.expect(max(x - 9, axes), loop(-99, [](X a, X b) { return std::max(a, b - 9); }));
      batch.expect(any(x > 2, axes), loop(0, [](X a, X b) { return b > 2 ? 1 : a; }));
      batch.expect(all(x, axes), loop(1, [](X a, X b) { return b == 0 ? 0 : a; }));
    }
  }
  batch.check();
}

BOOST_AUTO_TEST_CASE(known_values) {
  Batch batch;
  const Tensor x = batch.input(i32, {2, 3}, {1, 5, 5, -2, -2, 4});
  check_type(sum(x, {1}, true), i64, {2, 1});
  check_type(max(x, {0, 1}, true), i32, {1, 1});
  batch.expect(prod(x, {1}), {25, 16});
  batch.expect(mean(x, {0}), {-0.5, 1.5, 4.5});
  batch.expect(argmax(x, 1), {1, 2});
  batch.expect(argmin(x, -1), {0, 0});
  batch.expect(argmin(x, 0), {1, 1, 1});
  batch.expect(x - min(x, {1}, true), {0, 4, 4, 0, 0, 6});
  batch.expect(sum(batch.input(u8, {200, 200, 200})), {600});
  batch.expect(sum(batch.input(boolean, {1, 0, 1})), {2});
  batch.expect(sum(batch.input(i32, {INT32_MAX, INT32_MAX})), {2L * INT32_MAX});
  batch.expect(sum(batch.input(bf16, Values(1024, 1))), {1024});
  batch.expect(mean(batch.input(f16, Values(4, 60000))), {60000});
  batch.expect(max(batch.input(i64, {INT64_MIN, INT64_MIN + 1})), {INT64_MIN + 1});
  batch.expect(argmax(batch.input(i64, {1L << 60, (1L << 60) + 1}), 0), {1});
  const Tensor holes = batch.input(f32, {1, not_a_number, -infinity, not_a_number});
  batch.expect(min(holes), {not_a_number});
  batch.expect(argmin(holes, 0), {1});
  batch.check();
}

BOOST_AUTO_TEST_CASE(short_ones_over_all_pairs_need_no_temporary) {
  constexpr Index n = 80;
  Batch batch;
  std::vector<int> points(n * 3), totals(n), nearest(n, 1000);
  for (Index at = 0; at < n * 3; ++at) points[at] = static_cast<int>(at * at % 23 - 11);
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < n; ++j) {
      int farthest = -1000;
      for (Index k = 0; k < 3; ++k) {
        const int apart = points[3 * j + k] - 2 * points[3 * i + k];
        totals[i] += apart * apart;
        farthest = std::max(farthest, apart);
      }
      nearest[i] = std::min(nearest[i], farthest);
    }
  }
  const Tensor x = batch.input(f32, {n, 3}, values_of(points));
  const Tensor apart = x.expand_dims(0) - 2 * x.expand_dims(1);
  batch.expect(sum(abs(sum(apart * apart, {2})), {1}), values_of(totals));
  batch.expect(min(max(cast(apart, i8).permute({0, 2, 1}), {1}), {1}), values_of(nearest));
  batch.check(all_backends());
  BOOST_TEST(plan_text(batch.graph).find("[80, 80]") == std::string::npos);
}

BOOST_AUTO_TEST_CASE(of_nothing) {
  Batch batch;
  const Tensor none = batch.input(f32, {2, 0}, {});
  batch.expect(sum(none, {1}), {0, 0});
  batch.expect(prod(none), {1});
  batch.expect(mean(none, {1}), {not_a_number, not_a_number});
  batch.expect(any(none), {false});
  batch.expect(all(none), {true});
  batch.expect(max(none, {0}), {});
  CHECK_ERROR(min(none), "min");
  CHECK_ERROR(argmin(none, 1), "argmin");
  CHECK_ERROR(argmax(none, 1), "argmax");
  batch.check();
}

BOOST_AUTO_TEST_CASE(softmax_does_not_overflow) {
  Batch batch;
  const Tensor x = batch.input(f32, {2, 3}, {1000, 1001, -infinity, 0, 0, 0});
  const double e = std::exp(1.0);
  batch.expect_near(softmax(x), {1 / (1 + e), e / (1 + e), 0, 1. / 3, 1. / 3, 1. / 3}, 1e-6);
  batch.expect_near(softmax(x, 0), {1, 1, 0, 0, 0, 1}, 1e-6);
  batch.check();
}

BOOST_AUTO_TEST_CASE(one_plan_gives_the_same_bits_on_every_run) {
  Graph graph(Target::uniform(7));
  const Tensor x = graph.variable("x", f32, {100'003}), total = graph.variable("total", f32, {});
  graph.add_program("main", assign(total, sum(x)));
  const Values data = Dice(1).smooth_data(f32, x.size());
  long double exact = 0;
  for (const Value& value : data) exact += value.as<float>();
  on_each(all_backends(), graph, [&](Engine& engine) {
    write(engine, x, data);
    engine.run();
    const Values first = read(engine, total);
    check_values(first, {exact}, 1e-4);
    for (int run = 0; run < 5; ++run) {
      engine.run();
      check_tensor(engine, total, first);
    }
  });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(indexing_by_data)

BOOST_AUTO_TEST_CASE(take_and_scatter) {
  Batch batch;
  const Tensor x = batch.input(f32, {3, 2}, {0, 1, 10, 11, 20, 21});
  const Tensor rows = batch.input(i32, {2, 0, 2}), grid = batch.input(u8, {2, 2}, {1, 0, 1, 1});
  const Tensor values = batch.input(i32, {3, 2}, {1, 2, 3, 4, 5, 6});
  check_type(take(x, grid), f32, {2, 2, 2});
  check_type(take(x, grid, -1), f32, {3, 2, 2});
  check_type(take(x, 1), f32, {2});
  batch.expect(take(x, rows), {20, 21, 0, 1, 20, 21});
  batch.expect(take(x, grid, -1), {1, 0, 1, 1, 11, 10, 11, 11, 21, 20, 21, 21});
  batch.expect(take(x, rows.slice(0, {0, 0})), {});
  batch.expect(scatter(x, rows, values), {3, 4, 10, 11, 5, 6});
  batch.expect(scatter_add(x, rows, values), {3, 5, 10, 11, 26, 29});
  batch.expect(scatter_add(x, grid, 0.5, 1), {0.5, 2.5, 10.5, 12.5, 20.5, 22.5});
  batch.expect(scatter(x, rows.slice(0, {0, 0}), 7), {0, 1, 10, 11, 20, 21});
  batch.check();
}

BOOST_AUTO_TEST_CASE(many_repeated_indices) {
  constexpr Index count = 5000, bins = 7;
  Dice dice(1);
  Values indices, histogram(bins), last(bins);
  for (Index i = 0; i < count; ++i) {
    const Index bin = dice.below(bins);
    indices.emplace_back(bin);
    ++histogram[bin].re;
    last[bin] = i;
  }
  Batch batch;
  const Tensor at = batch.input(i32, indices);
  batch.expect(scatter_add(full(f32, {bins}, 0), at, 1), histogram);
  batch.expect(scatter(full(i64, {bins}, 0), at, iota({count}, 0)), last);
  batch.check(all_backends());
}

BOOST_AUTO_TEST_CASE(a_bad_index_throws_and_leaves_the_engine_usable) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {4}), at = graph.variable("at", i64, {2});
  const Tensor taken = graph.variable("taken", f32, {2}), spare = graph.variable("spare", f32, {8});
  graph.add_program("take", assign(taken, take(x, at)));
  graph.add_program("scatter", assign(x, scatter_add(x, at, 10)));
  on_each(all_backends(), graph, [&](Engine& engine) {
    for (const Index bad : {Index{-1}, Index{4}, Index{1} << 32, Index{INT64_MIN}}) {
      write(engine, at, {1, bad});
      CHECK_ERROR(engine.run("take"), "index");
      CHECK_ERROR(engine.run("scatter"), "index");
    }
    write(engine, x, {1, 2, 3, 4});
    write(engine, at, {3, 0});
    engine.run("scatter");
    engine.run("take");
    check_tensor(engine, taken, {14, 11});
    check_tensor(engine, spare, Values(8));
  });
}

BOOST_AUTO_TEST_SUITE_END()
