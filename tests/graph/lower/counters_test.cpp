#include "graph/lower/counters.hpp"

#include <boost/test/unit_test.hpp>

#include "mapping/api/mapped_graph.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {
namespace {

struct Steered {
  [[nodiscard]] std::size_t counted_tests(const Program& program) {
    graph.add_program("main", program);
    return detail::find_counters(detail::dataflow_of(graph)).tests.size();
  }

  // Counters are set, stepped and tested at random, and `x` records the path.
  Program steps(Dice& dice, int depth) {
    std::vector<Program> all;
    for (Index left = dice.between(1, 4); left > 0; --left) {
      const Tensor a = dice.pick({i, j}), b = dice.pick({i, j, i, j, table[1], cast(x, i32)});
      const Index n = dice.between(1, 3);
      if (depth == 0 || dice.one_in(2)) {
        all.push_back(
            dice.pick({assign(a, n), assign(a, (a + b + n) % 7), assign({{i, j}, {j, i}}),
                       assign(table, scatter(table, a % 2, n)), assign(x, (x * 3 + n) % 101)}));
      } else if (const Program body = steps(dice, depth - 1); dice.one_in(2)) {
        all.push_back(if_else(a + n < b + 2, body, assign(x, x + 1)));
      } else {
        const Tensor pass = graph.variable(text(graph.variables().size()), i64, {});
        all.push_back(
            dice.one_in(2)
                ? repeat(n, body)
                : Program{assign(pass, 0), while_loop(pass < n, {body, assign(pass, pass + 1)})});
      }
    }
    return sequence(all);
  }

  Graph graph;
  Tensor i = graph.variable("i", i32, {}), j = graph.variable("j", i32, {});
  Tensor table = graph.variable("table", i32, {2}), x = graph.variable("x", f32, {});
  Program sometimes = if_else(equal(i % 3, 0), assign(x, x + 1));
};

BOOST_AUTO_TEST_SUITE(counters)

BOOST_AUTO_TEST_CASE(depend_on_no_data) {
  const auto counted = [](const std::function<Program(Steered&)>& before) {
    Steered s;
    return s.counted_tests({before(s), repeat(9, {s.sometimes, assign(s.i, s.i + 1)})});
  };
  BOOST_TEST(counted([](Steered& s) { return assign(s.i, 0); }) == 1);
  BOOST_TEST(counted([](Steered&) { return Program(); }) == 0);
  BOOST_TEST(counted([](Steered& s) { return assign(s.i, s.j); }) == 0);
  BOOST_TEST(counted([](Steered& s) { return assign(s.i, cast(s.x, i32)); }) == 0);
  BOOST_TEST(counted([](Steered& s) { return from_host("i", s.i); }) == 0);
  BOOST_TEST(counted([](Steered& s) { return if_else(s.x > 0, assign(s.i, 0)); }) == 0);
}

BOOST_AUTO_TEST_CASE(an_estimate_follows_them) {
  Steered s;
  BOOST_TEST(s.counted_tests({assign(s.i, 0), repeat(20, {s.sometimes, assign(s.i, s.i + 1)})}) ==
             1);
  Engine engine(s.graph, options_for(Backend::simulator));
  engine.run();
  BOOST_TEST(estimate(s.graph).cycles == engine.report().cycles);
}

BOOST_AUTO_TEST_CASE(random_programs_take_the_references_path) {
  const Index first = setting("TILEWRIGHT_TEST_SEED", 1);
  std::size_t counted = 0;
  for (Index seed = first; seed < first + setting("TILEWRIGHT_TEST_COUNT", 12); ++seed) {
    Dice dice(seed);
    Steered s;
    const Program start = assign({{s.i, 1}, {dice.one_in(4) ? s.x : s.j, 2}, {s.table, 3}});
    counted += s.counted_tests({start, s.steps(dice, 3), s.sometimes});
    std::optional<Values> right;
    for (const Backend backend : {Backend::reference, Backend::opencl}) {
      Engine engine(s.graph, options_for(backend));
      engine.write(s.j, 5);
      engine.run("main", 2);
      const Values got = read(engine, concat({s.table, stack({s.i, s.j, cast(s.x, i32)})}));
      BOOST_TEST_CONTEXT("seed " << seed) { check_values(got, right.value_or(got)); }
      right = got;
    }
  }
  BOOST_TEST(counted > 0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tilewright::testing
