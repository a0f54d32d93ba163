#include <boost/test/unit_test.hpp>

#include <future>

#include "tests/support/checks.hpp"

using namespace tilewright;
using namespace tilewright::testing;

BOOST_AUTO_TEST_SUITE(engine_calls)

BOOST_AUTO_TEST_CASE(a_callback_cannot_call_its_engine) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {2});
  graph.add_program("main", {assign(x, x + 1), to_host("probe", x), assign(x, x + 1)});
  on_each(all_backends(), graph, [&](Engine& engine) {
    engine.connect<float>("probe", [&](std::span<float>) {
      CHECK_ERROR(engine.run(), "run", "callback");
      CHECK_ERROR(engine.write(x, 9), "write", "callback");
      CHECK_ERROR(engine.read<float>(x), "read", "callback");
      CHECK_ERROR(engine.connect<float>("probe", [](std::span<float>) {}), "connect", "callback");
    });
    engine.run();
    check_tensor(engine, x, {2, 2});
  });
}

BOOST_AUTO_TEST_CASE(what_a_callback_leaves_unwritten_is_zero) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {3});
  graph.add_program("main", from_host("feed", x));
  on_each(all_backends(), graph, [&](Engine& engine) {
    int calls = 0;
    const auto feed = [&](auto values) { values[calls++ % 2] = 7; };
    engine.connect<float>("feed", feed);
    engine.run("main", 2);
    check_tensor(engine, x, {0, 7, 0});
    engine.connect<int>("feed", feed);
    engine.run("main", 3);
    check_tensor(engine, x, {7, 0, 0});
  });
}

BOOST_AUTO_TEST_CASE(a_number_fills_a_view_of_any_size) {
  Graph graph;
  const Index size = (Index{1} << 20) + 2;
  const Tensor x = graph.variable("x", i8, {size});
  on_each(all_backends(), graph, [&](Engine& engine) {
    engine.write(x.slice(0, {1}), 3);
    engine.write(x.slice(0, {2, 6, 2}), -1);
    CHECK_ERROR(engine.write(x, 300), "write", "300");
    CHECK_ERROR(engine.write(x[0], {std::uint64_t{1} << 63}), "does not fit i64");
    check_tensor(engine, x.slice(0, {0, 6}), {0, 3, -1, 3, -1, 3});
    BOOST_CHECK_EQUAL(engine.item<int>(x[-1]), 3);
  });
}

BOOST_AUTO_TEST_CASE(a_moved_from_engine_is_an_error) {
  Graph graph;
  graph.add_program("main", {});
  const auto first = std::make_unique<Engine>(graph, Options{.backend = Backend::reference});
  Engine second = std::move(*first);
  second.run();
  CHECK_ERROR(first->run(), "run", "moved");
}

BOOST_AUTO_TEST_CASE(separate_engines_work_from_separate_threads) {
  Graph graph;
  const Tensor x = graph.variable("x", i32, {100});
  graph.add_program("main", assign(x, x.reverse(0) + 1));
  for (const Backend backend : {Backend::reference, Backend::simulator, Backend::opencl}) {
    const auto total_from = [&](int start) {
      Engine engine(graph, {.backend = backend});
      engine.write(x, start);
      for (int run = 0; run < 50; ++run) engine.run();
      return engine.item<int>(sum(x));
    };
    std::vector<std::future<int>> totals;
    for (int start = 0; start < 4; ++start) {
      totals.push_back(std::async(std::launch::async, total_from, start));
    }
    for (int start = 0; start < 4; ++start)
      BOOST_CHECK_EQUAL(totals[start].get(), 100 * (start + 50));
  }
}

BOOST_AUTO_TEST_SUITE_END()
