#include <boost/test/unit_test.hpp>
#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/lines.hpp"

namespace tilewright::testing {
namespace {

Tensor is_positive(const Tensors& state) { return state[0] > 0; }

Values running_sums(const Values& line) {
  Values sums = line;
  for (std::size_t at = 1; at < sums.size(); ++at) sums[at].re += sums[at - 1].re;
  return sums;
}

BOOST_AUTO_TEST_SUITE(kernel_loops)

BOOST_AUTO_TEST_CASE(each_element_iterates_for_as_long_as_it_needs) {
  Batch batch;
  Values starts, lengths, capped;
  for (Index start = 1; start <= 300; ++start) {
    Index steps = 0;
    for (Index n = start; n > 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) ++steps;
    starts.emplace_back(start);
    lengths.emplace_back(steps);
    capped.emplace_back(std::min<Index>(steps, 20));
  }
  const Tensor start = batch.input(i32, starts);
  const auto collatz = [&](Index most) {
    const auto body = [](const Tensors& s) {
      return Tensors{where(equal(s[0] % 2, 0), s[0] / 2, 3 * s[0] + 1), s[1] + 1};
    };
    return iterate({start, 0}, [](const Tensors& s) { return s[0] > 1; }, body, most)[1];
  };
  batch.expect(collatz(std::numeric_limits<Index>::max()), lengths);
  batch.expect(collatz(20), capped);
  batch.expect(collatz(0), Values(300));
  batch.check_everywhere();
}

BOOST_AUTO_TEST_CASE(a_sparse_product_reads_no_further_than_its_rows) {
  Dice dice(setting("TILEWRIGHT_TEST_SEED", 1));
  constexpr Index rows = 700;
  const Values x = dice.small_integers(f32, rows);
  Values starts{0}, columns, entries, expected(rows);
  for (Index row = 0; row < rows; ++row) {
    for (Index left = dice.below(12); left > 0; --left) {
      columns.emplace_back(dice.below(rows));
      entries.emplace_back(dice.between(-3, 3));
      expected[row].re += entries.back().re * x[columns.back().as<Index>()].re;
    }
    starts.emplace_back(std::ssize(columns));
  }
  Batch batch;
  const Tensor start = batch.input(i32, starts), column = batch.input(i32, columns);
  const Tensor entry = batch.input(f32, entries), vector = batch.input(f32, x);
  const auto body = [&](const Tensors& s) {
    return Tensors{s[0] + 1, s[1] + take(entry, s[0]) * take(vector, take(column, s[0]))};
  };
  const auto has_more = [&](const Tensors& s) { return s[0] < start.slice(0, {1}); };
  batch.expect(iterate({start.slice(0, {0, -1}), 0.0}, has_more, body, rows)[1], expected);
  batch.check_everywhere();
}

BOOST_AUTO_TEST_CASE(an_index_out_of_range_in_a_pass_is_an_error) {
  Graph graph;
  const Tensor count = graph.variable("count", i64, {40}),
               table = graph.variable("table", i64, {5});
  const auto body = [&](const Tensors& s) { return Tensors{s[0] - 1, s[1] + take(table, s[0])}; };
  graph.add_program("main", assign(count, iterate({count, 0}, is_positive, body, 9)[1]));
  on_each(all_backends(), graph, [&](Engine& engine) {
    engine.write(count[7], -3);
    engine.run();
    engine.write(count[33], 5);
    CHECK_ERROR(engine.run(), "take", "out of range");
  });
}

BOOST_AUTO_TEST_CASE(scans_run_in_order_along_any_axis) {
  Dice dice(setting("TILEWRIGHT_TEST_SEED", 2));
  const Shape shape{dice.between(30, 70), dice.between(2, 9), dice.between(70, 99)};
  const Values values = dice.smooth_data(f32, size_of(shape));
  Batch batch;
  const Tensor x = batch.input(f32, shape, values);
  const auto step = [](const Tensors& s, const Tensors& at) {
    return Tensors{s[0] * 0.75 + at[0], s[1] + cast(s[0] < at[0], i64)};
  };
  for (const int axis : {0, 1, 2}) {
    const bool reverse = axis != 1;
    const Tensors results = scan(step, {1.0, 0}, {x}, axis, reverse);
    for (const int slot : {0, 1}) {
      batch.expect(results[slot], with_lines(values, shape, axis, [&](Values line) {
                     float mean = 1;
                     Index rises = 0;
                     for (std::size_t at = 0; at < line.size(); ++at) {
                       Value& own = line[reverse ? line.size() - 1 - at : at];
                       rises += mean < own.as<float>() ? 1 : 0;
                       mean = mean * 0.75F + own.as<float>();
                       own = slot == 0 ? Value(mean) : Value(rises);
                     }
                     return line;
                   }));
    }
  }
  batch.check_everywhere();
}

BOOST_AUTO_TEST_CASE(running_totals_of_awkward_shapes) {
  Dice dice(setting("TILEWRIGHT_TEST_SEED", 3));
  std::vector<std::tuple<Shape, int, DType>> cases{
      {{dice.between(70'000, 90'000)}, 0, i32},
      {{dice.between(3000, 5000), 3}, 0, f32},
      {{37, 1, 5}, 1, f32},
      {{dice.between(2, 90), dice.between(2, 300)}, 1, f64},
      {{0, 4}, 0, f32},
      {{3, 0}, 0, u8}};
  for (int more = 0; has_gpu() && more < 12; ++more) {
    const Index lines = more % 6 == 0 ? dice.between(1100, 5000) : dice.pick({1, 1, 3, 40}),
                length = dice.between(1'200'000 / lines, 2'400'000 / lines) / 4 * 4 + more % 2;
    cases.emplace_back(more % 3 == 0 ? Shape{length, lines} : Shape{lines, length},
                       more % 3 == 0 ? 0 : 1, dice.pick({f32, f64, i32}));
  }
  for (const auto& [shape, axis, dtype] : cases) {
    Batch batch;
    batch.graph = Graph(Target::uniform(200));
    const Values values = dice.small_integers(dtype, size_of(shape));
    batch.expect(cumsum(batch.input(dtype, shape, values), axis) + 0,
                 with_lines(values, shape, axis, running_sums));
    size_of(shape) > 10 ? batch.check_everywhere() : batch.check();
  }
  Batch batch;
  batch.expect(cumprod(batch.input(i8, {100, -2, 100, 0})), {100, -200, -20000, 0});
  batch.expect(cumsum(batch.input(f16, {2048, 1, 1, not_a_number, 1})),
               {2048, 2048, 2050, not_a_number, not_a_number});
  batch.expect(cumsum(batch.input(f32, {-0.0, -0.0, 1})), {-0.0, -0.0, 1});
  const std::complex<double> i(0, 1);
  batch.expect(cumprod(batch.input(c64, {1.0 + i, 1.0 + 2.0 * i, 2})),
               {1.0 + i, -1.0 + 3.0 * i, -2.0 + 6.0 * i});
  batch.check(all_backends());
}

// Apart from the axis of their lines, these stages may be alike in every way.
BOOST_AUTO_TEST_CASE(lines_along_different_axes_of_one_tensor_stay_apart) {
  using Line = std::function<Tensor(const Tensor&, int)>;
  const auto add = [](const Tensors& s, const Tensors& at) { return Tensors{s[0] + at[0]}; };
  const std::vector<Line> lines{
      [](const Tensor& x, int axis) { return cumsum(x, axis); },
      [](const Tensor& x, int axis) { return cumprod(x, axis); },
      [](const Tensor& x, int axis) { return sort(x, axis); },
      [](const Tensor& x, int axis) { return argsort(x, axis); },
      [&](const Tensor& x, int axis) { return scan(add, {1}, {x}, axis)[0]; }};
  Dice dice(5);
  for (const Shape& shape : {Shape{1, 6}, Shape{6, 1}, Shape{2, 1, 3}}) {
    const Values values = dice.small_integers(i64, 6);
    Batch batch;
    for (const Line& line : lines) {
      Graph alone;
      const Tensor given = alone.variable("x", i64, shape), x = batch.input(i64, shape, values);
      Engine reference(alone, {.backend = Backend::reference});
      write(reference, given, values);
      for (int axis = 0; axis < x.ndim(); ++axis)
        batch.expect(line(x, axis), read(reference, line(given, axis)));
    }
    batch.check({Backend::simulator, Backend::opencl});
  }
}

BOOST_AUTO_TEST_CASE(tridiagonal_solutions_give_the_right_side_back) {
  Dice dice(setting("TILEWRIGHT_TEST_SEED", 4));
  const Shape shape{dice.between(20, 50), dice.between(35, 70)};
  Batch batch;
  const auto drawn = [&] { return batch.input(f64, shape, dice.smooth_data(f64, size_of(shape))); };
  const Tensor x = drawn(), upper = drawn(), diagonal = drawn() + 4;
  for (const int axis : {0, 1}) {
    Shape up(2), down(2);
    up[axis] = 1;
    down[axis] = -1;
    // The corner that lies outside the matrix counts for nothing.
    const Tensor lower = where(iota(shape, axis) > 0, upper * -0.5, not_a_number);
    const Tensor right = upper * -0.5 * shift(x, down) + diagonal * x + upper * shift(x, up);
    batch.expect_near(max(abs(solve_tridiagonal(lower, diagonal, upper, right, axis) - x)), {0},
                      1e-14);
    const Tensor smoothed = 3 * x - shift(x, down) - shift(x, up);
    batch.expect_near(max(abs(solve_tridiagonal(-1, 3, -1, smoothed, axis) - x)), {0}, 1e-14);
  }
  batch.check_everywhere();
}

BOOST_AUTO_TEST_CASE(only_carries_travel_between_devices) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {4000, 100});
  graph.map(x, Layout::blocks({4, 1}));
  graph.add_program("main",
                    {assign(x, cumsum(x, 0)), assign(x, solve_tridiagonal(x, x + 4, x, x, 0))});
  const std::string json = ranks_json(graph, 4);
  for (std::size_t at = json.find("bytes_sent"); at != std::string::npos;
       at = json.find("bytes_sent", at + 1))
    BOOST_TEST(std::stod(json.substr(json.find(':', at) + 1)) <= 10 * 100 * sizeof(float));
}

