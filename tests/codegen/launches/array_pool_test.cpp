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

detail::DeviceCode pooled_for_hopper(const Graph& graph, const Schedule& schedule = {}) {
  detail::Module module =
      detail::module_of(detail::plan_for_one_device(detail::dataflow_of(graph)));
  module.owns_all_arrays = true;
  return detail::generate(module, hopper_traits(), schedule, true);
}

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
  BOOST_TEST(pooled_for_hopper(Chain(3).graph).pool_bytes == 0);
  BOOST_TEST(pooled_for_hopper(Chain(30).graph).pool_bytes >= 31 * 40000 * 4);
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

// With `restrict`, NVIDIA's compiler would read the loop's test before the barrier.
BOOST_AUTO_TEST_CASE(work_items_see_each_other_s_stores) {
  Graph graph;
  const Tensor x = graph.variable("x", i32, {300}), count = graph.variable("count", i32, {});
  graph.add_program("main", while_loop(count < 5, {assign(x, x + 2), assign(count, count + 1)}));
  const std::string source = pooled_for_hopper(graph, pooling().schedule).source;
  BOOST_TEST(occurrences(source, "char* pool_to_write") > 0);
  BOOST_TEST(occurrences(source, "restrict pool_to_write") == 0);
  Engine engine(graph, pooling());
  engine.run();
  check_tensor(engine, x, Values(300, 10));
}

BOOST_AUTO_TEST_CASE(random_programs_keep_their_values) {
  for_each_seed(6, [](Index seed) {
    const Trial trial = seed % 3 == 0 ? random_stencil(seed) : random_program(seed);
    BOOST_TEST_INFO(trial.description());
    BOOST_TEST(trial.disagreement(trial.graph(), pooling()) == "");
  });
}

BOOST_AUTO_TEST_SUITE_END()
