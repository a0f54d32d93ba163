// Assignments, control flow and streams.
#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"

using namespace tilewright;
using namespace tilewright::testing;

BOOST_AUTO_TEST_SUITE(program_semantics)

BOOST_AUTO_TEST_CASE(formulas_see_variables_as_their_assignment_starts) {
  Graph graph;
  const Tensor a = graph.variable("a", i32, {2}), b = graph.variable("b", i32, {2});
  const Tensor total = sum(a) + b;
  graph.add_program("in order", {assign(a, total), assign(b, total)});
  graph.add_program("at once", assign({{a, total}, {b, a}}));
  graph.add_program("swaps", repeat(3, assign({{a, b}, {b, a}})));
  graph.add_program("copy", {assign(b, a), assign(a[0], 7)});
  graph.add_program("joined", assign(concat({b, a}), concat({a, b}).reverse(0) + 10));
  // The second position must not see the first update, whatever it took to compute the values.
  graph.add_program(
      "scatters", assign(a, scatter_add(a, a.reverse(0) % 2, scatter(b, iota({1}, 0), b[1] + 1))));
  const std::map<std::string, std::pair<Values, Values>> results = {
      {"scatters", {{6, 6}, {3, 4}}}, {"in order", {{6, 7}, {16, 17}}},
      {"at once", {{6, 7}, {1, 2}}},  {"swaps", {{3, 4}, {1, 2}}},
      {"copy", {{7, 2}, {1, 2}}},     {"joined", {{12, 11}, {14, 13}}}};
  on_each(all_backends(), graph, [&](Engine& engine) {
    for (const auto& [name, expected] : results) {
      write(engine, a, {1, 2});
      write(engine, b, {3, 4});
      engine.run(name);
      BOOST_TEST_INFO_SCOPE(name);
      check_tensor(engine, a, expected.first);
      check_tensor(engine, b, expected.second);
    }
  });
}

BOOST_AUTO_TEST_CASE(control_flow) {
  Graph graph;
  const Tensor n = graph.variable("n", i64, {}), steps = graph.variable("steps", i32, {1});
  const Program count = assign(steps, steps + 1);
  graph.add_program(
      "collatz",
      while_loop(n > 1, {if_else(n % 2, assign(n, 3 * n + 1), assign(n, n / 2)), count}));
  graph.add_program("nested", repeat(3, {repeat(0, count), repeat(5, count), count, Program()}));
  on_each(all_backends(), graph, [&](Engine& engine) {
    engine.run("collatz");
    check_tensor(engine, steps, {0});
    engine.write(n, 27);
    engine.run("collatz");
    check_tensor(engine, steps, {111});
    engine.run("nested", 0);
    engine.run("nested", 2);
    check_tensor(engine, steps, {111 + 36});
  });
}

BOOST_AUTO_TEST_CASE(a_bad_index_ends_a_loop_and_reaches_no_callback) {
  Graph graph;
  const Tensor x = graph.variable("x", i32, {4}), at = graph.variable("at", i32, {});
  const Tensor wide = graph.variable("wide", i32, {1 << 16});
  const Program next = assign(at, at + 1);
  graph.add_program("tiny", while_loop(take(x, at) < 1, next));
  graph.add_program("wide", while_loop(take(x, at) < 1, {next, assign(wide, wide + at)}));
  graph.add_program("streams", repeat(9, {to_host("found", take(x, at)), next}));
  on_each(all_backends(), graph, [&](Engine& engine) {
    int calls = 0;
    engine.connect<int>("found", [&](std::span<int>) { ++calls; });
    for (const char* program : {"tiny", "wide", "streams"}) {
      engine.write(at, 0);
      CHECK_ERROR(engine.run(program), "out of range");
    }
    BOOST_TEST(calls == 4);
  });
}

BOOST_AUTO_TEST_CASE(a_condition_is_one_element_of_any_dtype) {
  Graph graph;
  const Tensor taken = graph.variable("taken", boolean, {});
  for (const DType dtype : all_dtypes) {
    const Tensor condition = graph.variable(text(dtype), dtype, {1, 1});
    graph.add_program(text(dtype), if_else(condition, assign(taken, true), assign(taken, false)));
  }
  on_each(host_backends(), graph, [&](Engine& engine) {
    const auto is_true = [&](DType dtype, const Value& value) {
      write(engine, graph.find(text(dtype)), {value});
      engine.run(text(dtype));
      return engine.item<bool>(taken);
    };
    for (const DType dtype : all_dtypes) BOOST_CHECK(is_true(dtype, 1) && !is_true(dtype, -0.0));
    BOOST_CHECK(is_true(f32, not_a_number));
    BOOST_CHECK(is_true(i64, 1L << 32));
    BOOST_CHECK(is_true(c64, std::complex(0.0, 1.0)));
  });
}

BOOST_AUTO_TEST_CASE(streams_are_called_in_program_order_and_never_ahead) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {2});
  graph.add_program("main", repeat(3, {from_host("in", x.reverse(0)), to_host("out", x * 2)}));
  on_each(all_backends(), graph, [&](Engine& engine) {
    Values last = {1, 10}, seen;
    std::string order;
    connect(engine, "in", f32, [&](Values& values) {
      order += "i";
      values = last;
    });
    connect(engine, "out", f32, [&](Values& values) {
      order += "o";
      last = values;
      seen.insert(seen.end(), values.begin(), values.end());
    });
    engine.run();
    BOOST_CHECK_EQUAL(order, "ioioio");
    check_values(seen, {20, 2, 4, 40, 80, 8});
  });
}

