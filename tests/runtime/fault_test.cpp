// Faults that other compilers have shipped. Each must give the right value on every backend.
#include <boost/test/unit_test.hpp>

#include <fmt/core.h>

#include <clocale>
#include <locale>

#include "tests/support/checks.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

struct DecimalComma : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

// C's too. Few machines have such a locale, so it is made here.
struct InCommaLocale {
  InCommaLocale() {
    const auto letters = scratch.file("letters", "CHARMAP\n<U002C> \\x2c\nEND CHARMAP\n");
    const auto rules = scratch.file("rules", "LC_NUMERIC\ndecimal_point \",\"\nEND LC_NUMERIC\n");
    const std::string command =
        fmt::format("localedef -c --quiet -f '{}' -i '{}' '{}'", letters.string(), rules.string(),
                    (scratch / "comma").string());
    std::ignore = std::system(command.c_str());  // it complains of the categories that are left out
    BOOST_REQUIRE(std::setlocale(LC_NUMERIC, "comma") != nullptr);
    BOOST_REQUIRE(std::to_string(0.5).starts_with("0,5"));
  }
  InCommaLocale(const InCommaLocale&) = delete;
  InCommaLocale& operator=(const InCommaLocale&) = delete;
  ~InCommaLocale() {
    std::setlocale(LC_NUMERIC, "C");
    std::locale::global(before);
  }

  Scratch scratch;
  ChangedVariable locales{"LOCPATH", scratch / ""};
  std::locale before = std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
};

void check_awkward_constants() {
  const std::vector<float> awkward = {NAN, INFINITY, -INFINITY, 1.0F / 3, 0x1p-140F, -0.0F};
  Batch batch;
  const Tensor one = batch.input(f32, Values(1234, 1))[1233];
  std::vector<Tensor> literals;
  for (const float number : awkward) literals.push_back(one * number);
  batch.expect(stack(literals), values_of(awkward));
  batch.expect(one * constant({6}, awkward), values_of(awkward));
  batch.expect(cast(one, f64) * (1.0 / 3), {1.0 / 3});
  batch.check(all_backends());
}

}  // namespace

BOOST_AUTO_TEST_SUITE(faults)

BOOST_AUTO_TEST_CASE(overlapping_and_reversed_destinations) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {5}), y = graph.variable("y", f32, {3});
  graph.add_program("main", {assign(x.slice(0, {1, 5}), x.slice(0, {0, 4}) + 1),
                             assign(y.reverse(0), 3 * y.reverse(0))});
  on_each(all_backends(), graph, [&](Engine& engine) {
    write(engine, y, {1, 2, 3});
    engine.run();
    check_tensor(engine, x, {0, 1, 1, 1, 1});
    check_tensor(engine, y, {3, 6, 9});
  });
}

BOOST_AUTO_TEST_CASE(a_matrix_assigned_its_transpose) {
  for (const int n : {2, 2048}) {
    Graph graph;
    const Tensor x = graph.variable("x", i32, {n, n});
    graph.add_program("main", assign(x, x.transpose()));
    std::vector<int> before(x.size()), after(x.size());
    for (int i = 0; i < n * n; ++i) before[i] = after[i % n * n + i / n] = i;
    on_each(all_backends(), graph, [&](Engine& engine) {
      engine.write(x, before);
      engine.run();
      BOOST_CHECK(engine.read<int>(x) == after);
    });
  }
}

BOOST_AUTO_TEST_CASE(padding_rounding_and_flooring) {
  Batch batch;
  batch.expect(pad(exp(batch.input(f32, {0, 0, 0})).slice(0, {0, 1}), {{0, 1}}), {1, 0});
  batch.expect(cast(cast(batch.input(f32, {2049}), f16), f32), {2048});
  const Tensor table = batch.input(i32, {-2, -1, 0});
  for (const Tensor& i : {iota({4}, 0), batch.input(i32, {0, 1, 2, 3})}) {
    batch.expect(stack({(i - 3) / 2, take(table, (i - 3) / 2 + 2)}),
                 {-2, -1, -1, 0, -2, -1, -1, 0});
  }
  batch.check(all_backends());
}

