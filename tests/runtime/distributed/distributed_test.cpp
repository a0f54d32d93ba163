// One graph on several places: the ranks that mpirun started, or else three devices of this
// process.
#include <boost/test/unit_test.hpp>

#include "runtime/opencl/opencl.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

Options distributed() {
  Options options = options_for(Backend::opencl);
  if (options.devices.empty() && !is_under_mpirun()) options.devices = {0, 0, 0};
  return options;
}

Index places() {
  const Options options = distributed();
  return options.ranks.size() * std::max<Index>(std::ssize(options.devices), 1);
}

// 2 x 3 for six places, 2 x 2 for four.
Shape plane() { return places() % 2 == 0 ? Shape{2, places() / 2} : Shape{1, places()}; }

// Variables with random values, on a target with one tile for each place.
class Scene {
 public:
  Tensor variable(DType dtype, const Shape& shape, const std::optional<Layout>& layout = {}) {
    const Tensor tensor = graph.variable("v" + text(values_.size()), dtype, shape);
    if (layout) graph.map(tensor, *layout);
    values_.emplace_back(tensor, dice_.small_integers(dtype, tensor.size()));
    return tensor;
  }

  // Every variable must end with the reference's bits.
  void check(const Program& main,
             const std::vector<Options>& each = {distributed(), {.backend = Backend::simulator}}) {
    graph.add_program("main", main);
    Engine reference = run({.backend = Backend::reference});
    for (const Options& options : each) {
      Engine engine = run(options);
      for (const auto& [tensor, initial] : values_) {
        BOOST_TEST_CONTEXT(text(tensor)) { check_tensor(engine, tensor, read(reference, tensor)); }
      }
    }
  }

  Graph graph{Target::uniform(places())};

 private:
  Engine run(const Options& options) {
    Engine engine(graph, options);
    for (const auto& [tensor, initial] : values_) write(engine, tensor, initial);
    engine.run();
    return engine;
  }

  Dice dice_{7};
  std::vector<std::pair<Tensor, Values>> values_;
};

Tensor star(const Tensor& u, Index radius, Boundary boundary = Boundary::constant(0)) {
  Tensor total = u;
  for (int axis = 0; axis < u.ndim(); ++axis) {
    for (Index distance = -radius; distance <= radius; ++distance) {
      std::vector<Index> offsets(u.ndim());
      offsets[axis] = distance;
      if (distance != 0) total = total + shift(u, offsets, boundary) * (distance + 2 * axis);
    }
  }
  return total;
}

