// Which loops are blocked in time, that they keep their bits, and what the profile says of the
// rest.
#include <boost/test/unit_test.hpp>

#include <algorithm>

#include "tests/support/checks.hpp"
#include "tests/support/model/modelled_gpu.hpp"
#include "tests/support/trial.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

Tensor smoothed(const std::function<Tensor(const Shape&)>& at, int axes, int first = 0) {
  Tensor total = at(Shape(axes));
  for (int axis = first; axis < axes; ++axis) {
    for (const Index by : {1, -1}) {
      Shape offset(axes);
      offset[axis] = by;
      total = total + at(offset);
    }
  }
  return total * 0.125;
}

Tensor smoothed(const Tensor& u, Boundary boundary = Boundary::constant(0), int first = 0) {
  return smoothed([&](const Shape& offset) { return shift(u, offset, boundary); }, u.ndim(), first);
}

Tensor interior(const Tensor& u, const Shape& offset) {
  std::vector<Range> ranges;
  for (int axis = 0; axis < u.ndim(); ++axis)
    ranges.push_back({1 + offset[axis], u.shape()[axis] - 1 + offset[axis]});
  return u.slice(ranges);
}

Tensor smoothed_interior(const Tensor& u) {
  return smoothed([&](const Shape& offset) { return interior(u, offset); }, u.ndim());
}

std::string source_of(const Shape& cells, const std::function<Program(const Tensor&)>& step) {
  Graph graph;
  graph.add_program("main", repeat(12, step(graph.variable("u", f32, cells))));
  return opencl_source(graph);
}

bool is_blocked(const std::string& source) {
  return source.find("steps at a time") != std::string::npos;
}

Index steps_of(const Trial& loop) {
  const std::string& text = loop.description();
  return std::stoi(text.substr(text.find_first_of("0123456789", text.rfind("repeat"))));
}

struct SmallLoop {
  Tensor field(const Shape& shape) {
    return trial.variable(f32, shape, dice.smooth_data(f32, size_of(shape)));
  }
  Tensor numbers(const Shape& shape, Index first, Index last) {
    Values values;
    while (std::ssize(values) < size_of(shape)) values.emplace_back(dice.between(first, last));
    return trial.variable(i32, shape, values);
  }

  // Seven steps are two passes and one step more.
  void check(const Program& step, Index steps_per_pass = 3, Index sharing = 0) {
    trial.finish(repeat(7, step), 1);
    for (const DeviceKind form : {DeviceKind::cpu, DeviceKind::gpu}) {
      Options options = options_for(Backend::opencl);
      options.schedule = {.form = form,
                          .all = {{"steps_per_pass", steps_per_pass},
                                  {"sharing", sharing},
                                  {"passes_per_launch", 1},
                                  {"patch_rows", 3},
                                  {"planes_per_group", 4}}};
      const std::string tasks = printed_after("fuse", trial.graph(), options.schedule);
      BOOST_TEST(tasks.find("kernel on") != std::string::npos);
      BOOST_TEST(is_blocked(opencl_source(trial.graph(), options.schedule)) ==
                 (steps_per_pass > 1));
      BOOST_TEST(trial.disagreement(trial.graph(), options) == "");
    }
  }

