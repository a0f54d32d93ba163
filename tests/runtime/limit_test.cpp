// At each limit of docs/limits.md things work, and past it comes an Error.
#include <boost/test/unit_test.hpp>

#include "tests/sim/toy_target.hpp"

using namespace tilewright;
using namespace tilewright::testing;

BOOST_AUTO_TEST_SUITE(limits)

BOOST_AUTO_TEST_CASE(axes) {
  Shape shape(64, 1);
  shape[0] = shape[63] = 2;
  Batch batch;
  const Tensor x = batch.input(i32, shape, {1, 2, 3, 4});
  batch.expect(x.transpose() + x.reverse(63), {3, 4, 6, 7});
  batch.expect(sum(x, {0}), {4, 6});
  batch.check(all_backends());

  CHECK_ERROR(batch.graph.variable("y", f32, Shape(65, 1)), "variable", "64 axes, not 65");
  CHECK_ERROR(x.expand_dims(0), "64 axes, not 65");
  CHECK_ERROR(stack({x, x}), "64 axes, not 65");
  CHECK_ERROR(x.flatten()[0].reshape(Shape(1'000'000, 1)), "reshape", "64 axes");
}

BOOST_AUTO_TEST_CASE(nested_control_flow) {
  Graph graph;
  const Tensor x = graph.variable("x", i32, {});
  Program nest = assign(x, x + 1);
  for (int depth = 0; depth < 256; ++depth) {
    nest = depth % 2 == 0 ? repeat(1, nest) : if_else(x < 5, nest);
  }
  CHECK_ERROR(repeat(2, nest), "repeat", "256");
  graph.add_program("main", nest);
  const Scratch scratch;
  graph.save(scratch / "deep.json");
  const Graph loaded = Graph::load(scratch / "deep.json");
  on_each(all_backends(), loaded, [&](Engine& engine) {
    engine.run("main", 7);
    check_tensor(engine, loaded.find("x"), {5});
  });
}

BOOST_AUTO_TEST_CASE(tiles_and_routers) {
  constexpr Index most = 1 << 24;
  BOOST_TEST(Target::uniform(most).tiles() == most);
  BOOST_TEST(Target::preset("wse-2", 19).tiles() == 19 * 757 * 996);
  CHECK_ERROR(Target::uniform(most / 2 + 1, 2), "uniform", text(most));
  CHECK_ERROR(toy_target(R"({"tiles_per_device": 16777217})"), "tiles_per_device", text(most));
  CHECK_ERROR(toy_grid(R"({"width": 32768, "height": 32768})"), "routers", text(most));
}

BOOST_AUTO_TEST_CASE(files) {
  const Scratch scratch;
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  CHECK_ERROR(Graph::load(scratch.file("deep.json", deep)), "deep.json", "64 deep");

  Graph graph;
  const Tensor x = graph.variable("x", f32, {2});
  Engine engine(graph, options_for(Backend::reference));
  const auto vast = scratch / "vast";
  engine.save(x, vast);
  std::filesystem::resize_file(vast, Index{1} << 36);  // a hole, which takes no room
  CHECK_ERROR(Graph::load(vast), "vast", "4 GiB");
  CHECK_ERROR(engine.load(x, vast), "vast", "takes 8 bytes");
}

BOOST_AUTO_TEST_SUITE_END()

// A suite of its own, to be left out under sanitizers: their allocators abort and do not throw.
BOOST_AUTO_TEST_SUITE(exhausted_memory)

BOOST_AUTO_TEST_CASE(more_than_any_memory) {
  Graph graph(Target::uniform(1));
  const Tensor vast = graph.variable("vast", f32, {Index{1} << 58});
  graph.add_program("main", assign(vast, vast + 1));
  CHECK_ERROR(Engine(graph, options_for(Backend::reference)).run(), "vast", "no memory");
  CHECK_ERROR(Engine(graph, options_for(Backend::simulator)).run(), "1.00 EiB", "estimate");
  CHECK_ERROR(Engine(graph).run(), "variables and temporaries", "more devices");
}

BOOST_AUTO_TEST_SUITE_END()
