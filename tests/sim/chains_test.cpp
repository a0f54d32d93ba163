// The simulator's chains of f32 arithmetic, against the reference, on rows of every length.
#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {

BOOST_AUTO_TEST_SUITE(simulated_chains)

BOOST_AUTO_TEST_CASE(have_the_references_bits) {
  for (Index seed = 0; seed < 150; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    Dice dice(seed);
    Graph graph(Target::uniform(dice.between(1, 3)));
    const Index rows = dice.between(1, 9);
    const Index length = dice.one_in(20) ? dice.between(2000, 2100) : dice.between(6, 110);
    const std::array fields = {graph.variable("a", f32, {rows + 2, length + 2}),
                               graph.variable("b", f32, {rows + 2, length + 2})};
    const auto window = [&](const Tensor& field) {
      const Index top = dice.below(3), left = dice.below(3);
      return field.slice({{top, top + rows}, {left, left + length}});
    };
    const Tensor out = window(fields[0]);
    std::vector<Tensor> values = {dice.one_in(2) ? out : window(fields[1])};
    for (Index left = dice.pick<Index>({0, 1, 5, 12, 40}); left > 0; --left) {
      const Tensor fresh = window(fields[dice.one_in(30) ? 0 : 1]);
      Tensor x = values.back(), y = dice.pick({fresh, fresh.slice(1, {0, 1}), fresh.reverse(1),
                                               Tensor(0.75), abs(fresh), dice.pick(values)});
      if (dice.one_in(2)) std::swap(x, y);
      values.push_back(dice.pick({x + y, x - y, x * y, x / y}));
    }
    graph.add_program("main", assign(out, values.back()));
    const Values data = dice.smooth_data(f32, fields[0].size());
    const auto results = [&](Backend backend) {
      Engine engine(graph, {.backend = backend});
      write(engine, fields[0], data);
      write(engine, fields[1].reverse(1), data);
      engine.run();
      return read(engine, fields[0]);
    };
    check_values(results(Backend::simulator), results(Backend::reference));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tilewright::testing
