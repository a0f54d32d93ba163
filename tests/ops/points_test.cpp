#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {
namespace {

double most_bytes_sent(const Graph& graph, int ranks) {
  const std::string json = ranks_json(graph, ranks);
  double most = 0;
  for (std::size_t at = json.find("bytes_sent"); at != std::string::npos;
       at = json.find("bytes_sent", at + 1))
    most = std::max(most, std::stod(json.substr(json.find(':', at) + 1)));
  return most;
}

BOOST_AUTO_TEST_SUITE(indexing_by_points)

BOOST_AUTO_TEST_CASE(several_indices_pick_and_place_elements) {
  Dice dice(setting("TILEWRIGHT_TEST_SEED", 1));
  const Shape shape{dice.between(60, 90), dice.between(50, 70), 3};
  constexpr Index points = 40;
  Batch batch;
  for (const DType dtype : {f32, dice.pick({c128, f16, u8, boolean, i64})}) {
    const Values field = dice.small_integers(dtype, size_of(shape)),
                 counts = dice.small_integers(i32, size_of(shape));
    Values rows, columns, picked, placed = counts, added = counts;
    for (Index point = 0; point < points; ++point) {
      rows.emplace_back(point % 5 == 4 ? rows[0] : Value(dice.below(shape[0])));
      columns.emplace_back(point % 5 == 4 ? columns[0] : Value(dice.below(shape[1])));
      for (Index part = 0; part < 3; ++part) {
        const Index at =
            flat_index({rows.back().as<Index>(), columns.back().as<Index>(), part}, shape);
        picked.push_back(field[at]);
        placed[at] = point;
        added[at].re += point;
      }
    }
    const Tensors at{batch.input(i32, rows), batch.input(u8, columns)};
    const Tensor base = batch.input(i32, shape, counts), numbers = iota({points, 1}, 0);
    batch.expect(take(batch.input(dtype, shape, field), at), picked);
    batch.expect(scatter(base, at, numbers), placed);
    batch.expect(scatter_add(base, at, numbers), added);
  }
  batch.check_everywhere();
}

// Under mpirun, on every rank.
BOOST_AUTO_TEST_CASE(an_index_past_its_own_axis_is_an_error) {
  Graph graph;
  const Tensor field = graph.variable("field", f32, {200, 100}),
               at = graph.variable("at", i32, {2, 30});
  const Tensor found = graph.variable("found", f32, {30});
  graph.add_program("main", assign(found, take(field, {at[0], at[1]})));
  on_each(all_backends(), graph, [&](Engine& engine) {
    engine.run();
    engine.write(at[1][29], 100);
    CHECK_ERROR(engine.run(), "take", "out of range");
  });
  CHECK_ERROR(take(found, {at[0], at[1]}), "take", "2", "[30]");
  CHECK_ERROR(scatter(field, {at[0], found}, 1), "scatter", "f32");
}

BOOST_AUTO_TEST_CASE(a_field_stays_where_it_is_while_points_are_read_and_written) {
  const auto sent = [](bool has_points) {
    Graph graph;
    const Tensor u = graph.variable("u", f32, {256, 256, 256}),
                 at = graph.variable("at", i32, {3, 100});
    const Tensor trace = graph.variable("trace", f32, {100});
    const Tensors points{at[0], at[1], at[2]};
    Tensor around = u;
    for (const Shape& by :
         {Shape{1, 0, 0}, {-1, 0, 0}, {0, 1, 0}, {0, -1, 0}, {0, 0, 1}, {0, 0, -1}})
      around = around + shift(u, by);
    const Program probe{assign(u, scatter_add(u, points, 1.0)), assign(trace, take(u, points))};
    graph.add_program("main", {assign(u, around), has_points ? probe : Program()});
    return most_bytes_sent(graph, 8);
  };
  BOOST_TEST(sent(true) <= 1.05 * sent(false));
}

BOOST_AUTO_TEST_CASE(constant_neighbours_need_only_a_halo) {
  constexpr Index cells = 30'000, reach = 50;
  Dice dice(setting("TILEWRIGHT_TEST_SEED", 2));
  const Values values = dice.data(i32, cells);
  std::vector<int> neighbours;
  Values expected;
  for (Index cell = 0; cell < cells; ++cell) {
    neighbours.push_back(
        static_cast<int>(std::clamp<Index>(cell + dice.between(-reach, reach), 0, cells - 1)));
    expected.push_back(values[neighbours.back()]);
  }
  Batch batch;
  batch.expect(take(batch.input(i32, values), constant({cells}, neighbours)), expected);
  batch.check_everywhere();
  BOOST_TEST(most_bytes_sent(batch.graph, 6) <= 2 * reach * sizeof(int));
}

BOOST_AUTO_TEST_CASE(each_side_of_each_axis_has_its_own_boundary) {
  Batch batch;
  const Tensor x = batch.input(i32, {2, 3}, {1, 2, 3, 4, 5, 6});
  const std::vector<Sides> sides{Boundary::periodic(), {Boundary::constant(9), Boundary::mirror()}};
  batch.expect(pad(x, {{1, 0}, {1, 2}}, sides),
               {9, 4, 5, 6, 5, 4, 9, 1, 2, 3, 2, 1, 9, 4, 5, 6, 5, 4});
  batch.expect(shift(x, {1, -2}, sides), {9, 9, 4, 9, 9, 1});
  batch.expect(shift(x, {0, 4}, sides), {1, 2, 3, 4, 5, 6});
  batch.check();
  CHECK_ERROR(shift(x[0], {1}, sides), "shift", "[3]", "2");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tilewright::testing
