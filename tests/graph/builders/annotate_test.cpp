// Annotations change no value and no kernel, and their names reach what people read.
#include <boost/test/unit_test.hpp>

#include <functional>
#include <string>

#include "tests/support/checks.hpp"

namespace tilewright::testing {

BOOST_AUTO_TEST_SUITE(annotations)

namespace {

using Annotate = std::function<Tensor(const Tensor&, const std::string&)>;

Graph two_layers(const Annotate& note) {
  Graph graph(Target::uniform(8));
  const Tensor x = graph.variable("x", f32, {16, 32}), w = graph.variable("w", f32, {32, 32});
  const Tensor hidden = note(tanh(matmul(x, note(w.transpose(), "view"))), "net/first");
  const Tensor scores = note(softmax(matmul(hidden, w), -1), "net/second");
  graph.add_program("main", assign(graph.variable("y", f32, {16, 32}), scores * 2));
  return graph;
}

Tensor with_everything(const Tensor& x, const std::string& name) {
  return stop_gradient(on_tiles(with_layout(named(x, name), Layout::blocks({2, 2}, 1)), 1, 6));
}

}  // namespace

BOOST_AUTO_TEST_CASE(change_no_value) {
  Batch batch;
  const Tensor x = batch.input(f32, {2, 2}, {1, 2, 3, 4});
  batch.expect(named(x * 2, "twice") + 1, {3, 5, 7, 9});
  batch.expect(on_tiles(sum(x, {0}), 1, 2), {4, 6});
  batch.expect(with_layout(x, Layout::blocks({2, 1}, 3)).transpose(), {1, 3, 2, 4});
  batch.expect(stop_gradient(x) - named(x, "same"), {0, 0, 0, 0});
  batch.check();
  check_type(cast(x, f16) * named(2.0, "two"), f16, {2, 2});
  check_type(cast(x, f64) * named(iota({2}, 0) * 0.1, "ramp"), f64, {2, 2});
}

BOOST_AUTO_TEST_CASE(change_no_kernel) {
  const Graph plain = two_layers([](const Tensor& x, const std::string&) { return x; });
  BOOST_TEST(printed_after("avoid_quirks", two_layers(with_everything)) ==
             printed_after("avoid_quirks", plain));
}

BOOST_AUTO_TEST_CASE(names_are_shown) {
  const Graph graph = two_layers(named);
  BOOST_TEST(graph.find("x").name() == "x");
  BOOST_TEST(graph.find("x").transpose().name() == "");
  BOOST_TEST(with_everything(graph.find("x") + 1, "next").name() == "next");
  Engine engine(graph, {.profile = true});
  engine.run();
  for (const std::string& shown :
       {plan_text(graph), mapping_json(graph), explain_mapping(graph), engine.profile().text()}) {
    BOOST_TEST(shown.find("net/first") != std::string::npos);
    BOOST_TEST(shown.find("net/second") != std::string::npos);
  }
}

BOOST_AUTO_TEST_CASE(are_saved) {
  const Scratch scratch;
  const Graph graph = two_layers(with_everything);
  graph.save(scratch / "first.json");
  const Graph loaded = Graph::load(scratch / "first.json");
  loaded.save(scratch / "second.json");
  BOOST_TEST(contents(scratch / "first.json") == contents(scratch / "second.json"));
  BOOST_TEST(plan_text(loaded) == plan_text(graph));
}

BOOST_AUTO_TEST_CASE(refuse_nonsense) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {4});
  CHECK_ERROR(named(x, ""), "named", "empty");
  CHECK_ERROR(named(x, "\xff"), "named", "UTF-8");
  CHECK_ERROR(on_tiles(x, -1, 2), "on_tiles", "-1");
  CHECK_ERROR(on_tiles(x, 0, 0), "on_tiles", "at least 1");
  CHECK_ERROR(with_layout(x, Layout::blocks({2, 2})), "with_layout", "[4]");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tilewright::testing
