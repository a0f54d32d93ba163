// Scatters and lookups that are too large for one tile, against plain loops.
#include <boost/test/unit_test.hpp>

#include "tests/sim/toy_target.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {

BOOST_AUTO_TEST_SUITE(index_slices)

namespace {

// In 32 bits, more than twice a toy tile's memory.
constexpr Index many = 10'001;

std::vector<std::int32_t> numbers_below(Index limit, Index count, Index seed) {
  Dice dice(seed);
  std::vector<std::int32_t> numbers(count);
  for (std::int32_t& number : numbers) number = static_cast<std::int32_t>(dice.below(limit));
  return numbers;
}

Target toy_with_room_for_variables() { return toy_target(R"({"tiles_per_device": 64})"); }

}  // namespace

BOOST_AUTO_TEST_CASE(a_scatter_adds_every_value_and_keeps_the_last) {
  for (const Shape& shape : {Shape{many}, Shape{2, many}}) {
    Graph graph(toy_with_room_for_variables());
    const Tensor at = graph.variable("at", i32, shape), x = graph.variable("x", i32, shape);
    const Tensor sums = graph.variable("sums", i32, {50}), last = graph.variable("last", i32, {50});
    graph.add_program("main",
                      {assign(sums, scatter_add(sums, at, x)), assign(last, scatter(last, at, x))});
    const auto bins = numbers_below(50, at.size(), 1), values = numbers_below(1000, x.size(), 2);
    std::vector<std::int32_t> right_sums(50), right_last(50);
    for (std::size_t k = 0; k < bins.size(); ++k)
      right_sums[bins[k]] += right_last[bins[k]] = values[k];

    Engine engine(graph, {.backend = Backend::simulator});
    engine.write(at, bins);
    engine.write(x, values);
    engine.run();
    BOOST_TEST(engine.read<std::int32_t>(sums) == right_sums);
    BOOST_TEST(engine.read<std::int32_t>(last) == right_last);
  }
}

BOOST_AUTO_TEST_CASE(a_table_is_permuted_in_place_and_a_bad_index_is_still_found) {
  Graph graph(toy_with_room_for_variables());
  const Tensor table = graph.variable("table", i32, {many}), at = graph.variable("at", i32, {many});
  graph.add_program("main", assign(table, take(table, at)));
  const auto values = numbers_below(1'000'000, many, 1);
  auto places = numbers_below(many, many, 2);
  places.front() = many - 1;
  places.back() = 0;
  std::vector<std::int32_t> right;
  right.reserve(many);
  for (const std::int32_t place : places) right.push_back(values[place]);

  Engine engine(graph, {.backend = Backend::simulator});
  engine.write(table, values);
  engine.write(at, places);
  engine.run();
  BOOST_TEST(engine.read<std::int32_t>(table) == right);
  places[7] = many;
  engine.write(at, places);
  CHECK_ERROR(engine.run(), "index");
}

BOOST_AUTO_TEST_CASE(a_histogram_and_a_permutation_fit_an_ipu) {
  Graph graph(Target::preset("ipu-mk2"));
  const Tensor bins = graph.variable("bins", f32, {256}), r = graph.variable("r", f32, {1'000'000});
  const Tensor at = graph.variable("at", i32, r.shape());
  graph.add_program("main",
                    {assign(bins, scatter_add(bins, graph.variable("i", i32, {200'000}), 1.0)),
                     assign(r, take(r, at))});
  BOOST_TEST(estimate(graph).fits);
}

BOOST_AUTO_TEST_CASE(a_table_passes_by_when_its_owners_cannot_hold_the_indices) {
  Graph graph(Target::preset("ipu-mk2"));
  const Tensor table = graph.variable("table", f32, {1'000'000});
  const Tensor at = graph.variable("at", i32, {200'000});
  graph.add_program("main", assign(graph.variable("out", f32, at.shape()), take(table, at)));
  BOOST_TEST(estimate(graph).fits);
}

BOOST_AUTO_TEST_CASE(more_devices_are_not_tried_for_a_table_that_is_copied_whole) {
  Graph graph(Target::preset("ipu-mk2"));
  const Tensor r = graph.variable("r", f32, {30'000'000});
  graph.add_program("main", assign(r, take(r, graph.variable("at", i32, r.shape()))));
  CHECK_ERROR(auto_map(graph), "nothing fits", "'r'", "cut that step");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tilewright::testing
