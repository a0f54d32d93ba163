#include "autodiff/revolve.hpp"

#include <boost/test/unit_test.hpp>
#include <map>

#include "tests/support/checks.hpp"

namespace tilewright::testing {
namespace {

// The fewest passes that visit `length` states in reverse, by trying every split.
Index fewest_passes(Index length, Index checkpoints) {
  static std::map<std::pair<Index, Index>, Index> known;
  if (length == 1 || checkpoints == 1) return length * (length - 1) / 2;
  Index& fewest = known[{length, checkpoints}];
  for (Index first = fewest == 0 ? 1 : length; first < length; ++first) {
    const Index passes =
        first + fewest_passes(length - first, checkpoints - 1) + fewest_passes(first, checkpoints);
    fewest = first == 1 ? passes : std::min(fewest, passes);
  }
  return fewest;
}

BOOST_AUTO_TEST_SUITE(revolve)

BOOST_AUTO_TEST_CASE(visits_each_state_in_reverse_with_the_fewest_passes) {
  for (const Index checkpoints : {1, 2, 3, 5, 16}) {
    for (const Index length : {17, 18, 21, 22, 56, 57, 100, 153, 154, 200}) {
      const bool starts_after = (length + checkpoints) % 2 == 0;
      Graph graph;
      const auto variable = [&](DType dtype, const Shape& shape) {
        return graph.variable(text(graph.variables().size()), dtype, shape);
      };
      const Tensor state = variable(i64, {}), passes = variable(i64, {});
      const Program pass = assign({{state, state + 1}, {passes, passes + 1}});
      const auto [forth, back] =
          detail::revolve({.times = length,
                           .state = {detail::node_of("test", state)},
                           .read_back = {detail::node_of("test", state)},
                           .pass = pass,
                           .replay = pass,
                           .pass_back = {to_host("state", state), assign(state, -1)},
                           .starts_after = starts_after},
                          checkpoints, variable);
      graph.add_program("main", {forth, back});
      Engine engine(graph, options_for(Backend::reference));
      Index next = length + (starts_after ? 1 : 0);
      engine.connect<Index>("state", [&](std::span<Index> seen) { BOOST_TEST(seen[0] == --next); });
      engine.run();
      BOOST_TEST(next == (starts_after ? 1 : 0));
      // The way there visits the last state, for the loss. The way back may run that leg again.
      const Index extra = engine.item<Index>(passes) - fewest_passes(length + 1, checkpoints);
      BOOST_TEST(extra >= 0);
      BOOST_TEST(extra <= (starts_after ? length : 0));
    }
  }
}

// Its checkpoints are variables of their own, which are swapped in.
BOOST_AUTO_TEST_CASE(visits_each_state_of_a_large_field) {
  for (const Index checkpoints : {1, 3, 5}) {
    const Index length = 19;
    const bool starts_after = checkpoints == 3;
    Graph graph;
    const auto variable = [&](DType dtype, const Shape& shape) {
      return graph.variable(text(graph.variables().size()), dtype, shape);
    };
    const Tensor field = variable(i32, {1 << 20}), stride = variable(i32, {});
    const Program pass = assign({{field, field + stride}, {stride, stride + 1}});
    const auto [forth, back] =
        detail::revolve({.times = length,
                         .state = {detail::node_of("test", field), detail::node_of("test", stride)},
                         .read_back = {detail::node_of("test", field)},
                         .pass = pass,
                         .replay = pass,
                         .pass_back = {to_host("last", field[-1]), assign(field, -1)},
                         .starts_after = starts_after},
                        checkpoints, variable);
    graph.add_program("main", {assign({{field, 0}, {stride, 1}}), forth, back});
    const auto is_field = [&](const Tensor& other) { return other.shape() == field.shape(); };
    BOOST_TEST(std::ranges::count_if(graph.variables(), is_field) == 1 + checkpoints);
    Engine engine(graph, options_for(Backend::opencl));
    std::vector<Index> seen, expected;
    engine.connect<int>("last", [&](std::span<int> value) { seen.push_back(value[0]); });
    engine.run("main", 2);
    for (Index visit = 0; visit < 2 * length; ++visit) {
      const Index passes = length - visit % length - (starts_after ? 0 : 1);
      expected.push_back(passes * (passes + 1) / 2);
    }
    BOOST_TEST(seen == expected, boost::test_tools::per_element());
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tilewright::testing