// A pass that overlaps its exchange takes more launches.
void check_overlap(const Graph& graph, Options deep) {
  const auto launches = [&](bool overlap) {
    deep.overlap = overlap;
    Engine engine(graph, deep);
    engine.run();
    Index calls = 0;
    for (const RunProfile::Entry& entry : engine.profile().entries) {
      if (entry.name.find("box") == std::string::npos) calls += entry.calls;
    }
    return calls;
  };
  const bool can_overlap = places() > 1 && detail::open_device(0).traits.compute_units > 1;
  BOOST_TEST((launches(true) > launches(false)) == can_overlap);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(distributed_engines)

BOOST_AUTO_TEST_CASE(halos_wider_than_a_block_and_an_interior_of_one_cell) {
  Scene scene;
  const Tensor wide = scene.variable(i32, {10, 10}, Layout::blocks(plane()));
  const Tensor small = scene.variable(i32, {3, 3}, Layout::blocks(plane()));
  const auto middle = [](const Tensor& u) { return u.slice({{1, -1}, {1, -1}}); };
  scene.check(
      repeat(2, {assign(wide, star(wide, 4)), assign(middle(small), middle(star(small, 1)))}));
}

BOOST_AUTO_TEST_CASE(uneven_shards_idle_ranks_and_sources_on_their_edges) {
  Scene scene;
  const Tensor line = scene.variable(f32, {501});
  const Tensor cell = scene.variable(f32, {1}, Layout::blocks({places()}));
  const Tensor pair = scene.variable(f32, {2}, Layout::blocks({places()}));
  const Index edge = 501 / places() % 501;
  scene.check(
      repeat(3, {assign(line, star(line, 1) * 0.3), assign(line[edge], line[edge] + cell[0]),
                 assign(line[edge - 1], line[edge - 1] - pair[0]),
                 assign(pair, star(pair, 1) + cell), assign(cell, max(pair))}));
}

BOOST_AUTO_TEST_CASE(periodic_axes_and_the_corners_of_one_cell_blocks) {
  Scene scene;
  const Boundary wrap = Boundary::periodic();
  const Tensor slabs = scene.variable(i32, {12, 20}, Layout::blocks({places(), 1}));
  const Tensor cells = scene.variable(i32, plane(), Layout::blocks(plane()));
  const Tensor corners = shift(cells, {1, 1}, wrap) + shift(cells, {-1, 1}) * 3 +
                         shift(cells, {1, -1}) * 5 + shift(cells, {-1, -1}, wrap) * 7;
  scene.check(repeat(2, {assign(slabs, star(slabs, 1, wrap)), assign(cells, corners)}));
}

BOOST_AUTO_TEST_CASE(large_stencils_with_and_without_overlap) {
  Scene scene;
  const Tensor u = scene.variable(f32, {36, 42, 40}, Layout::blocks({plane()[0], 1, plane()[1]}));
  const Tensor v = scene.variable(f64, {36, 42, 40});
  Options blocking = distributed();
  blocking.overlap = false;
  scene.check(repeat(3, {assign(u, star(u, 1) * 0.11), assign(v, v + shift(u, {1, 0, -1}))}),
              {distributed(), blocking});
}

BOOST_AUTO_TEST_CASE(a_probe_that_reads_a_deep_halo_records_every_step) {
  Scene scene;
  const Index rows = 8 * places();
  const Tensor u = scene.variable(i32, {rows, 16}, Layout::blocks({places(), 1}));
  const Tensor record = scene.variable(i32, {6}, Layout::blocks({1}));
  const Tensor step = scene.graph.variable("step", i32, {});
  Options deep = distributed();
  deep.schedule.all["steps_per_pass"] = 3;
  scene.check(repeat(6, {assign(u, shift(u, {1, 0}) - shift(u, {-1, 1})),
                         assign(record, scatter(record, step, u[std::min<Index>(9, rows - 1)][5])),
                         assign(step, step + 1)}),
              {deep});
}

BOOST_AUTO_TEST_CASE(a_deep_pass_begins_while_its_halos_travel) {
  Scene scene;
  const Shape cells{16 * plane()[0], 16 * plane()[1], 8};
  const Layout layout = Layout::blocks({plane()[0], plane()[1], 1});
  const Tensor u = scene.variable(i32, cells, layout), rate = scene.variable(i32, cells, layout);
  Options deep = distributed();
  deep.schedule.all["steps_per_pass"] = 2;
  deep.profile = true;
  scene.check(repeat(7, assign(u, shift(u, {1, -1, 0}) * rate - shift(u, {-2, 1, 1}))), {deep});

  check_overlap(scene.graph, deep);
}

BOOST_AUTO_TEST_CASE(so_does_one_with_sources_and_receivers) {
  Scene scene;
  const Shape cells{24 * plane()[0], 24 * plane()[1], 16};
  const Layout layout = Layout::blocks({plane()[0], plane()[1], 1});
  const Tensor u = scene.variable(i32, cells, layout), step = scene.graph.variable("step", i32, {});
  const Tensor wavelet = constant({7}, {3, -1, 4, 1, -5, 9, 2});
  Dice dice(3);
  const auto anywhere = [&](Index count) {
    Tensors points;
    for (const Index extent : cells) {
      Shape places(count);
      for (Index& place : places) place = dice.below(extent);
      points.push_back(constant(Shape{count}, places));
    }
    return points;
  };
  const Tensor traces = scene.variable(i32, {7, 4}, Layout::blocks({1, 1}));
  const Tensor receivers = constant({4}, {3, 21, 23, 10});
  Options deep = distributed();
  deep.schedule.all["steps_per_pass"] = 2;
  deep.profile = true;
  scene.check(repeat(7, {assign(u, shift(u, {1, -1, 0}) - shift(u, {-2, 1, 1})),
                         assign(u, scatter_add(u, anywhere(200), take(wavelet, step))),
                         assign(traces, scatter(traces, step,
                                                take(u.slice(1, {0, 8})[20],
                                                     {receivers % 8, receivers % 16}))),
                         assign(step, step + 1)}),
              {deep});
  check_overlap(scene.graph, deep);
}

BOOST_AUTO_TEST_CASE(receivers_at_variable_positions_wait_for_many_steps) {
  for (const bool feeds_back : {false, true}) {
    constexpr Index steps = 101;
    Scene scene;
    const Shape cells{40 * places(), 24, 16};
    const Tensor u = scene.variable(i32, cells, Layout::blocks({places(), 1, 1}));
    const Tensor step = scene.graph.variable("step", i32, {});
    const Tensor seeds = scene.variable(i32, {30}), traces = scene.variable(i32, {steps, 30});
    const Tensor loudest = scene.variable(i32, {});
    const Tensor heard = take(u, {seeds * 31 % cells[0], seeds % cells[1], seeds * 7 % cells[2]});
    Options deep = distributed();
    deep.schedule.all["steps_per_pass"] = 2;
    scene.check(
        repeat(steps, {assign(u, shift(u, {1, -1, 0}) - shift(u, {-2, 1, 1}) +
                                     (feeds_back ? loudest : step)),
                       assign(traces, scatter(traces, step, heard + step)),
                       assign(loudest, maximum(loudest, max(heard))), assign(step, step + 1)}),
        {distributed(), deep});

    deep.profile = true;
    Engine engine(scene.graph, deep);
    engine.run();
    const bool is_thin =
        engine.profile().text().find("exchanges at every step") != std::string::npos;
    BOOST_TEST((places() == 1 || is_thin == feeds_back), engine.profile().text());
  }
}

BOOST_AUTO_TEST_CASE(a_leapfrog_step_with_thin_halos_writes_one_field) {
  Scene scene;
  const Shape cells{20 * places(), 24, 16};
  const Layout slabs = Layout::blocks({places(), 1, 1});
  const Tensor u = scene.variable(i32, cells, slabs), old = scene.variable(i32, cells, slabs);
  Options thin = distributed();
  thin.schedule.all["steps_per_pass"] = 0;
  thin.overlap = false;
  thin.profile = true;
  scene.check(repeat(5, assign({{u, shift(u, {2, 0, 0}) + shift(u, {-1, 1, 0}) - old}, {old, u}})),
              {thin});

  Engine engine(scene.graph, thin);
  engine.run();
  // The older field is read as the array that is written.
  for (const RunProfile::Entry& entry : engine.profile().entries)
    BOOST_TEST(entry.name.find(',') == std::string::npos, entry.name);
}

BOOST_AUTO_TEST_CASE(an_inner_loop_sees_each_change_of_its_coefficient) {
  Scene scene;
  const Shape cells{6 * plane()[0], 5 * plane()[1]};
  const Layout layout = Layout::blocks(plane());
  const Tensor u = scene.variable(i32, cells, layout), rate = scene.variable(i32, cells, layout);
  const Tensor total = scene.variable(i32, cells, layout),
               next = scene.variable(i32, cells, layout);
  const Tensor around = star(rate, 1, Boundary::periodic()) + take(rate[0], u % cells[1]);
  scene.check(
      repeat(3, {repeat(4, assign(u, star(u, 1) - around)), assign({{rate, next}, {next, rate}}),
                 repeat(5, assign(total, total + around)), assign(rate, rate + u)}));
}

BOOST_AUTO_TEST_CASE(large_and_small_exchanges_take_turns) {
  Scene scene;
  const Tensor u = scene.variable(f64, {places(), 600'000}, Layout::blocks({places(), 1}));
  const auto turned = [](const Tensor& x) { return shift(x, {1, 0}, Boundary::periodic()); };
  const Tensor edge = u.slice(1, {0, 5});
  scene.check(repeat(2, {assign(u, turned(u) + u), assign(edge, turned(edge) - edge)}));
}

BOOST_AUTO_TEST_CASE(remaps_contractions_and_indexing) {
  Scene scene;
  const Tensor a = scene.variable(f32, {6, 600}, Layout::blocks({1, places()}));
  const Tensor b = scene.variable(f32, {600, 6}, Layout::blocks({places(), 1}));
  const Tensor c = scene.variable(f32, {6, 6}, Layout::block_cyclic({2, 3}, plane()));
  const Tensor z = scene.variable(c64, {9, 9}, Layout::blocks(plane()));
  const Tensor rows = iota({40}, 0) * 47 % 600;
  scene.check({assign(c, matmul(a, b) + c.transpose()), assign(z, z.transpose()),
               assign(b, scatter_add(b, rows / 2, take(a, rows, 1).transpose()))});
}

BOOST_AUTO_TEST_CASE(loops_that_exchange_nothing) {
  Scene scene;
  const Tensor rows = scene.variable(i32, {2 * places(), 9}, Layout::blocks({places(), 1}));
  // Too large for a loop kernel on the first place, while the others have only their rows.
  const Tensor large = scene.variable(i32, {20'000}, Layout::blocks({1}));
  const Tensor step = scene.graph.variable("step", i32, {});
  const Program turn = assign(rows, shift(rows, {0, 1}, Boundary::periodic()) * 3 + step);
  const Program count = assign(step, step + 1);
  Options short_launches = distributed();
  short_launches.overlap = false;
  short_launches.schedule.all["passes_per_launch"] = 7;
  scene.check({repeat(37, {turn, count}), assign(rows, rows + max(rows)),
               repeat(23, {turn, assign(large, large * 5 - step), count})},
              {distributed(), short_launches});
}

BOOST_AUTO_TEST_CASE(a_tiny_loop_that_exchanges_nothing_is_one_launch_on_each_device) {
  Graph graph(Target::uniform(places()));
  const Tensor u = graph.variable("u", i32, {8 * places()});
  graph.map(u, Layout::blocks({places()}));
  graph.add_program("main", repeat(100, assign(u, u + 2)));
  Options options = distributed();
  options.profile = true;
  Engine engine(graph, options);
  engine.run();
  Index launches = 0;
  for (const RunProfile::Entry& entry : engine.profile().entries) launches += entry.calls;
  BOOST_TEST(launches == places() / options.ranks.size());
  check_tensor(engine, u, Values(u.size(), 200));
}

BOOST_AUTO_TEST_CASE(a_loop_on_a_global_condition) {
  Scene scene;
  const Tensor u = scene.variable(i32, {100}), passes = scene.variable(i32, {});
  scene.check(while_loop(sum(u) < 1000, {assign(u, abs(shift(u, {1}, Boundary::periodic())) + 1),
                                         assign(passes, passes + 1)}));
}

BOOST_AUTO_TEST_CASE(a_bad_index_on_one_place_fails_everywhere_and_leaves_the_engine_usable) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, {60}), where = graph.variable("where", i32, {60});
  graph.add_program("main", assign(u, take(u, where) + 1));
  Engine engine(graph, distributed());
  engine.write(where[59], 60);
  CHECK_ERROR(engine.run(), "index");
  engine.write(where[59], 0);
  engine.write(u, 2.0);
  engine.run();
  check_tensor(engine, u, Values(60, 3));
}

BOOST_AUTO_TEST_CASE(a_bad_index_ends_a_loop) {
  Graph graph;
  const Tensor x = graph.variable("x", i32, {40}), at = graph.variable("at", i32, {});
  graph.add_program("main", while_loop(take(x, at) < 1, assign(at, at + 7)));
  CHECK_ERROR(Engine(graph, distributed()).run(), "out of range");
}

BOOST_AUTO_TEST_CASE(ranks_write_and_read_their_own_boxes_and_one_gathers) {
  Graph graph(Target::uniform(places()));
  const Tensor u = graph.variable("u", f32, {7, 12});
  graph.map(u, Layout::block_cyclic({2, 2}, plane()));
  const Ranks ranks = distributed().ranks;
  Engine engine(graph, distributed());
  for (const std::vector<Range>& box : engine.local_boxes(u)) {
    std::vector<int> values;
    for (const Shape& at : indices_of(u.slice(box).shape())) {
      values.push_back(static_cast<int>((*box[0].begin + at[0]) * 12 + *box[1].begin + at[1]));
    }
    engine.write_local(u.slice(box), values);
    check_values(values_of(engine.read_local<double>(u.slice(box))), values_of(values));
  }
  std::vector<float> expected(84);
  std::iota(expected.begin(), expected.end(), 0.0F);
  check_tensor(engine, u, values_of(expected));

  const int root = ranks.size() - 1;
  if (ranks.rank() != root) expected.clear();
  BOOST_TEST(engine.gather<float>(u, root) == expected);
  BOOST_TEST(engine.gather<float>(abs(u), root) == expected);
  CHECK_ERROR(engine.gather<float>(u, root + 1), "gather", "no rank");
  CHECK_ERROR(engine.local_boxes(u[0]), "local_boxes", "whole variable");
  CHECK_ERROR(engine.read_local<float>(u + 1), "read_local", "slice");
  if (ranks.size() > 1) CHECK_ERROR(engine.read_local<float>(u), "does not hold", "'u'");
}

BOOST_AUTO_TEST_CASE(files_go_by_pieces) {
  Graph graph;
  const Tensor u = graph.variable("u", i32, {3, 1100, 1000});
  std::vector<int> values(u.size());
  std::iota(values.begin(), values.end(), 0);
  const Scratch scratch;
  Engine alone(graph, {.backend = Backend::reference});
  alone.write(u, values);
  alone.save(u, scratch / "in.npy");

  Engine engine(graph, distributed());
  engine.load(u, scratch / "in.npy");
  BOOST_CHECK(engine.read<int>(u) == values);
  engine.save(u, scratch / "out.npy");
  if (distributed().ranks.rank() == 0) {
    BOOST_CHECK(contents(scratch / "out.npy") == contents(scratch / "in.npy"));
  }

  // The same bytes in Fortran's order are the transpose.
  std::string file = contents(scratch / "in.npy");
  const std::string order = "False, 'shape': (3, 1100, 1000)";
  file.replace(file.find(order), order.size(), "True , 'shape': (1000, 1100, 3)");
  Graph other;
  const Tensor t = other.variable("t", i64, {1000, 1100, 3});
  Engine second(other, distributed());
  second.load(t, scratch.file("fortran.npy", file));
  BOOST_TEST(second.item<Index>(t[999][5][2]) == (2 * 1100 + 5) * 1000 + 999);
  BOOST_TEST(second.item<Index>(t[7][1099][0]) == 1099 * 1000 + 7);
  CHECK_ERROR(second.load(t, scratch / "in.npy"), "has shape");
}

BOOST_AUTO_TEST_CASE(weights_size_the_shards) {
  Options options = distributed();
  const int rank = options.ranks.rank(), size = options.ranks.size();
  options.devices = {0, 0};
  options.weights = {rank == 0 ? 5.0 : 1.0, 1.0};
  const Index units = 2 * size + 4;
  Graph graph(Target::uniform(units));
  const Tensor unmapped = graph.variable("unmapped", f32, {10 * units});
  const Tensor mapped = graph.variable("mapped", f32, {10 * units});
  graph.map(mapped, Layout::blocks({units}));
  const Engine engine(graph, options);
  for (const Tensor& u : {unmapped, mapped}) {
    const auto boxes = engine.local_boxes(u);
    BOOST_REQUIRE(boxes.size() == 1);
    BOOST_TEST(*boxes[0][0].end == 60 + 20 * rank);
  }
  Scene scene;
  const Tensor u = scene.variable(i32, {50, 7});
  scene.check(repeat(2, assign(u, star(u, 1) + max(u))), {options});

  options.weights = {1};
  CHECK_ERROR(Engine(graph, options), "1 weights for 2 devices");
  options.weights = {1, 0};
  CHECK_ERROR(Engine(graph, options), "weight of 0");
}

BOOST_AUTO_TEST_SUITE_END()