  Dice dice{1};
  Trial trial{Target::uniform(1), {}};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(temporal_blocking, SmallLoop)

BOOST_AUTO_TEST_CASE(pad_gives_the_kernels_of_shift) {
  for (const Boundary boundary : {Boundary::constant(0), Boundary::periodic(), Boundary::clamp()}) {
    const std::string shifted = source_of(
        {400, 360, 520}, [&](const Tensor& u) { return assign(u, smoothed(u, boundary)); });
    BOOST_TEST(is_blocked(shifted));
    BOOST_TEST((shifted == source_of({400, 360, 520}, [&](const Tensor& u) {
                  return assign(u, smoothed_interior(pad(u, {{1, 1}, {1, 1}, {1, 1}}, boundary)));
                })));
  }
}

BOOST_AUTO_TEST_CASE(interior_slices_mask_no_tap) {
  const std::string sliced = source_of({400, 360, 520}, [](const Tensor& u) {
    return assign(interior(u, {0, 0, 0}), smoothed_interior(u));
  });
  BOOST_TEST(is_blocked(sliced));
  BOOST_TEST(sliced.find(": 0.0f;", sliced.rfind("barrier")) == std::string::npos);
}

BOOST_AUTO_TEST_CASE(a_short_loop_gets_a_pass_that_it_can_fill) {
  for (const Index sweeps : {2, 3}) {
    Graph graph;
    const Tensor u = graph.variable("u", f32, {400, 360, 520});
    graph.add_program("main", repeat(sweeps, assign(u, smoothed(u))));
    BOOST_TEST(opencl_source(graph).find(text(sweeps) + " steps at a time") != std::string::npos);
  }
}

BOOST_AUTO_TEST_CASE(sources_and_receivers) {
  const Tensor u = field({6, 7, 40}), old = field(u.shape()), traces = field({7, 30});
  const Tensor wavelet = field({7}), time = numbers({}, 0, 0);
  const auto points = [&](const Shape& count) {
    return Tensors{numbers(count, 0, 5), numbers(count, 3, 6), numbers(count, 30, 35)};
  };
  check({assign({{u, smoothed(u) - old}, {old, u}}),
         assign(u, scatter_add(u, points({9, 8}), field({9, 8}) * take(wavelet, time))),
         assign(traces, scatter(traces, time, take(u, points({30})) - take(old, points({30})))),
         assign(time, time + 1)});
}

// Tiles that hold neither point, even in their halos, take a loop that does not look for them.
BOOST_AUTO_TEST_CASE(one_source_and_one_receiver_among_many_tiles) {
  const Tensor u = field({13, 11, 70}), traces = field({7, 1}), time = numbers({}, 0, 0);
  const Tensors source{numbers({1}, 3, 4), numbers({1}, 2, 3), numbers({1}, 64, 69)};
  const Tensors receiver{numbers({1}, 7, 8), numbers({1}, 5, 6), numbers({1}, 62, 65)};
  check({assign(u, smoothed(u)), assign(u, scatter_add(u, source, take(field({7}), time))),
         assign(traces, scatter(traces, time, take(u, receiver))), assign(time, time + 1)});
  const Schedule small{.all = {{"steps_per_pass", 3}, {"patch_rows", 3}, {"planes_per_group", 4}}};
  BOOST_TEST(occurrences(opencl_source(trial.graph(), small), "is_touched") > 0);
}

BOOST_AUTO_TEST_CASE(a_batch_with_one_table_of_materials) {
  const Tensor u = field({3, 6, 5, 20});
  // Beyond the grid the index would be -1.
  const Tensor rate = take(field({4}), numbers({6, 5, 20}, 1, 4) - 1);
  check(assign(u, rate * smoothed(u, Boundary::clamp(), 1)));
}

BOOST_AUTO_TEST_CASE(periodic_rows_of_a_prime_length) {
  const Tensor u = field({5, 7, 37});
  check(assign(u, field(u.shape()) * smoothed(u, Boundary::periodic())));
  const Schedule blocked{.form = DeviceKind::cpu, .all = {{"steps_per_pass", 2}}};
  BOOST_TEST(opencl_source(trial.graph(), blocked).find("local any_float16") != std::string::npos);
}

BOOST_AUTO_TEST_CASE(a_gpu_s_runs_may_overhang_rows_of_any_length) {
  const Tensor u = field({5, 7, 37}), v = field(u.shape());
  trial.finish({repeat(5, assign(u, v * smoothed(u, Boundary::periodic()))),
                repeat(5, assign(v, smoothed(v, Boundary::clamp())))},
               1);
  for (const Index width : {2, 4}) {
    Options options = options_for(Backend::opencl);
    options.schedule = {.form = DeviceKind::gpu,
                        .all = {{"steps_per_pass", 2},
                                {"vector_width", width},
                                {"unroll", 1},
                                {"patch_rows", 7},
                                {"patch_columns", 37 / width + 1}}};
    const Index threads = (7 + 4) * (37 / width + 1 + 2);
    BOOST_TEST(opencl_source(trial.graph(), options.schedule).find("groups of " + text(threads)) !=
               std::string::npos);
    BOOST_TEST(trial.disagreement(trial.graph(), options) == "");
  }
}

BOOST_AUTO_TEST_CASE(a_batch_of_wide_grids) {
  const Tensor u = field({2, 6, 516});
  check(assign(u, field({6, 516}) * smoothed(u, Boundary::mirror(), 1)));
}

BOOST_AUTO_TEST_CASE(a_sum_over_components) {
  const Tensor f = trial.variable(i32, {3, 9, 16}, dice.small_integers(i32, 3 * 9 * 16));
  const Tensor total = sum(f, {0});
  check(assign(f, cast(stack({shift(total, {1, 0}), shift(f[0], {0, 1}), total - f[1]}), i32)), 2);
}

BOOST_AUTO_TEST_CASE(four_axes_take_one_pass_a_step) {
  const Tensor u = field({5, 6, 5, 16});
  check(assign(u, smoothed(u, Boundary::periodic())), 1);
}

BOOST_AUTO_TEST_CASE(a_flux_is_computed_once) {
  const Tensor q = field({9, 24});
  const auto right = [](const Tensor& x, Index by) {
    return shift(x, {0, by}, Boundary::periodic());
  };
  const Tensor flux = q * (q - 0.375) * (1 - q * q) + q * 0.25,
               face = (flux + right(flux, 1)) * 0.0625;
  check(assign(q, q * 0.5 - (face - right(face, -1))), 2, 3);
  const auto fluxes = [&](Index sharing) {
    const Schedule schedule{.form = DeviceKind::cpu,
                            .all = {{"steps_per_pass", 2}, {"sharing", sharing}}};
    const std::string source = printed_after("schedule", trial.graph(), schedule);
    const std::string_view blocked = std::string_view(source).substr(source.rfind("kernel void"));
    Index count = 0;
    for (auto at = blocked.find("0.375"); at != std::string::npos;
         at = blocked.find("0.375", at + 1))
      ++count;
    return count;
  };
  BOOST_TEST(fluxes(1) == 2 * 3);
  BOOST_TEST(fluxes(3) == 2 * 1);
}

BOOST_AUTO_TEST_CASE(ghost_cells_become_their_sources) {
  const Tensor u = field({6, 7, 20});
  std::vector<Program> step;
  for (int axis = 0; axis < 3; ++axis) {
    step.push_back(assign(u.index(axis, 0), u.index(axis, 1)));
    step.push_back(assign(u.index(axis, -1), u.index(axis, -2)));
  }
  step.push_back(assign(interior(u, {0, 0, 0}), smoothed_interior(u)));
  check(sequence(step), 2, 1);
  // There is a ring for the first step's input and one for its result, and none for a face.
  const Schedule resolved{.form = DeviceKind::cpu, .all = {{"steps_per_pass", 2}, {"sharing", 1}}};
  BOOST_TEST(opencl_source(trial.graph(), resolved).find("ring2") == std::string::npos);
}

BOOST_AUTO_TEST_CASE(a_material_out_of_range_is_a_fault) {
  for (const auto& [dtype, wrong] :
       {std::pair(u8, 4), std::pair(i32, -1), std::pair(u32, 259), std::pair(i64, 5)}) {
    Graph graph;
    const Tensor u = graph.variable("u", f32, {9, 40}), table = graph.variable("table", f32, {4});
    const Tensor material = graph.variable("material", dtype, u.shape());
    graph.add_program("main", repeat(2, assign(u, take(table, material) * smoothed(u))));
    for (const DeviceKind form : {DeviceKind::cpu, DeviceKind::gpu}) {
      Options options = options_for(Backend::opencl);
      options.schedule = {.form = form, .all = {{"steps_per_pass", 2}}};
      Engine engine(graph, options);
      engine.write(material, 3);
      engine.run();
      engine.write(material[8][39], wrong);
      CHECK_ERROR(engine.run(), "index");
    }
  }
}

// Most random stencils have some obstacle. This takes those with none, at each depth in turn.
BOOST_AUTO_TEST_CASE(random_stencils_at_every_depth) {
  Index seed = setting("TILEWRIGHT_TEST_SEED", 1);
  for (Index left = setting("TILEWRIGHT_TEST_COUNT", 4); left > 0; ++seed) {
    const Trial random = random_stencil(seed);
    Options options = options_for(Backend::opencl);
    options.schedule = {
        .form = seed / 7 % 2 == 0 ? DeviceKind::cpu : DeviceKind::gpu,
        .all = {{"steps_per_pass", 2 + seed % 7}, {"passes_per_launch", 1}, {"sharing", seed % 4}}};
    if (steps_of(random) < 2 + seed % 7 ||
        !is_blocked(opencl_source(random.graph(), options.schedule)))
      continue;
    BOOST_TEST_MESSAGE("seed " << seed);
    BOOST_TEST(random.disagreement(random.graph(), options) == "",
               "seed " << seed << random.description());
    --left;
  }
}

BOOST_AUTO_TEST_CASE(the_profile_says_when_arithmetic_binds_and_halos_stay_thin) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, {512, 512}), norm = graph.variable("norm", f32, {});
  Tensor heavy = smoothed(u);
  for (int root = 0; root < 40; ++root) heavy = sqrt(heavy + u);
  graph.add_program("main", {assign(norm, max(u)), assign(u, heavy + norm)});
  const auto notes_on = [&](const std::vector<int>& devices) {
    Engine engine(graph, {.devices = devices, .profile = true});
    engine.run();
    return engine.profile().text();
  };
  BOOST_TEST(notes_on({0}).find("'u' is bound by arithmetic") != std::string::npos);
  BOOST_TEST(notes_on({0, 0}).find("at every step: the step reduces") != std::string::npos);
  // On a GPU a pass may take the maximum too, so the stencil that reads it must begin another.
  BOOST_TEST(std::ranges::any_of(hopper_code(graph).notes, [](const std::string& note) {
    return note.find("'u' is bound by arithmetic") != std::string::npos;
  }));
}

BOOST_AUTO_TEST_CASE(the_profile_says_why_not) {
  Graph graph;
  const auto add = [&](const std::string& name, const auto& more) {
    const Tensor u = graph.variable(name, f32, {256, 256});
    graph.add_program(name, {assign(u, smoothed(u)), more(u)});
  };
  const Tensor norm = graph.variable("norm", f32, {}), at = graph.variable("at", i32, {3});
  add("a", [&](const Tensor& u) { return assign(norm, named(sum(u * u), "energy")); });
  add("b", [&](const Tensor& u) {
    return Program{assign(u, scatter_add(u, {at, at}, 1)), assign(at, at + 1)};
  });
  add("c", [](const Tensor&) { return Program(); });
  Options options = options_for(Backend::opencl);
  options.profile = true;
  Engine engine(graph, options);
  engine.run("c");
  const std::string profile = engine.profile().text();
  for (const char* words :
       {"'a' is not blocked in time: the formula 'energy' is a reduction",
        "'b' is not blocked in time: the formula for 'b' uses positions that change",
        "'c' is not blocked in time: its step moves less than 32 MiB"})
    BOOST_TEST(profile.find(words) != std::string::npos, words << " in\n" << profile);
}

BOOST_AUTO_TEST_SUITE_END()
