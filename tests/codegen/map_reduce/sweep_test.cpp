// Long stencil formulas on a GPU: temporaries that are computed again, sweeps and their divisions.
#include <boost/test/unit_test.hpp>

#include <bit>
#include <cmath>
#include <limits>

#include "tests/support/checks.hpp"
#include "tests/support/model/modelled_gpu.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

using Neighbours = std::function<Tensor(Index)>;

Tensor upwind_face(const Neighbours& at) {
  Tensor total = 0, weights = 0;
  for (Index k = -1; k <= 1; ++k) {
    const Tensor curvature = at(k - 1) - 2 * at(k) + at(k + 1), slope = at(k + 1) - at(k - 1);
    const Tensor roughness = 0.125 + 1.25 * curvature * curvature + 0.25 * slope * slope;
    const Tensor weight = (0.5 + 0.25 * k) / (roughness * roughness);
    total = total + weight * (at(k) + 0.5 * slope);
    weights = weights + weight;
  }
  return total / weights;
}

// The difference of the split fluxes through a cell's faces, by `shift` or by `pad` and slices.
Tensor outflow(const Tensor& flux, const Tensor& u, int axis, Boundary boundary, bool pads) {
  const auto neighbours = [&](const Tensor& x) -> Neighbours {
    if (!pads) {
      return [=](Index by) {
        Shape offsets(x.ndim());
        offsets[axis] = by;
        return shift(x, offsets, boundary);
      };
    }
    std::vector<std::pair<Index, Index>> widths(x.ndim());
    widths[axis] = {3, 3};
    const Tensor wide = pad(x, widths, boundary);
    return [=](Index by) { return wide.slice(axis, {2 + by, 3 + by + x.shape()[axis]}); };
  };
  const Neighbours up = neighbours(flux + 1.5 * u), down = neighbours(flux - 1.5 * u);
  const Tensor face = upwind_face(up) + upwind_face([&](Index by) { return down(1 - by); });
  const Index cells = u.shape()[axis];
  return pads ? face.slice(axis, {1, cells + 1}) - face.slice(axis, {0, cells})
              : face - neighbours(face)(-1);
}

// Two stages, of which the second works in place.
Program conservation_law(const Tensor& u, const Tensor& stage, Boundary boundary, bool pads) {
  const auto advanced = [&](const Tensor& x) {
    Tensor next = x;
    for (int axis = 0; axis < x.ndim(); ++axis)
      next = next - 0.0625 * outflow(0.5 * x * x + x, x, axis, boundary, pads);
    return next;
  };
  return {assign(stage, advanced(u)), assign(stage, advanced(stage)), assign(u, 0.5 * (u + stage))};
}

void check_law(GpuRunner runner, Index seed) {
  RandomInputs random(seed);
  Dice& dice = random.dice;
  Shape cells(1 + seed % 3);
  for (Index& extent : cells) extent = dice.between(4, 11);
  cells.back() = dice.pick({9, 16, 21, 35});
  const Tensor u = random.input(f32, cells), stage = random.input(f32, cells);
  const Boundary boundary = dice.boundary();
  random.graph.add_program("main", conservation_law(u, stage, boundary, dice.one_in(2)));
  const Schedule schedule{.form = DeviceKind::gpu,
                          .all = {{"recompute", 1},
                                  {"sweep", 1},
                                  {"steps_per_pass", 0},
                                  {"join_loops", 0},
                                  {"pad_rows", dice.pick({0, 1})},
                                  {"unroll", dice.pick({2, 4, 8})},
                                  {"group_size", dice.pick({4, 128})}}};
  const GpuRun run = random.check(runner, schedule);
  BOOST_TEST(run.took("sweep", 1));
  BOOST_TEST(run.took("recompute", 1));
}

// Exponents crowd at the ends of the range, and around the point where a hasty division gives up.
float awkward_number(Dice& dice) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  if (dice.one_in(8)) return dice.pick({0.0F, -0.0F, 0.0F, -0.0F, infinity, -infinity, NAN});
  const Index exponent = std::clamp<Index>(
      dice.pick<Index>({0, 27, 127, 127, 127, 227, 254}) + dice.between(-4, 4), 0, 254);
  const Index fraction = dice.one_in(4) ? dice.pick<Index>({0, 1, 2, (1 << 23) - 2, (1 << 23) - 1})
                                        : dice.between(0, (1 << 23) - 1);
  return std::bit_cast<float>(
      static_cast<std::uint32_t>(dice.between(0, 1) << 31 | exponent << 23 | fraction));
}

