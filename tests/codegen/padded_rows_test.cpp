// Grids whose rows lie further apart than they are long.
#include <boost/test/unit_test.hpp>

#include <tilewright/opencl.hpp>
#include "tests/support/checks.hpp"
#include "tests/support/model/modelled_gpu.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

Tensor ring(const Tensor& u, Boundary boundary, Index reach) {
  return shift(u, {1, 0}, boundary) + shift(u, {0, reach}, boundary) - shift(u, {0, -1}, boundary);
}

Index pitch_of(const Graph& graph, const std::string& name) {
  const std::vector<detail::Buffer> arrays = hopper_code(graph).arrays;
  return std::ranges::find(arrays, name, &detail::Buffer::name)->row_pitch;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(padded_rows)

BOOST_AUTO_TEST_CASE(stencils_slices_and_sums_end_anywhere_in_a_vector) {
  for_each_seed(10, [](Index seed) {
    RandomInputs random(seed);
    Dice& dice = random.dice;
    const Shape cells{dice.between(5, 9), dice.between(17, 40)};
    const DType dtype = dice.pick({f32, f32, f64, i32, c64});
    const Tensor u = random.input(dtype, cells), v = random.input(dtype, cells);
    const Tensor narrow = random.input(dice.pick({i8, f16, boolean}), cells);
    const Tensor total = random.input(dtype, {}), rows = random.input(dtype, {cells[0]});
    const Tensor columns = random.input(dtype, {cells[1]});
    const Index first = dice.between(0, 3), last = cells[1] - dice.between(1, 3);
    const auto inner = [&](const Tensor& x, Index by) {
      return x.slice(
          {{1 + by, cells[0] - 1 + by}, {first + (by > 0 ? 1 : 0), last + (by > 0 ? 1 : 0)}});
    };
    const Program step{
        assign(v, v + ring(u, dice.boundary(), dice.between(1, 4))),
        assign(inner(u, 0), inner(v, 1) - inner(v, -1) + cast(inner(narrow, 0), dtype))};
    random.graph.add_program("main", {step, assign(total, sum(u)), assign(rows, sum(v, {1})),
                                      assign(columns, sum(v - u, {0}))});
    random.check(run_on_opencl, {.form = DeviceKind::gpu,
                                 .all = {{"pad_rows", 1},
                                         {"steps_per_pass", seed % 2},
                                         {"register_blocks", seed / 2 % 2}}});
  });
}

BOOST_AUTO_TEST_CASE(a_large_stencil_on_odd_rows_loads_vectors) {
  for (const Index steps_per_pass : {0, 2}) {
    Graph graph;
    const Tensor u = graph.variable("u", f32, {3001, 1999});
    graph.variable("mask", u8, {2001});
    graph.add_program("main", repeat(8, assign(u, ring(u, Boundary::constant(0), 1))));
    BOOST_TEST(pitch_of(graph, "u") == 2016);
    BOOST_TEST(pitch_of(graph, "mask") == 0);
    const std::string source =
        hopper_code(graph, {.all = {{"steps_per_pass", steps_per_pass}, {"vector_width", 4}}})
            .source;
    BOOST_TEST(source.find(steps_per_pass > 0 ? "copy_async16" : "float4") != std::string::npos);
  }
}

BOOST_AUTO_TEST_CASE(components_count_as_a_stencil_only_if_they_are_shifted) {
  for (const Index by : {0, 1}) {
    Graph graph;
    const Tensor f = graph.variable("f", f32, {2, 3001, 1999});
    const Tensor east = shift(f[0], {0, -by}, Boundary::periodic());
    const Tensor west = shift(f[1], {0, by}, Boundary::periodic());
    graph.add_program("main", repeat(8, assign(f, stack({east + west, east - west}))));
    BOOST_TEST(pitch_of(graph, "f") == 2016 * by);
  }
}

BOOST_AUTO_TEST_CASE(other_work_keeps_dense_rows) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {3001, 1999});
  graph.add_program("main", assign(x, softmax(x)));
  BOOST_TEST(pitch_of(graph, "x") == 0);
}

// A temporary whose channels have been moved last is dense, so it is copied and not swapped in.
BOOST_AUTO_TEST_CASE(a_dense_array_never_takes_a_padded_one_s_place) {
  RandomInputs random(1);
  const Tensor x = random.input(f32, {1, 8, 4, 4}), w = random.input(f32, {264, 8, 1, 1});
  const Tensor hidden = maximum(conv2d(x, w), 0),
               y = conv2d(hidden, random.input(f32, {8, 264, 3, 3}));
  random.graph.add_program(
      "main", assign({{random.input(f32, y.shape()), y},
                      {random.input(f32, {1, 4, 4, 264}), hidden.permute({0, 2, 3, 1})}}));
  random.check(run_on_opencl,
               {.form = DeviceKind::gpu, .all = {{"pad_rows", 1}, {"channels_last", 1}}});
}

BOOST_AUTO_TEST_CASE(the_host_sees_no_gaps) {
  Graph graph;
  const Tensor u = graph.variable("u", i32, {2, 3, 5});
  graph.add_program("main", assign(u, u + shift(u, {0, 0, 1})));
  Options options = options_for(Backend::opencl);
  options.schedule.all["pad_rows"] = 1;
  Engine engine(graph, options);
  engine.write(u, std::vector<int>(30, 1));
  engine.run();
  BOOST_TEST(engine.read<int>(u[1][2]) == (std::vector{2, 2, 2, 2, 1}));
  BOOST_TEST(engine.read<int>(u.reshape({10, 3})[1]) == (std::vector{2, 1, 2}));
  BOOST_TEST(engine.item<int>(sum(u)) == 54);
  BOOST_TEST(device_arrays(engine, u)[0].strides == (Shape{24, 8, 1}));
}

BOOST_AUTO_TEST_SUITE_END()
