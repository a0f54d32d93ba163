// A run's profile and trace. No case depends on how long anything takes.
#include <boost/test/unit_test.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "tests/support/checks.hpp"

using namespace tilewright;
using namespace tilewright::testing;

BOOST_AUTO_TEST_SUITE(run_profile)

BOOST_AUTO_TEST_CASE(kernels_are_named_and_counted_and_traced) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {1000}), y = graph.variable("\"y\"", f32, {1000});
  graph.add_program("main", repeat(7, assign(y, y + x)));
  CHECK_ERROR(Engine(graph).profile(), "profile");
  Engine engine(graph, {.profile = true});
  engine.run("main", 3);
  engine.run();

  const RunProfile profile = engine.profile();
  BOOST_REQUIRE(profile.entries.size() == 1);
  const RunProfile::Entry& kernel = profile.entries[0];
  BOOST_TEST(kernel.name == "\"y\" <- x");
  BOOST_TEST(kernel.calls == 7);
  BOOST_TEST(kernel.bytes == 7 * 3 * 4000);
  BOOST_TEST(nlohmann::json::parse(profile.json())["entries"][0]["name"] == kernel.name);

  const Scratch scratch;
  profile.save_trace(scratch / "trace.json");
  const auto trace = nlohmann::json::parse(contents(scratch / "trace.json"));
  const auto is_kernel = [&](const nlohmann::json& event) { return event["name"] == kernel.name; };
  BOOST_TEST(std::ranges::count_if(trace["traceEvents"], is_kernel) == 7);
}

BOOST_AUTO_TEST_CASE(a_blocked_loop_takes_fewer_passes_and_messages) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, {64, 64});
  graph.add_program("main", assign(u, shift(u, {1, 0}) + shift(u, {-1, 0}) + shift(u, {0, 1})));
  Options options{.devices = {0, 0}, .schedule = {.all = {{"steps_per_pass", 4}}}, .profile = true};
  options.overlap = false;  // which would cut each pass in two
  Engine engine(graph, options);
  engine.run("main", 12);
  Index passes = 0, exchanges = 0;
  for (const RunProfile::Entry& entry : engine.profile().entries) {
    if (entry.name == "u <- u") passes += entry.calls;
    if (entry.kind == RunProfile::Kind::message) exchanges += entry.calls;
  }
  BOOST_TEST(passes == 2 * 3);
  BOOST_TEST(exchanges == 3);
}

BOOST_AUTO_TEST_SUITE_END()
