// Saved schedules of large stencils, whose arrays are each written by kernels of several kinds.
#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/model/modelled_gpu.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// A radius of 1 is blocked in time and one of 4 is not. With quotients it is swept on a GPU.
Graph large_time_loop(Index radius, bool divides) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, {300, 260, 283});
  Tensor next = u;
  for (Index by = -radius; by <= radius; ++by) {
    for (const Shape& offsets : {Shape{by, 0, 0}, Shape{0, by, 0}, Shape{0, 0, by}}) {
      const Tensor other = shift(u, offsets);
      if (by != 0) next = next + 0.01 * (divides ? other / (1 + other * u) : other);
    }
  }
  graph.add_program("main", repeat(25, assign(u, next)));
  graph.add_program("start", assign(u, 2 * u));
  return graph;
}

// Returns what was saved.
Schedule check_replay(const Graph& graph, const Schedule& given) {
  const detail::DeviceCode first = hopper_code(graph, given);
  Schedule saved = detail::schedule_taken(given, first.decisions);
  const detail::DeviceCode again = hopper_code(graph, saved);
  const std::string fault = detail::unused_choice(saved, again.decisions);
  BOOST_TEST(fault.empty() == detail::unused_choice(given, first.decisions).empty(), fault);
  BOOST_TEST((again.source == first.source));
  return saved;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(saved_schedules)

BOOST_AUTO_TEST_CASE(give_the_same_kernels) {
  for (const DeviceKind form : {DeviceKind::gpu, DeviceKind::cpu}) {
    for (const auto& [radius, divides] : {std::pair(1, false), {4, false}, {2, true}}) {
      BOOST_TEST_INFO_SCOPE("radius " << radius << (form == DeviceKind::gpu ? " GPU" : " CPU"));
      const Graph graph = large_time_loop(radius, divides);
      check_replay(graph, {.form = form});
      for (const detail::Choices& tuned : {detail::Choices{{"steps_per_pass", 2}},
                                           {{"steps_per_pass", 0}},
                                           {{"steps_per_pass", 1}, {"patch_columns", 20}},
                                           {{"steps_per_pass", 2}, {"planes_per_group", 40}},
                                           {{"vector_width", 2}}}) {
        BOOST_TEST_INFO_SCOPE(detail::text(tuned));
        check_replay(graph, {.form = form, .kernels = {{"u", tuned}}});
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(take_edits_and_refuse_wrong_ones) {
  const Graph graph = large_time_loop(1, false);
  Schedule edited = check_replay(graph, {});
  BOOST_TEST_REQUIRE(edited.kernels["u"].contains("patch_rows"));
  edited.kernels["u"]["steps_per_pass"] = 0;
  const detail::DeviceCode code = hopper_code(graph, edited);
  BOOST_TEST(code.blocked.empty());
  BOOST_TEST(detail::unused_choice(edited, code.decisions) == "");

  edited.kernels["u"]["tile_keys"] = 16;
  BOOST_TEST(detail::unused_choice(edited, hopper_code(graph, edited).decisions)
                 .starts_with("kernel 'u' has no use for tile_keys"));
}

BOOST_AUTO_TEST_SUITE_END()