BOOST_AUTO_TEST_CASE(empty_and_unordered_reductions) {
  Batch batch;
  const Tensor none = batch.input(f32, {0}, {}), x = batch.input(f32, {2, not_a_number, 7});
  batch.expect(dot(none, none), {0});
  CHECK_ERROR(max(none, {0}), "max");
  batch.expect(max(x), {not_a_number});
  batch.expect(argmax(x, 0), {1});
  // Each window holds one real element, and its selector must point there.
  const Pooled pooled =
      max_pool2d(batch.input(f32, {1, 1, 2, 2}, Values(4, -infinity)), {.padding = {1, 1}});
  batch.expect(pooled.values, Values(4, -infinity));
  batch.expect(pooled.selectors, {3, 2, 1, 0});
  batch.check(all_backends());
}

BOOST_AUTO_TEST_CASE(long_sums_keep_their_digits) {
  Graph graph;
  const Tensor tenths = graph.variable("tenths", f32, {1'000'000}),
               ones = graph.variable("ones", f16, {24'000});
  on_each(all_backends(), graph, [&](Engine& engine) {
    engine.write(tenths, 0.1);
    engine.write(ones, 1);
    check_values(read(engine, sum(tenths)), {100'000}, 5e-6);
    check_tensor(engine, sum(ones), {24'000});
  });
}

// No buffer is large, but positions in the broadcast pass 2^31 and 2^32.
BOOST_AUTO_TEST_CASE(a_fused_offset_past_32_bits) {
  constexpr Index n = 70'001, stride = 612'345'679;
  Values counting, rows, columns;
  for (Index i = 0; i < n; ++i) counting.emplace_back(i);
  for (Index flat = 5; flat < n * n; flat += stride) {
    rows.emplace_back(flat / n);
    columns.emplace_back(flat % n);
  }
  Batch batch;
  const Tensor x = batch.input(i32, counting);
  const auto sampled = [&](const Tensor& line) {
    return line.broadcast_to({n, n}).flatten().slice(0, {5, {}, stride});
  };
  batch.expect(sampled(x.expand_dims(1)), rows);
  batch.expect(sampled(x), columns);
  batch.expect(iota({4}, 0) * (1 << 30) / 3, {0, (1L << 30) / 3, (2L << 30) / 3, 1L << 30});
  // The reference fuses nothing, and would store the whole broadcast: 20 GB.
  std::vector<Backend> fusing = all_backends();
  std::erase(fusing, Backend::reference);
  batch.check(fusing);
}

BOOST_AUTO_TEST_CASE(constants_keep_their_bits) { check_awkward_constants(); }

BOOST_FIXTURE_TEST_CASE(constants_keep_their_bits_under_a_decimal_comma, InCommaLocale) {
  check_awkward_constants();
}

BOOST_AUTO_TEST_CASE(a_sum_of_600_variables) {
  Batch batch;
  Tensor total = 0;
  for (int i = 1; i <= 600; ++i) total = total + batch.input(f32, {i, -i});
  batch.expect(total, {180'300, -180'300});
  batch.check(all_backends());
}

BOOST_AUTO_TEST_CASE(a_stack_of_10000_variables) {
  Batch batch;
  std::vector<Tensor> parts;
  Values expected;
  for (int i = 0; i < 10'000; ++i) {
    parts.push_back(batch.input(i32, {}, {i}));
    expected.emplace_back(i + 1);
  }
  batch.expect(stack(parts) + 1, expected);
  batch.check(all_backends());
}

BOOST_AUTO_TEST_CASE(long_chains_are_built_and_dropped) {
  Graph graph;
  const Tensor x = graph.variable("x", i32, {2});
  Tensor chain = x;
  for (int i = 0; i < 500'000; ++i) chain = chain + x;
  check_type(chain, i32, {2});

  const Program step = assign(x, x + 1);
  Program steps;
  for (int i = 0; i < 500'000; ++i) steps = {steps, step};
}

BOOST_AUTO_TEST_CASE(a_deep_formula_runs) {
  Batch batch;
  const Tensor x = batch.input(i32, {1, 2});
  Tensor chain = x;
  for (int i = 0; i < 2'000; ++i) chain = chain.reverse(0) + x;
  batch.expect(chain, {3001, 3002});
  batch.check(all_backends());
}

BOOST_AUTO_TEST_SUITE_END()