BOOST_AUTO_TEST_CASE(repeat_gives_the_number_of_its_pass) {
  Graph graph;
  const Tensor log = graph.variable("log", i64, {3, 4});
  const Program fill = repeat(3, [&](const Tensor& row) {
    return repeat(4, [&](const Tensor& column) {
      return assign(log, scatter_add(log, {row, column}, 10 * row + column));
    });
  });
  graph.add_program("main", {fill, fill});
  const Scratch scratch;
  graph.save(scratch / "graph.json");
  const Graph loaded = Graph::load(scratch / "graph.json");
  on_each(all_backends(), loaded, [&](Engine& engine) {
    engine.run();
    check_tensor(engine, loaded.find("log"), {0, 2, 4, 6, 20, 22, 24, 26, 40, 42, 44, 46});
  });
  Tensor escaped;
  static_cast<void>(repeat(2, [&](const Tensor& pass) { return assign(log, escaped = pass); }));
  CHECK_ERROR(graph.add_program("other", assign(log, escaped)), "add_program", "repeat");
}

BOOST_AUTO_TEST_CASE(a_body_that_one_element_cannot_run_is_refused) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {4, 5});
  const auto looped = [&](const std::function<Tensor(const Tensor&)>& body) {
    return iterate({x}, is_positive, [&](const Tensors& s) { return Tensors{body(s[0])}; }, 3);
  };
  CHECK_ERROR(looped([](const Tensor& s) { return s - sum(s); }), "iterate", "reduction");
  CHECK_ERROR(looped([](const Tensor& s) { return shift(s, {0, 1}); }), "iterate", "shift");
  CHECK_ERROR(looped([](const Tensor& s) { return cumsum(s); }), "iterate", "scan");
  CHECK_ERROR(looped([](const Tensor& s) { return cast(s, f64); }), "iterate", "f32", "f64");
  CHECK_ERROR(looped([&](const Tensor&) { return x[0]; }), "iterate", "[4, 5]", "[5]");
  CHECK_ERROR(looped([&](const Tensor& s) { return take(s, iota({4}, 0)); }), "iterate", "take");
  CHECK_ERROR(
      iterate({x}, is_positive, [](const Tensors&) { return Tensors{}; }, 3), "iterate", "0");
  CHECK_ERROR(iterate({x}, is_positive, [](const Tensors& s) { return s; }, -1), "iterate", "-1");
  Tensor escaped;
  looped([&](const Tensor& s) { return escaped = s + 1; });
  CHECK_ERROR(assign(x, escaped), "assign", "iterate");
  const auto add = [](const Tensors& s, const Tensors& at) { return Tensors{s[0] + at[0]}; };
  CHECK_ERROR(scan(add, {0.0}, {x, x[0]}, 0), "scan", "[4, 5]", "[5]");
  CHECK_ERROR(scan(add, {0}, {x}, 0), "scan", "i64", "f32");
  CHECK_ERROR(scan([](const Tensors& s, const Tensors&) { return Tensors{s[0].reverse(0)}; }, {0.0},
                   {x}, 0),
              "scan", "view");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tilewright::testing
