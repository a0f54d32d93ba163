// Work that moves between a loop and what lies around it.
#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <sstream>

#include "tests/support/checks.hpp"
#include "tests/support/trial.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

Tensor relaxed(const Tensor& u, const Tensor& source) {
  return (shift(u, {1, 0}) + shift(u, {-1, 0}) + shift(u, {0, 1}) + shift(u, {0, -1}) - source) / 4;
}

Program v_cycle(Graph& graph, const Tensor& u, const Tensor& source, bool is_written_out) {
  const Program sweep = assign(u, relaxed(u, source));
  Program smooth = is_written_out ? Program{sweep, sweep} : repeat(2, sweep);
  const Index rows = u.shape()[0] / 2, columns = u.shape()[1] / 2;
  if (rows < 3) return smooth;
  const Tensor error = graph.variable("error" + text(rows), u.dtype(), {rows, columns});
  const Tensor residual = graph.variable("residual" + text(rows), u.dtype(), {rows, columns});
  const Shape quads{rows, 2, columns, 2};
  return {
      smooth,
      assign(residual, sum((u - relaxed(u, source)).reshape(quads), {1, 3})),
      assign(error, 0),
      v_cycle(graph, error, residual, is_written_out),
      assign(u, u + error.reshape({rows, 1, columns, 1}).broadcast_to(quads).reshape(u.shape())),
      smooth};
}

Graph multigrid(const Shape& cells, bool is_written_out) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, cells), source = graph.variable("source", f32, cells);
  graph.add_program("main", v_cycle(graph, u, source, is_written_out));
  return graph;
}

// The launches that the listing shows with all of these texts.
Index launches_with(const std::string& source, const std::vector<std::string>& texts) {
  Index count = 0;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line) && line.starts_with("//");) {
    const auto is_there = [&](const std::string& one) { return line.find(one) != line.npos; };
    if (is_there(" groups of ") && std::ranges::all_of(texts, is_there)) ++count;
  }
  return count;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(across_routines)

BOOST_AUTO_TEST_CASE(coarse_levels_take_one_launch_in_both_spellings) {
  for (const DeviceKind form : {DeviceKind::gpu, DeviceKind::cpu}) {
    for (const bool is_written_out : {false, true}) {
      const Graph graph = multigrid({768, 512}, is_written_out);
      const std::string source = opencl_source(graph, {.form = form});
      BOOST_TEST(launches_with(source, {"error48\"", "error3\""}) == 1);
      BOOST_TEST(launches_with(source, {"error24\""}) == 1);
      const Schedule apart{.form = form, .all = {{"join_loops", 0}}};
      BOOST_TEST(launches_with(opencl_source(graph, apart), {"error24\""}) > 3);
    }
  }
}

// CI also runs this one under a race detector.
BOOST_AUTO_TEST_CASE(coarse_levels_in_one_group) {
  Graph graph;
  const Tensor u = graph.variable("u", i32, {12, 16}),
               source = graph.variable("source", i32, u.shape());
  graph.add_program("main", repeat(16, v_cycle(graph, u, source, false)));
  const Schedule schedule{.form = DeviceKind::gpu};
  BOOST_TEST(launches_with(opencl_source(graph, schedule), {}) == 1);
  Engine reference(graph, {.backend = Backend::reference}), engine(graph, {.schedule = schedule});
  for (Engine* one : {&reference, &engine}) {
    write(*one, source, Dice(1).small_integers(i32, source.size()));
    one->run();
  }
  check_tensor(engine, u, read(reference, u));
}

BOOST_AUTO_TEST_CASE(a_prolongation_joins_its_smoother) {
  const std::string source = opencl_source(multigrid({6144, 4096}, false));
  BOOST_TEST(launches_with(source, {"\"u\"", "error3072"}) == 1);
  BOOST_TEST(launches_with(source, {"\"u\"", "error3072", "source"}) == 1);
}

BOOST_AUTO_TEST_CASE(choices_for_joined_kernels_are_no_error) {
  const Graph graph = multigrid({192, 256}, false);
  const Schedule schedule{.form = DeviceKind::gpu, .kernels = {{"error6", {{"group_size", 32}}}}};
  BOOST_TEST(launches_with(opencl_source(graph, schedule), {"error6\""}) == 1);
}

BOOST_AUTO_TEST_CASE(a_pass_takes_the_next_one_s_maximum_but_no_sum) {
  for (const bool sums : {false, true}) {
    Graph graph;
    const Tensor u = graph.variable("u", f32, {6144, 4096});
    const Tensor rate = 1 / (sums ? sum(abs(u)) : max(abs(u)));
    graph.add_program("main", repeat(10, assign(u, relaxed(relaxed(u, rate), rate))));
    BOOST_TEST((opencl_source(graph).find("before the first step") == std::string::npos) == sums);
  }
}

BOOST_AUTO_TEST_CASE(random_cycles_keep_their_bits_when_all_is_joined) {
  const Index first = setting("TILEWRIGHT_TEST_SEED", 1);
  for (Index seed = first; seed < first + setting("TILEWRIGHT_TEST_COUNT", 4); ++seed) {
    const Trial trial = random_cycle(seed);
    Options options = options_for(Backend::opencl);
    options.schedule = {.form = seed % 2 == 0 ? DeviceKind::gpu : DeviceKind::cpu,
                        .all = {{"join_loops", 1}}};
    // Grids this small are blocked only on request.
    if (seed % 4 < 3) options.schedule.all["steps_per_pass"] = 1;
    BOOST_TEST(trial.disagreement(trial.graph(), options) == "", "seed " << seed);
  }
}

BOOST_AUTO_TEST_SUITE_END()
