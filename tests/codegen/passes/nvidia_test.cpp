// Programs whose plainest kernels NVIDIA's compiler gets wrong.
#include <boost/test/unit_test.hpp>
#include <numeric>

#include "codegen/driver.hpp"
#include "codegen/shard_module.hpp"
#include "mapping/devices/places.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::testing;

BOOST_AUTO_TEST_SUITE(nvidia_compiler, *needs_nvidia_gpu())

// The assembler may lose a negation when it fuses two maxima.
BOOST_AUTO_TEST_CASE(extremes_of_negated_integers) {
  Batch batch;
  expect_negated_extremes(batch);
  batch.check({Backend::opencl});
}

// The assembler may give two of these stores one address.
BOOST_AUTO_TEST_CASE(many_stores_at_fixed_distances) {
  Graph graph;
  const Tensor x = graph.variable("x", u8, {781}), flags = graph.variable("flags", u8, {6});
  const Tensor table = graph.variable("table", i32, {538});
  const Tensor six = where(cast(flags, boolean), table.slice(0, {379, 385}), cast(flags, i32));
  const Tensor repeated = six.broadcast_to({28, 6}).flatten().slice(0, {1, 122});
  graph.add_program("main", {assign(flags, 1), assign(table, cast(iota({538}, 0), i32) - 369)});
  graph.add_program("stores", assign(x.slice(0, {420, {}, 3}), cast(repeated, u8)));
  Values expected(781, 0);
  for (Index at = 0; at < 121; ++at) expected[420 + 3 * at] = 10 + (at + 1) % 6;
  Engine engine(graph, {.schedule = {.form = DeviceKind::gpu, .all = {{"vector_width", 16}}}});
  engine.run();
  engine.run("stores");
  check_tensor(engine, x, expected);
}

// The optimiser may take the remainder of this stream's row in 8 bits, where the address wraps.
BOOST_AUTO_TEST_CASE(addresses_from_remainders) {
  Graph graph;
  const Shape shape{6, 3, 8};
  const Tensor a = graph.variable("a", f32, shape), b = graph.variable("b", f32, shape);
  const Tensor c = graph.variable("c", f32, shape);
  const Boundary mirror = Boundary::mirror();
  const Tensor slope = shift(a, {0, 1, 0}, Boundary::clamp()) - shift(a, {4, 0, 0}, mirror);
  const Tensor next_a = (shift(slope, {0, 1, 0}, mirror) - slope) * 0.1 - b * 0.5;
  const Tensor next_c =
      (shift(c, {0, 0, 3}, mirror) - shift(c, {-2, 0, 0}, mirror)) * 0.6 - a * 0.6;
  graph.add_program("main",
                    repeat(4, {assign({{a, next_a}, {b, a}}), assign({{c, next_c}, {a, c}})}));
  const Schedule schedule{.form = DeviceKind::cpu,
                          .all = {{"vector_width", 1},
                                  {"steps_per_pass", 1},
                                  {"patch_columns", 6},
                                  {"planes_per_group", 1}}};
  Engine reference(graph, {.backend = Backend::reference}), engine(graph, {.schedule = schedule});
  for (Engine* each : {&reference, &engine}) {
    Dice dice(1);
    for (const Tensor& field : {a, b, c}) write(*each, field, dice.smooth_data(f32, field.size()));
    each->run();
  }
  for (const Tensor& field : {a, b, c}) check_tensor(engine, field, read(reference, field));
}

BOOST_AUTO_TEST_CASE(groups_of_more_than_256) {
  Graph graph;
  const Tensor x = graph.variable("x", i32, {4096});
  graph.add_program("main", assign(x, x + 3));
  Engine engine(graph, {.schedule = {.kernels = {{"x", {{"group_size", 1024}}}}}});
  engine.run();
  check_tensor(engine, x, Values(4096, 3));
}

// The optimiser may unroll this loop and look for its short last vector in the wrong pass.
BOOST_AUTO_TEST_CASE(the_last_vector_of_a_loop) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {3, 65});
  graph.add_program("main", assign(x[0], x[1]));
  std::vector<float> values(x.size());
  std::iota(values.begin(), values.end(), 0);
  Engine engine(graph, {.schedule = {.form = DeviceKind::cpu, .all = {{"vector_width", 2}}}});
  engine.write(x, values);
  engine.run();
  std::copy_n(values.begin() + 65, 65, values.begin());
  BOOST_TEST(engine.read<float>(x) == values);
}

// The optimiser may fold a vector's remainder to zero where all but its last lane are zero.
BOOST_AUTO_TEST_CASE(the_remainder_of_a_nearly_constant_vector) {
  Graph graph;
  const Tensor last = graph.variable("last", i32, {1}), rests = graph.variable("rests", i64, {4});
  graph.add_program("main", assign(rests, cast(concat({full(i32, {3}, 0), last}, 0) % 5, i64)));
  Engine engine(graph, {.schedule = {.form = DeviceKind::cpu}});
  engine.write(last, 13);
  engine.run();
  check_tensor(engine, rests, {0, 0, 0, 3});
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_source)

// The GPU form keeps the optimiser, and has such remainders too.
BOOST_AUTO_TEST_CASE(remainders_are_too_wide_to_be_narrowed) {
  using namespace detail;
  Graph graph;
  const Tensor row = graph.variable("row", f32, {3}), x = graph.variable("x", f32, {20});
  graph.add_program("main", assign(x, row.broadcast_to({7, 3}).flatten().slice(0, {1, 21})));
  const Plan plan = partition(lower(dataflow_of(graph)), Places{});
  const std::string source = generate(module_of(plan), {.driver = Driver::nvidia}, {}, true).source;
  BOOST_TEST(source.find("+ 65538u) % 3u") != std::string::npos);
}

BOOST_AUTO_TEST_SUITE_END()
