#include <boost/test/unit_test.hpp>

#include <numeric>

#include "codegen/driver.hpp"
#include "codegen/shard_module.hpp"
#include "mapping/devices/places.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/model/modelled_gpu.hpp"
#include "tests/support/trial.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// Each layer is a kernel.
struct Chain {
  explicit Chain(Index layers) {
    std::vector<Program> steps;
    Tensor last = x;
    for (Index layer = 0; layer < layers; ++layer) {
      const Tensor next = graph.variable("y" + std::to_string(layer), i32, x.shape());
      steps.push_back(assign(next, last.reverse(0) + 1));
      last = next;
    }
    graph.add_program("main", {sequence(steps), assign(x, last.reverse(0))});
  }

  [[nodiscard]] Index pool_bytes_on_hopper() const {
    detail::Module module =
        detail::module_of(detail::plan_for_one_device(detail::dataflow_of(graph)));
    module.owns_all_arrays = true;
    return detail::generate(module, hopper_traits(), {}, true).pool_bytes;
  }

  Graph graph;
  Tensor x = graph.variable("x", i32, {40000});
};

Options pooling() {
  Options options = options_for(Backend::opencl);
  options.schedule.all["pool_arrays"] = 1;
  return options;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(array_pool)

BOOST_AUTO_TEST_CASE(serves_long_chains_of_short_kernels) {
  BOOST_TEST(Chain(3).pool_bytes_on_hopper() == 0);
  BOOST_TEST(Chain(30).pool_bytes_on_hopper() >= 31 * 40000 * 4);
}

BOOST_AUTO_TEST_CASE(kernels_see_what_the_host_has_written) {
  const Chain chain(3);
  Engine engine(chain.graph, pooling());
  std::vector<int> expected(chain.x.size());
  std::iota(expected.begin(), expected.end(), 0);
  engine.write(chain.x, expected);
  for (int round = 0; round < 2; ++round) {
    engine.write(chain.x.reverse(0), engine.read<int>(chain.x * 2));
    engine.run();
    std::ranges::reverse(expected);
    for (int& value : expected) value = value * 2 + 3;
    BOOST_TEST(engine.read<int>(chain.x) == expected);
  }
}

BOOST_AUTO_TEST_CASE(random_programs_keep_their_values) {
  for_each_seed(6, [](Index seed) {
    const Trial trial = seed % 3 == 0 ? random_stencil(seed) : random_program(seed);
    BOOST_TEST(trial.disagreement(trial.graph(), pooling()) == "", trial.description());
  });
}

BOOST_AUTO_TEST_SUITE_END()
