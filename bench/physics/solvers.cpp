// Solvers as their users write them, at sizes that the seed draws. solvers.py has their peers.
// Bytes are those of one pass over memory for each step.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <complex>

#include "bench/physics/grids.hpp"
#include "bench/suites.hpp"

namespace bench {
namespace {

using tw::Program, tw::Tensors, tw::assign;

struct TimeStep {
  Program program;
  Tensors results;  // each is written once
};

struct Solver {
  const char* name;
  TimeStep (*step)(Trial&, const Shape& cells);
  Shape cells;  // about
  Index steps = 24;
  Index unit = 1;  // every extent is a multiple
};

Tensor input_within(Trial& trial, const Shape& shape, double middle, double spread) {
  Tensor x = trial.input(shape);
  trial.prepare(assign(x, middle + spread * x));
  return x;
}

Program assign_all(const Tensors& destinations, const Tensors& values) {
  std::vector<std::pair<Tensor, Tensor>> pairs;
  for (const Tensor& value : values) pairs.emplace_back(destinations[pairs.size()], value);
  return assign(pairs);
}

// ---- Waves --------------------------------------------------------------------------------------

// Each point lies between eight cells.
struct Points {
  Tensors corners;
  Tensor weights;  // [point, corner]
};

Points points_in(Trial& trial, const Shape& cells, Index count) {
  const Tensor noise = trial.input({3, count, 1}), corner = tw::iota({1, 8}, 1);
  const std::string name = fmt::format("{} points", count);
  Points points{{}, trial.graph.variable(name, tw::f32, {count, 8})};
  Tensor weights = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const Tensor at = abs(noise[axis]) * (cells[axis] - 2), up = (corner >> axis) & 1;
    points.corners.push_back(trial.graph.variable(name + "xyz" [axis], tw::i32, { count, 8 }));
    trial.prepare(assign(points.corners.back(), cast(floor(at), tw::i32) + up));
    weights = weights * where(up > 0, at - floor(at), 1 - (at - floor(at)));
  }
  trial.prepare(assign(points.weights, weights));
  return points;
}

TimeStep acoustic_shot(Trial& trial, const Shape& cells) {
  constexpr Index samples = 512, receiver_count = 200;
  constexpr std::array weights{-205.0 / 24, 8.0 / 5, -1.0 / 5, 8.0 / 315, -1.0 / 560};
  const Tensor u = trial.input(cells), old = trial.input(cells);
  const Tensor speed = input_within(trial, cells, 0.3, 0.05);
  const Tensor damping = input_within(trial, cells, 0.01, 0.01), wavelet = trial.input({samples});
  const Points source = points_in(trial, cells, 1),
               receivers = points_in(trial, cells, receiver_count);
  const Tensor time = trial.graph.variable("time", tw::i32, {});
  const Tensor traces = trial.graph.variable("traces", tw::f32, {samples, receiver_count});

  Tensor laplacian = weights[0] * u;
  for (Index r = 1; r <= 4; ++r)
    laplacian = laplacian +
                weights[r] * ring_of(3, [&](int axis, Index by) { return beside(u, axis, by); }, r);
  const Tensor next = (2 * u - (1 - damping) * old + speed * speed * laplacian) / (1 + damping);
  const Tensor heard = sum(take(u, receivers.corners) * receivers.weights, {1});
  return {{assign({{u, next}, {old, u}}),
           assign(u, scatter_add(u, source.corners, source.weights * take(wavelet, time))),
           assign(traces, scatter(traces, time, heard)), assign(time, (time + 1) % samples)},
          {u, traces}};
}

// Velocity and stress on a staggered grid.
TimeStep elastic(Trial& trial, const Shape& cells, const std::vector<double>& weights) {
  Tensors fields;
  for (int field = 0; field < 9; ++field) fields.push_back(trial.input(cells));
  const Tensor buoyancy = input_within(trial, cells, 0.2, 0.02);
  const Tensor lambda = input_within(trial, cells, 0.2, 0.02),
               mu = input_within(trial, cells, 0.1, 0.02);
  const Tensor damping = input_within(trial, cells, 0.99, 0.01);
  const auto stress = [&](int i, int j) { return fields[i == j ? 3 + i : 5 + i + j]; };
  const auto slope = [&](const Tensor& x, int axis, bool forward) {
    Tensor total;
    for (Index k = 0; k < std::ssize(weights); ++k) {
      const Index up = forward ? k + 1 : k;
      const Tensor term = weights[k] * (beside(x, axis, up) - beside(x, axis, up - 2 * k - 1));
      total = k == 0 ? term : total + term;
    }
    return total;
  };

  std::vector<Program> updates;
  for (int i = 0; i < 3; ++i) {
    const Tensor force = slope(stress(i, 0), 0, i == 0) + slope(stress(i, 1), 1, i == 1) +
                         slope(stress(i, 2), 2, i == 2);
    updates.push_back(assign(fields[i], damping * (fields[i] + buoyancy * force)));
  }
  const auto stretch = [&](int i) { return slope(fields[i], i, false); };
  for (int i = 0; i < 3; ++i) {
    for (int j = i; j < 3; ++j) {
      const Tensor change =
          i == j ? lambda * (stretch(0) + stretch(1) + stretch(2)) + 2 * mu * stretch(i)
                 : mu * (slope(fields[i], j, true) + slope(fields[j], i, true));
      updates.push_back(assign(stress(i, j), damping * (stress(i, j) + change)));
    }
  }
  return {tw::sequence(updates), fields};
}

TimeStep elastic4(Trial& trial, const Shape& cells) {
  return elastic(trial, cells, {9.0 / 8, -1.0 / 24});
}

TimeStep elastic8(Trial& trial, const Shape& cells) {
  return elastic(trial, cells, {1225.0 / 1024, -245.0 / 3072, 49.0 / 5120, -5.0 / 7168});
}

// ---- Conservation laws --------------------------------------------------------------------------

// Rusanov's flux and Heun's method, with the time step from the fastest wave.
TimeStep shallow_water(Trial& trial, const Shape& cells) {
  const Tensors q{input_within(trial, cells, 1, 0.1), input_within(trial, cells, 0, 0.1),
                  input_within(trial, cells, 0, 0.1)};
  const Tensor dt = trial.graph.variable("dt", tw::f32, {});
  const auto advanced = [&](const Tensors& state) {
    Tensors next = state;
    for (int axis = 0; axis < 2; ++axis) {
      const Tensor velocity = state[1 + axis] / state[0], speed = abs(velocity) + sqrt(state[0]);
      const Tensor fastest = maximum(speed, rolled(speed, axis, 1));
      for (int k = 0; k < 3; ++k) {
        Tensor flux = state[k] * velocity;
        if (k == 1 + axis) flux = flux + 0.5 * state[0] * state[0];
        const Tensor face =
            0.5 * (flux + rolled(flux, axis, 1) - fastest * (rolled(state[k], axis, 1) - state[k]));
        next[k] = next[k] - dt * (face - rolled(face, axis, -1));
      }
    }
    return next;
  };
  Tensors next = advanced(advanced(q));
  for (int k = 0; k < 3; ++k) next[k] = 0.5 * (q[k] + next[k]);
  return {{assign(dt, 0.3 / max(maximum(abs(q[1]), abs(q[2])) / q[0] + sqrt(q[0]))),
           assign_all(q, next)},
          q};
}

// The value at the face between c and d, from upwind.
Tensor weno5(const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& d, const Tensor& e) {
  const auto weight = [](double ideal, const Tensor& curvature, const Tensor& slope) {
    return ideal / pow(1e-6 + 13.0 / 12 * pow(curvature, 2) + 0.25 * pow(slope, 2), 2);
  };
  const Tensor left = weight(0.1, a - 2 * b + c, a - 4 * b + 3 * c);
  const Tensor middle = weight(0.6, b - 2 * c + d, b - d);
  const Tensor right = weight(0.3, c - 2 * d + e, 3 * c - 4 * d + e);
  return (left * (2 * a - 7 * b + 11 * c) + middle * (5 * c - b + 2 * d) +
          right * (2 * c + 5 * d - e)) /
         (6 * (left + middle + right));
}

// Euler's equations with Lax-Friedrichs splitting, and three Runge-Kutta stages. The periodic walls
// are spelled by shifts, or by three ghost cells and slices.
TimeStep weno_with(bool pads, Trial& trial, const Shape& cells) {
  Tensors q, stage;
  for (const double middle : {1.0, 0.0, 0.0, 0.0, 2.5}) {
    q.push_back(input_within(trial, cells, middle, 0.1));
    stage.push_back(trial.graph.variable(fmt::format("stage{}", stage.size()), tw::f32, cells));
  }
  const Tensor fastest = trial.graph.variable("fastest", tw::f32, {});
  const auto pressure = [](const Tensors& s) {
    return 0.4 * (s[4] - 0.5 * (s[1] * s[1] + s[2] * s[2] + s[3] * s[3]) / s[0]);
  };
  const auto advanced = [&](const Tensors& state, double share) {
    Tensors next = state;
    for (int axis = 0; axis < 3; ++axis) {
      const Index n = cells[axis];
      Tensors s = state;
      std::vector<std::pair<Index, Index>> ghosts(3);
      ghosts[axis] = {3, 3};
      for (Tensor& field : s) field = pads ? pad(field, ghosts, tw::Boundary::periodic()) : field;
      const auto at = [&](const Tensor& x, Index by) {
        return pads ? x.slice(axis, {2 + by, n + 3 + by}) : rolled(x, axis, by);
      };
      for (int k = 0; k < 5; ++k) {
        Tensor flux = (k == 4 ? s[k] + pressure(s) : s[k]) * (s[1 + axis] / s[0]);
        if (k == 1 + axis) flux = flux + pressure(s);
        const auto up = [&](Index by) { return at(flux + fastest * s[k], by); };
        const auto down = [&](Index by) { return at(flux - fastest * s[k], by); };
        const Tensor face = weno5(up(-2), up(-1), up(0), up(1), up(2)) +
                            weno5(down(3), down(2), down(1), down(0), down(-1));
        next[k] = next[k] - 0.1 / fastest *
                                (pads ? face.slice(axis, {1, n + 1}) - face.slice(axis, {0, n})
                                      : face - rolled(face, axis, -1));
      }
    }
    for (int k = 0; k < 5 && share < 1; ++k) next[k] = (1 - share) * q[k] + share * next[k];
    return next;
  };
  const Tensor flow = maximum(maximum(abs(q[1]), abs(q[2])), abs(q[3])) / q[0];
  return {{assign(fastest, max(flow + sqrt(1.4 * pressure(q) / q[0]))),
           assign_all(stage, advanced(q, 1)), assign_all(stage, advanced(stage, 0.25)),
           assign_all(q, advanced(stage, 2.0 / 3))},
          q};
}

TimeStep weno(Trial& trial, const Shape& cells) { return weno_with(false, trial, cells); }
TimeStep padded_weno(Trial& trial, const Shape& cells) { return weno_with(true, trial, cells); }

// ---- Lattices -----------------------------------------------------------------------------------

// Wilson's operator. Each hop projects the four spins to two, and turns their colours by a link.
TimeStep dslash(Trial& trial, const Shape& cells) {
  using Phase = std::complex<double>;
  constexpr Phase i(0, 1);
  const std::array<std::array<Phase, 2>, 4> phases{{{i, i}, {-1, 1}, {i, -i}, {1, 1}}};
  const auto with_axes = [&](Shape leading) {
    leading.insert(leading.end(), cells.begin(), cells.end());
    return leading;
  };
  const Tensor psi = trial.input(with_axes({4, 3}), tw::c64);
  Tensors next{0.5 * psi[0], 0.5 * psi[1], 0.5 * psi[2], 0.5 * psi[3]};
  for (int mu = 0; mu < 4; ++mu) {
    const Tensor link = trial.input(with_axes({3, 3}), tw::c64);
    for (const double sign : {1, -1}) {
      for (int spin = 0; spin < 2; ++spin) {
        const int partner = mu < 2 ? 3 - spin : 2 + spin;
        const Phase phase = sign * phases[mu][spin];
        const Tensor half = psi[spin] + phase * psi[partner];
        const Tensor hop =
            0.05 * (sign > 0
                        ? tw::einsum("ab...,b...->a...", {link, rolled(half, 1 + mu, 1)})
                        : rolled(tw::einsum("ba...,b...->a...", {conj(link), half}), 1 + mu, -1));
        next[spin] = next[spin] - hop;
        next[partner] = next[partner] - std::conj(phase) * hop;
      }
    }
  }
  return {assign(psi, tw::stack(next)), {psi}};
}

// D3Q19, with the populations on the first axis.
TimeStep d3q19(Trial& trial, const Shape& cells) {
  std::vector<Shape> velocities;
  for (Shape v{0, 0, 0}; velocities.empty() || v != Shape{0, 0, 0}; next_index(v, {3, 3, 3})) {
    const Shape velocity{(v[0] + 1) % 3 - 1, (v[1] + 1) % 3 - 1, (v[2] + 1) % 3 - 1};
    if (std::ranges::count(velocity, 0) > 0) velocities.push_back(velocity);
  }
  const Tensor f = input_within(trial, {19, cells[0], cells[1], cells[2]}, 0.05, 0.005);
  Tensors pulled;
  for (const Shape& v : velocities)
    pulled.push_back(shift(f[std::ssize(pulled)], {-v[0], -v[1], -v[2]}, tw::Boundary::periodic()));
  // The sum of the terms with these signs, which are 1, 0 or -1.
  const auto signed_sum = [](const Tensors& terms, const auto& sign_of) {
    Tensor total = 0;
    for (std::size_t k = 0; k < terms.size(); ++k) {
      if (sign_of(k) != 0) total = sign_of(k) > 0 ? total + terms[k] : total - terms[k];
    }
    return total;
  };
  const Tensor density = signed_sum(pulled, [](std::size_t) { return 1; });
  Tensors u;
  for (int axis = 0; axis < 3; ++axis)
    u.push_back(signed_sum(pulled, [&](std::size_t q) { return velocities[q][axis]; }) / density);
  const Tensor at_rest = 1 - 1.5 * (u[0] * u[0] + u[1] * u[1] + u[2] * u[2]);
  Tensors next;
  for (const Shape& v : velocities) {
    const double weight = std::array{0.0, 1.0 / 36, 1.0 / 18, 1.0 / 3}[std::ranges::count(v, 0)];
    const Tensor along = signed_sum(u, [&](std::size_t axis) { return v[axis]; });
    const Tensor& own = pulled[next.size()];
    next.push_back(own + 1.2 * (weight * density * (at_rest + along * (3 + 4.5 * along)) - own));
  }
  return {assign(f, tw::stack(next)), {f}};
}

// ---- Diffusion ----------------------------------------------------------------------------------

TimeStep heat4d(Trial& trial, const Shape& cells) {
  const Tensor u = trial.input(cells);
  return {assign(u, 0.2 * u +
                        0.1 * ring_of(4, [&](int axis, Index by) { return rolled(u, axis, by); })),
          {u}};
}

// Gray and Scott's reaction, with a feed rate for each grid of the batch.
TimeStep batched_reaction(Trial& trial, const Shape& cells) {
  const Tensor u = input_within(trial, cells, 0.5, 0.1), v = input_within(trial, cells, 0.25, 0.1);
  const Tensor feed = input_within(trial, {cells[0], 1, 1}, 0.04, 0.02);
  const auto laplacian = [](const Tensor& x) {
    return ring_of(3, [&](int axis, Index by) { return rolled(x, axis, by); }, 1, 1) - 4 * x;
  };
  return {assign({{u, u + 0.16 * laplacian(u) - u * v * v + feed * (1 - u)},
                  {v, v + 0.08 * laplacian(v) + u * v * v - (feed + 0.06) * v}}),
          {u, v}};
}

// Conjugate gradients for Poisson's equation.
TimeStep pressure_cg(Trial& trial, const Shape& cells) {
  const Tensor x = trial.input(cells), r = trial.input(cells), p = trial.input(cells);
  const Tensor rho = trial.graph.variable("rho", tw::f32, {});
  trial.prepare(assign({{p, r}, {rho, sum(r * r)}}));
  const Tensor ap = 6 * p - ring_of(3, [&](int axis, Index by) { return beside(p, axis, by); });
  const Tensor alpha = rho / sum(p * ap);
  // The floor keeps a long timing from reaching 0 / 0.
  const Tensor next_rho = maximum(sum(r * r), 1e-20);
  return {{assign({{x, x + alpha * p}, {r, r - alpha * ap}}),
           assign({{p, r + next_rho / rho * p}, {rho, next_rho}})},
          {x, r, p}};
}

// Two damped Jacobi sweeps on each side of a correction from cells twice as large.
Program v_cycle(Trial& trial, const Tensor& u, const Tensor& source) {
  const Tensor around = ring_of(3, [&](int axis, Index by) { return beside(u, axis, by); });
  const Program sweep = assign(u, u + 0.8 * ((around - source) / 6 - u));
  Shape coarse, singles, pairs;
  for (const Index extent : u.shape()) {
    if (extent % 2 != 0 || extent < 4) return tw::repeat(16, sweep);
    coarse.push_back(extent / 2);
    singles.insert(singles.end(), {extent / 2, 1});
    pairs.insert(pairs.end(), {extent / 2, 2});
  }
  const Tensor error = trial.graph.variable(fmt::format("error{}", coarse[0]), tw::f32, coarse);
  const Tensor rest = trial.graph.variable(fmt::format("residual{}", coarse[0]), tw::f32, coarse);
  return {tw::repeat(2, sweep),
          assign(rest, 0.5 * sum((source - (around - 6 * u)).reshape(pairs), {1, 3, 5})),
          assign(error, 0),
          v_cycle(trial, error, rest),
          assign(u, u + error.reshape(singles).broadcast_to(pairs).reshape(u.shape())),
          tw::repeat(2, sweep)};
}

TimeStep multigrid(Trial& trial, const Shape& cells) {
  const Tensor u = trial.input(cells), source = trial.input(cells);
  // A pass for each sweep and each transfer moves 16.25 fields, and the coarser grids a seventh
  // more.
  trial.count_bytes(u, 16.25 * 8 / 7 - 3);
  return {v_cycle(trial, u, source), {u}};
}

// Implicit diffusion along the first axis.
TimeStep tridiagonal(Trial& trial, const Shape& cells) {
  const Tensor u = trial.input(cells), k = input_within(trial, cells, 0.2, 0.1);
  return {assign(u, solve_tridiagonal(-k, 1 + 2 * k, -k, u, 0)), {u}};
}

// ---- Checking and timing ------------------------------------------------------------------------

// Runs the solver once, and gives some rows of each result.
std::vector<double> sampled(Trial& trial, const Solver& solver, const Shape& cells, Index steps,
                            const tw::Schedule& schedule = {}) {
  const TimeStep step = solver.step(trial, cells);
  trial.start(tw::repeat(steps, step.program), schedule).run();
  std::vector<double> values;
  for (const Tensor& result : step.results) {
    trial.count_bytes(result);
    for (const Shape& index : trial.sample_indices(result.shape(), 6)) {
      Tensor row = result;
      for (std::size_t axis = 0; row.ndim() > 1; ++axis) row = row[index[axis]];
      std::ranges::copy(trial.read_parts(row), std::back_inserter(values));
    }
  }
  return values;
}

void measure_solver(Trial& trial, const Solver& solver) {
  Shape cells = trial.sized(solver.cells, static_cast<int>(solver.cells.size())), few;
  for (Index& extent : cells) {
    extent = std::max<Index>(trial.draw(extent * 9 / 10, extent * 11 / 10), 6);
    extent += (solver.unit - extent % solver.unit) % solver.unit;
    few.push_back(trial.draw(6, 9) * std::min<Index>(solver.unit, 2));
  }
  const auto aside = [&](tw::Backend backend, const Shape& shape, Index steps,
                         const tw::Schedule& schedule) {
    Setup setup = trial.setup();
    setup.options.backend = backend;
    setup.graph_folder.clear();
    Record unused;
    Trial other(setup, unused);
    return sampled(other, solver, shape, steps, schedule);
  };
  // The reference is too slow for the whole grid, so plain kernels stand between the two.
  const tw::Schedule plain{.all = {{"steps_per_pass", 0}, {"fuse", 0}}};
  check_close(aside(tw::Backend::opencl, few, 3, plain), aside(tw::Backend::reference, few, 3, {}),
              "the reference");
  const auto expected = aside(tw::Backend::opencl, cells, solver.steps, plain);
  check_close(sampled(trial, solver, cells, solver.steps), expected, "plain kernels");

  trial.record.bytes *= static_cast<double>(solver.steps);
  trial.record.unit = Unit::gigacells;
  trial.record.work = static_cast<double>(solver.steps * volume(cells));
  trial.peers_run(fmt::format("solvers.{}", solver.name),
                  fmt::format(R"("steps": {})", solver.steps));
  trial.time();
}

}  // namespace