BOOST_AUTO_TEST_CASE(stream_faults) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {});
  graph.add_program("main", {assign(x, x + 1), if_else(x > 1, to_host("probe", x))});
  graph.add_program("quiet", assign(x, x + 1));
  on_each(all_backends(), graph, [&](Engine& engine) {
    CHECK_ERROR(engine.run(), "probe");
    check_tensor(engine, x, {0});
    engine.run("quiet");
    CHECK_ERROR(engine.connect<float>("prob", [](std::span<float>) {}), "connect", "prob");
    CHECK_ERROR(engine.connect<int>("probe", [](std::span<int>) {}), "connect", "f32");

    engine.connect<float>("probe", [](std::span<float>) { throw std::domain_error("the user's"); });
    BOOST_CHECK_THROW(engine.run(), std::domain_error);
    float seen = 0;
    engine.connect<float>("probe", [&](std::span<float> values) { seen = values[0]; });
    engine.write(x, 5);
    engine.run();
    BOOST_CHECK_EQUAL(seen, 6);
  });
}

BOOST_AUTO_TEST_CASE(host_values_convert_as_in_assign) {
  Graph graph;
  const Tensor half = graph.variable("half", f16, {2, 2}),
               flags = graph.variable("flags", boolean, {2});
  on_each(all_backends(), graph, [&](Engine& engine) {
    check_tensor(engine, half, {0, 0, 0, 0});
    engine.write(half, 0.1);
    engine.write(half.index(1, 0), std::vector<short>{2049, -3});
    std::array<float, 4> floats = {};
    engine.read(half, std::span(floats));
    check_values(values_of(floats), {2048, 0.0999755859375, -3, 0.0999755859375});
    engine.write(flags, {true, false});
    check_values(values_of(engine.read<double>(flags)), {1, 0});
    BOOST_CHECK_EQUAL(engine.item<double>(sum(half.index(1, 0))), 2045);

    CHECK_ERROR(engine.read<int>(half), "read", "f16");
    CHECK_ERROR(engine.write(flags, {1, 0}), "write", "bool");
    CHECK_ERROR(engine.write(flags, {false, true, true}), "write", "3", "2");
    CHECK_ERROR(engine.write(half + 1, 0), "write");
    CHECK_ERROR(engine.write(flags[0].broadcast_to({2}), {false, false}), "write");
    CHECK_ERROR(engine.read(half[0], std::span(floats)), "read", "4", "2");
    CHECK_ERROR(engine.item<float>(half), "item");
    CHECK_ERROR(engine.read<float>(Graph().variable("other", f32, {})), "read", "graph");
    CHECK_ERROR(engine.run("absent"), "run", "absent");
    check_tensor(engine, flags, {1, 0});
  });
}

BOOST_AUTO_TEST_CASE(an_engine_keeps_the_graph_as_it_stood) {
  for (const Backend backend : host_backends()) {
    auto graph = std::make_unique<Graph>();
    const Tensor x = graph->variable("x", i32, {3});
    graph->add_program("main", assign(x, x + 1));
    Engine first(*graph, options_for(backend)), second(*graph, options_for(backend));
    const Tensor late = graph->variable("late", i32, {});
    graph->add_program("late", assign(x, 9));
    graph.reset();

    Engine moved = std::move(first);
    moved.run("main", 2);
    check_tensor(moved, x, {2, 2, 2});
    check_tensor(second, x, {0, 0, 0});
    CHECK_ERROR(moved.run("late"), "late");
    CHECK_ERROR(moved.read<int>(late), "late");
    CHECK_ERROR(moved.run("main", -1), "run", "-1");
  }
}

BOOST_AUTO_TEST_CASE(names_stay_text) {
  const std::string name = "*/ kernel \"\\\n#error é %s {}";
  Graph graph;
  const Tensor x = graph.variable(name, f32, {2}), y = graph.variable("float", f32, {2});
  graph.add_program(name, {assign(x, y + 1), to_host(name, x)});
  on_each(all_backends(), graph, [&](Engine& engine) {
    Values seen;
    connect(engine, name, f32, [&](Values& values) { seen = values; });
    engine.run(name);
    check_values(seen, {1, 1});
  });
}

BOOST_AUTO_TEST_CASE(estimate_counts_one_pass_and_the_dearer_side) {
  Graph graph(Target::preset("ipu-mk2"));
  const Tensor x = graph.variable("x", f32, {1 << 20}), go = graph.variable("go", boolean, {});
  const Program cheap = assign(x[0], 1), dear = assign(x, exp(x));
  graph.add_program("dear", dear);
  graph.add_program("loop", while_loop(go, dear));
  graph.add_program("first", if_else(go, dear, cheap));
  graph.add_program("second", if_else(go, cheap, dear));
  const Index once = estimate(graph, "dear").compute_cycles;
  for (const char* program : {"loop", "first", "second"}) {
    const Index cycles = estimate(graph, program).compute_cycles;
    BOOST_CHECK_MESSAGE(once <= cycles && cycles < 2 * once,
                        program << ": " << cycles << " against " << once);
  }
}

BOOST_AUTO_TEST_CASE(tile_memory_limits_the_simulator_alone) {
  Graph graph(Target::preset("ipu-mk2"));
  const Tensor x = graph.variable("crowded", f32, {1 << 18});
  graph.map(x, 17);
  graph.add_program("main", assign(x, x + 1));
  BOOST_CHECK(!estimate(graph).fits);
  CHECK_ERROR(Engine(graph, options_for(Backend::simulator)).run(), "tile 17", "crowded");
  on_each({Backend::reference, Backend::opencl}, graph, [&](Engine& engine) {
    engine.run();
    check_tensor(engine, x[-1], {1});
  });
}

BOOST_AUTO_TEST_SUITE_END()