void check_quotients(GpuRunner runner, Index count, Index seed) {
  Dice dice(seed);
  Graph graph;
  const Tensor a = graph.variable("a", f32, {count}), b = graph.variable("b", f32, {count});
  const Tensor out = graph.variable("out", f32, {count});
  const float fixed = dice.pick({0.1F, -3.0F, 7e37F, 3e-30F, 3e-32F});
  graph.add_program("main", assign(out, seed % 3 == 0   ? fixed / b
                                        : seed % 3 == 1 ? a / b
                                                        : a / fixed));
  Arrays arrays{{"out", Values(count, 0)}};
  for (Index at = 0; at < count; ++at) {
    for (const char* name : {"a", "b"}) arrays[name].emplace_back(awkward_number(dice));
  }
  // With one point to a run, no other's doubt covers for a wrong quotient.
  const Schedule schedule{.form = DeviceKind::gpu, .all = {{"sweep", 1}, {"unroll", 1}}};
  const GpuRun run = runner(graph, schedule, arrays);
  BOOST_TEST(run.took("sweep", 1));
  Index wrong = 0;
  for (Index at = 0; at < count; ++at) {
    const float expected = (seed % 3 == 0 ? fixed : static_cast<float>(arrays["a"][at].re)) /
                           (seed % 3 == 2 ? fixed : static_cast<float>(arrays["b"][at].re));
    const auto found = static_cast<float>(run.arrays.at("out")[at].re);
    wrong += std::isnan(expected)
                 ? !std::isnan(found)
                 : found != expected || std::signbit(found) != std::signbit(expected);
  }
  BOOST_TEST(wrong == 0);
}

// The fields are padded for each axis in turn, and the costly speed is a formula of the padded
// ones.
Tensor smoothed_with_ghosts(const Tensor& u, const Tensor& v, Boundary of_u, Boundary of_v) {
  Tensor next = u;
  for (int axis = 0; axis < u.ndim(); ++axis) {
    std::vector<std::pair<Index, Index>> widths(u.ndim());
    widths[axis] = {2, 2};
    const Tensor a = pad(u, widths, of_u), b = pad(v, widths, of_v);
    const Tensor speed = a / (2 + b * b) + b / (3 + a * a) + 1 / (4 + a * a) + 1 / (5 + b * b);
    const auto around = [&](const Tensor& x) -> Neighbours {
      return [=](Index by) { return x.slice(axis, {2 + by, 2 + by + u.shape()[axis]}); };
    };
    next = next + upwind_face(around(speed)) * upwind_face(around(speed * a + b / (7 + a * a)));
  }
  return next;
}

Graph large_law(Boundary boundary, bool pads) {
  Graph graph;
  const Shape cells{150, 171, 133};
  graph.add_program("main", conservation_law(graph.variable("u", f32, cells),
                                             graph.variable("stage", f32, cells), boundary, pads));
  return graph;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(sweeps)

BOOST_AUTO_TEST_CASE(conservation_laws_at_any_extents_and_walls) {
  for_each_seed(6, [](Index seed) { check_law(run_on_opencl, seed); });
}

BOOST_AUTO_TEST_CASE(formulas_of_padded_fields) {
  for_each_seed(6, [](Index seed) {
    RandomInputs random(seed);
    Dice& dice = random.dice;
    const Shape cells{dice.between(4, 9), dice.between(5, 19)};
    const Tensor u = random.input(f32, cells), v = random.input(f32, cells);
    const Boundary of_u = dice.boundary(), of_v = dice.one_in(4) ? dice.boundary() : of_u;
    random.graph.add_program("main", {assign(v, smoothed_with_ghosts(u, v, of_u, of_v)),
                                      assign(u, smoothed_with_ghosts(u, v, of_u, of_v))});
    const Schedule schedule{.form = DeviceKind::gpu,
                            .all = {{"recompute", 1}, {"steps_per_pass", 0}, {"join_loops", 0}}};
    random.check(run_on_opencl, schedule);
  });
}

BOOST_AUTO_TEST_CASE(probes_of_a_long_formula) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, {1 << 21});
  const Tensor change = outflow(u * u, u, 0, Boundary::periodic(), true);
  Tensor total = 0;
  for (Index probe = 0; probe < 40; ++probe) total = total + change[1000 * probe + 7];
  graph.add_program("main", assign(graph.variable("out", f32, {}), total));
  for (const Schedule& schedule : {Schedule(), Schedule{.all = {{"recompute", 1}}}})
    BOOST_TEST(occurrences(hopper_code(graph, schedule).source, "kernel void") > 0);
}

