#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/model/modelled_gpu.hpp"

using namespace tilewright;
using namespace tilewright::testing;

BOOST_AUTO_TEST_SUITE(weights_ahead)

// Each layer's weights are a permutation, so the result is known.
BOOST_AUTO_TEST_CASE(a_chain_that_outgrows_the_cache_fetches_them) {
  constexpr Index width = 1001;
  for (const Index layers : {3, 9}) {
    Graph graph;
    const Tensor x = graph.variable("x", f32, {1, width});
    std::vector<Program> fills{assign(x, iota(x.shape(), 1))};
    Tensor last = x;
    for (Index layer = 0; layer < layers; ++layer) {
      const Tensor weights = graph.variable("w" + std::to_string(layer), f32, {width, width});
      fills.push_back(
          assign(weights, equal((iota(weights.shape(), 1) + 1) % width, iota(weights.shape(), 0))));
      last = matmul(last, weights);
    }
    graph.add_program("main", assign(x, last));
    graph.add_program("fill", sequence(fills));
    BOOST_TEST((occurrences(hopper_code(graph).source, "fetch_to_l2(a") > 0) == (layers == 9));

    Engine engine(graph, options_for(Backend::opencl));
    engine.run("fill");
    engine.run();
    Values rotated;
    for (Index at = 0; at < width; ++at) rotated.emplace_back((at + layers) % width);
    check_tensor(engine, x, rotated);
  }
}

BOOST_AUTO_TEST_SUITE_END()