Cases solver_cases() {
  const std::vector<Solver> solvers{{"acoustic_shot", acoustic_shot, {576, 576, 576}},
                                    {"elastic4", elastic4, {416, 416, 416}},
                                    {"elastic8", elastic8, {416, 416, 416}},
                                    {"shallow_water", shallow_water, {8192, 8192}},
                                    {"weno", weno, {256, 256, 256}, 4},
                                    {"dslash", dslash, {64, 32, 32, 32}},
                                    {"d3q19", d3q19, {256, 256, 256}},
                                    {"heat4d", heat4d, {128, 128, 128, 128}},
                                    {"batched_reaction", batched_reaction, {256, 640, 640}},
                                    {"pressure_cg", pressure_cg, {512, 512, 512}},
                                    {"tridiagonal", tridiagonal, {448, 448, 448}}};
  Cases cases;
  for (const Solver& solver : solvers) {
    cases.push_back({fmt::format("solvers/{}", solver.name),
                     [solver](Trial& trial) { measure_solver(trial, solver); }});
  }
  cases.push_back({"multigrid", [](Trial& trial) {
                     measure_solver(trial, {"multigrid", multigrid, {416, 416, 416}, 8, 32});
                   }});
  cases.push_back({"weno-by-pad", [](Trial& trial) {
                     measure_solver(trial, {"weno", padded_weno, {256, 256, 256}, 4});
                   }});
  return cases;
}

}  // namespace bench