BOOST_AUTO_TEST_CASE(no_ghost_cell_is_stored) {
  Graph graph;
  const Shape cells{150, 171, 133};
  const Tensor u = graph.variable("u", f32, cells), v = graph.variable("v", f32, cells);
  graph.add_program("main",
                    assign(graph.variable("out", f32, cells),
                           smoothed_with_ghosts(u, v, Boundary::mirror(), Boundary::mirror())));
  detail::DeviceCode code = hopper_code(graph);
  std::set<int> written;
  code.for_each_kernel([&](const detail::Launch& launch) {
    written.insert(launch.written.begin(), launch.written.end());
  });
  BOOST_TEST(written.size() <= 3);  // the speed, the flux and the result
  for (const int array : written) BOOST_TEST((code.arrays[array].shape == cells));
}

BOOST_AUTO_TEST_CASE(a_long_formula_does_not_walk) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, {300, 300, 301});
  Tensor total = u;
  for (const Index plane : {-1, 1}) {
    for (const Shape& by : {Shape{-1, -1}, Shape{-1, 1}, Shape{1, -1}, Shape{1, 1}})
      total = total + 0.5 * shift(u, {plane, by[0], by[1]}, Boundary::mirror());
  }
  graph.add_program("main", assign(graph.variable("out", f32, u.shape()), total));
  BOOST_TEST(detail::schedule_taken({}, hopper_code(graph).decisions)
                 .kernels["out"]
                 .at("blocks_in_turn") == 1);
}

BOOST_AUTO_TEST_CASE(quotients_have_the_bits_of_division) {
  for_each_seed(6, [](Index seed) { check_quotients(run_on_opencl, 100000, seed); });
}

BOOST_AUTO_TEST_CASE(a_formula_stays_stored_if_what_it_read_changes) {
  for (const bool by_a_swap : {false, true}) {
    RandomInputs random(3);
    const Tensor u = random.input(f32, {9, 12}), v = random.input(f32, {9, 12}),
                 w = random.input(f32, {9, 12});
    const Tensor kept = u / (2 + u * u) + u / (3 + u * u) + u / (5 + u * u);
    const Tensor around = shift(kept, {1, 0}) + shift(kept, {-1, 0}) + shift(kept, {0, 1});
    random.graph.add_program(
        "main", by_a_swap ? assign({{w, u}, {u, around}}) : assign({{u, v + 1}, {w, around}}));
    random.check(run_on_opencl,
                 {.form = DeviceKind::gpu, .all = {{"recompute", 1}, {"steps_per_pass", 0}}});
  }
}

// Each stage takes a kernel for each axis. The one in place takes another for its update.
BOOST_AUTO_TEST_CASE(a_large_grid_is_swept_unasked) {
  for (const Boundary boundary : {Boundary::periodic(), Boundary::clamp(), Boundary::constant(0)}) {
    for (const bool pads : {false, true}) {
      const Graph graph = large_law(boundary, pads);
      Index launches = 0, swept = 0;
      detail::DeviceCode code = hopper_code(graph);
      code.for_each_kernel([&](const detail::Launch& launch) {
        ++launches;
        swept +=
            std::ranges::count(launch.kernel.variables, "is_right", &detail::ir::Variable::name);
      });
      BOOST_TEST(swept == 6);
      BOOST_TEST(launches <= 8);
      BOOST_TEST(occurrences(code.source, "quick_reciprocal(") > 0);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_schedule_for_register_blocks_still_applies) {
  const Schedule schedule{.kernels = {{"stage", {{"vector_width", 2}}}}};
  const detail::DeviceCode code = hopper_code(large_law(Boundary::periodic(), false), schedule);
  BOOST_TEST(detail::unused_choice(schedule, code.decisions) == "");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(sweeps_of_conservation_laws) {
  for_each_seed(4, [](Index seed) { check_law(run_on_model, seed + 100); });
}

BOOST_AUTO_TEST_CASE(hasty_divisions) {
  for_each_seed(6, [](Index seed) { check_quotients(run_on_model, 4000, seed); });
}

BOOST_AUTO_TEST_SUITE_END()
