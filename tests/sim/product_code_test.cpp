// The simulator's products by panels, against the reference, on integers whose sums are exact.
#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {

BOOST_AUTO_TEST_SUITE(simulated_products)

BOOST_AUTO_TEST_CASE(are_exact) {
  for (Index seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    Graph graph(Target::uniform(dice.between(1, 3)));
    const DType dtype = dice.pick({f32, f32, bf16});
    const Index batch = dice.between(1, 3), terms = dice.pick<Index>({3, 17, 140});
    const Index rows = dice.between(2, 19), columns = dice.between(2, 45);
    const bool convolves = dice.one_in(2);
    const Tensor a = graph.variable(
        "a", dtype, convolves ? Shape{batch, terms, rows, 5} : Shape{batch, terms, rows});
    const Tensor b = graph.variable(
        "b", dtype, convolves ? Shape{columns, terms, 3, 2} : Shape{batch, terms, columns});
    const Tensor sums = convolves
                            ? conv2d(a, b, {.stride = {2, 1}, .padding = {1, 1}})
                            : matmul(a.permute({0, 2, 1}), dice.one_in(2) ? b.reverse(1) : b - 1);
    const Tensor out = graph.variable("out", dtype, sums.shape());
    graph.add_program("main", assign(out, sums));
    const Values of_a = dice.small_integers(dtype, a.size()),
                 of_b = dice.small_integers(dtype, b.size());
    const auto results = [&](Backend backend) {
      Engine engine(graph, {.backend = backend});
      write(engine, a, of_a);
      write(engine, b, of_b);
      engine.run();
      return read(engine, out);
    };
    check_values(results(Backend::simulator), results(Backend::reference));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tilewright::testing
