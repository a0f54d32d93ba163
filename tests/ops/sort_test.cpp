#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <numeric>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/lines.hpp"

namespace tilewright::testing {
namespace {

Values sorted_line(const Values& line, bool descends, bool gives_positions, Index kept) {
  const auto is_less = [&](Index a, Index b) {
    return !std::isnan(line[a].re) && (std::isnan(line[b].re) || line[a].re < line[b].re);
  };
  Shape order(line.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, [&](Index a, Index b) { return descends ? is_less(b, a) : is_less(a, b); });
  Values result;
  for (Index at = 0; at < kept; ++at)
    result.push_back(gives_positions ? Value(order[at]) : line[order[at]]);
  return result;
}

void check_sorts(Dice& dice, DType dtype, const Shape& shape, int axis, bool takes_top) {
  Values values = dice.data(dtype, size_of(shape));
  for (Value& value : values) {
    if (dice.one_in(4)) value = dice.pick(values);
    if (dtype == f32) value = value.as<float>();
    if (kind_of(dtype) == Kind::real && dice.one_in(20))
      value = dice.pick({0.0, -0.0, not_a_number});
  }
  Batch batch;
  const Tensor x = batch.input(dtype, shape, values);
  const Index kept =
      takes_top ? dice.between(std::min<Index>(shape[axis], 1), shape[axis]) : shape[axis];
  const TopK got = takes_top ? top_k(x, kept, axis) : TopK{sort(x, axis), argsort(x, axis)};
  for (const bool positions : {false, true}) {
    batch.expect(positions ? got.indices : got.values,
                 with_lines(values, shape, axis, [&](const Values& line) {
                   return sorted_line(line, takes_top, positions, kept);
                 }));
  }
  BOOST_TEST_CONTEXT(dtype << text(shape) << " along " << axis) {
    size_of(shape) > 1 ? batch.check_everywhere() : batch.check();
  }
}

BOOST_AUTO_TEST_SUITE(sorting)

BOOST_AUTO_TEST_CASE(short_lines_with_ties_and_nan) {
  Dice dice(setting("TILEWRIGHT_TEST_SEED", 1));
  check_sorts(dice, f32, {dice.between(20, 40), dice.between(2, 100)}, 1, false);
  check_sorts(dice, dice.pick({f64, i64}), {dice.between(2, 100), 7}, 0, true);
  check_sorts(dice, dice.pick({u32, i8, boolean}), {3, dice.between(2, 30), 5}, 1, false);
  for (const Shape& shape : {Shape{0, 3}, Shape{3, 0}, Shape{1, 1}})
    check_sorts(dice, f32, shape, 1, true);
}

BOOST_AUTO_TEST_CASE(long_lines_with_ties_and_nan) {
  Dice dice(setting("TILEWRIGHT_TEST_SEED", 2));
  check_sorts(dice, f32, {2, dice.between(5000, 13'000)}, 1, false);
  for (int more = 0; has_gpu() && more < 6; ++more) {
    const Index lines = dice.pick({1, 1, 5}), length = dice.between(1000, 200'000 / lines);
    check_sorts(dice, dice.pick({f32, f64, i32, i64, u32, u8}), {length, lines}, 0, more % 2 == 0);
  }
}

BOOST_AUTO_TEST_CASE(bad_arguments_are_refused) {
  Graph graph;
  CHECK_ERROR(sort(graph.variable("z", c64, {4})), "sort", "complex");
  CHECK_ERROR(top_k(graph.variable("x", f32, {4}), 5), "top_k", "5", "[4]");
  CHECK_ERROR(argsort(graph.find("x"), 1), "argsort", "axis");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tilewright::testing
