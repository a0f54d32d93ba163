// Time loops over `shift`. Bytes are those of one pass a step, so blocking in time can pass 1.
#include <algorithm>
#include <array>
#include <cmath>

#include "bench/cpu_loops.hpp"
#include "bench/harness/timing.hpp"
#include "bench/harness/windows.hpp"
#include "bench/suites.hpp"

namespace bench {
namespace {

using Offset = std::array<Index, 3>;  // a 2-D grid uses the first two

Offset along(int axis, Index distance) {
  Offset offset{};
  offset[axis] = distance;
  return offset;
}

// A rule gives the new values of the first fields from at(field, offset). It is written once, for
// tensors and for the numbers of one cell.
template <class Rule>
void advance_window(Window<float>& box, Index steps, Rule rule) {
  Shape extents = box.extents;
  extents.resize(3, 1);
  const Index nx = extents[0], ny = extents[1], nz = extents[2];
  std::vector<std::vector<float>> next = box.fields;
  for (Index step = 0; step < steps; ++step) {
    for (Index cell = 0; cell < nx * ny * nz; ++cell) {
      const Offset here = {cell / nz / ny, cell / nz % ny, cell % nz};
      const auto at = [&](int field, const Offset& offset = {}) {
        const Index x = here[0] + offset[0], y = here[1] + offset[1], z = here[2] + offset[2];
        const bool inside = x >= 0 && x < nx && y >= 0 && y < ny && z >= 0 && z < nz;
        return inside ? box.fields[field][(x * ny + y) * nz + z] : 0.0F;
      };
      for (std::size_t field = 0; const float value : rule(at)) next[field++][cell] = value;
    }
    std::swap(next, box.fields);
  }
}

struct Loop {
  const char* workload;
  Index steps, radius;
  int fields_written;  // in the best case, where a field that only moves is not copied
  bool periodic = false;
};

template <class Rule>
void measure_loop(Trial& trial, const std::vector<Tensor>& fields, const Loop& loop, Rule rule) {
  const auto boundary = loop.periodic ? tw::Boundary::periodic() : tw::Boundary::constant(0);
  const auto at = [&](int field, const Offset& offset = {}) {
    if (offset == Offset{}) return fields[field];
    return tw::shift(fields[field], {offset.begin(), offset.begin() + fields[0].ndim()}, boundary);
  };
  std::vector<std::pair<Tensor, Tensor>> updates;
  for (const Tensor& value : rule(at)) updates.emplace_back(fields[updates.size()], value);

  trial.count_bytes(fields[0], loop.fields_written);
  trial.record.bytes *= static_cast<double>(loop.steps);
  trial.record.unit = Unit::gigacells;
  trial.record.work = static_cast<double>(loop.steps * fields[0].size());
  trial.peers_run(loop.workload, fmt::format(R"("steps": {})", loop.steps));
  trial.start(tw::repeat(loop.steps, tw::assign(updates)));
  check_windows<float>(trial, fields, {loop.steps * loop.radius, loop.periodic},
                       [&](Window<float>& box) { advance_window(box, loop.steps, rule); });
  trial.time();
}

// The six neighbours of field 0 at one distance.
auto ring(const auto& at, Index distance) {
  auto sum = at(0, along(0, distance)) + at(0, along(0, -distance));
  for (int axis = 1; axis < 3; ++axis) {
    sum = sum + at(0, along(axis, distance)) + at(0, along(axis, -distance));
  }
  return sum;
}

void heat(Trial& trial) {
  const Tensor u = trial.input(trial.sized({512, 512, 512}, 3));
  measure_loop(trial, {u}, {.workload = "heat", .steps = 24, .radius = 1, .fields_written = 1},
               [](const auto& at) { return std::array{0.4F * at(0) + 0.1F * ring(at, 1)}; });
}

// As in a textbook, with the faces held fixed. The C++ loops check all of it.
void heat_on_interior(Trial& trial) {
  constexpr Index steps = 24;
  Shape cells = trial.sized({512, 512, 512}, 3);
  for (Index& extent : cells) extent = std::max<Index>(trial.draw(extent * 9 / 10, extent), 3);
  const Tensor u = trial.input(cells);
  const auto at = [&](int, const Offset& offset = {}) {
    return window(u, {1 + offset[0], 1 + offset[1], 1 + offset[2]},
                  {cells[0] - 2, cells[1] - 2, cells[2] - 2});
  };
  trial.count_bytes(u);
  trial.record.bytes *= steps;
  trial.record.unit = Unit::gigacells;
  trial.record.work = static_cast<double>(steps * u.size());
  tw::Engine& engine =
      trial.start(tw::repeat(steps, tw::assign(at(0), 0.4F * at(0) + 0.1F * ring(at, 1))));
  std::vector<float> values = engine.read<float>(u), next = values;
  const auto advance = [&] {
    for (Index step = 0; step < steps; ++step) {
      cpu::heat(values, cells, next);
      std::swap(values, next);
    }
  };
  advance();
  engine.run();
  const auto agree = [](float a, float b) { return std::abs(a - b) <= f32_rounding; };
  if (!std::ranges::equal(engine.read<float>(u), values, agree))
    throw tw::Error("the C++ loops give other values");
  trial.time();
  if (trial.on_cpu()) trial.record.peers[cpu::peer] = median_seconds(advance);
}

constexpr std::array laplace_weights = {-205.F / 24, 8.F / 5, -1.F / 5, 8.F / 315, -1.F / 560};

// Second order in time and eighth in space, with a speed of sound for each cell.
void wave(Trial& trial) {
  const Shape cells = trial.sized({512, 512, 512}, 3);
  const Tensor u = trial.input(cells), before = trial.input(cells), speed = trial.input(cells);
  trial.prepare(tw::assign(speed, 0.1 + 0.05 * speed));
  const auto rule = [](const auto& at) {
    auto laplacian = laplace_weights[0] * at(0);
    for (Index r = 1; r <= 4; ++r) laplacian = laplacian + laplace_weights[r] * ring(at, r);
    return std::array{2.F * at(0) - at(1) + at(2) * laplacian, at(0)};
  };
  measure_loop(trial, {u, before, speed},
               {.workload = "wave", .steps = 6, .radius = 4, .fields_written = 1}, rule);
}

constexpr std::array<Offset, 9> directions = {
    {{0, 0}, {1, 0}, {-1, 0}, {0, 1}, {0, -1}, {1, 1}, {-1, -1}, {1, -1}, {-1, 1}}};
float weight(int q) { return q == 0 ? 4.F / 9 : q < 5 ? 1.F / 9 : 1.F / 36; }
float where(float condition, float a, float b) { return condition != 0 ? a : b; }

// D2Q9: each cell pulls nine populations, then relaxes them, or reflects them if it is solid.
void lattice_boltzmann(Trial& trial) {
  const auto rule = [](const auto& at) {
    std::array<decltype(at(0)), 9> f, next;
    for (int q = 0; q < 9; ++q) f[q] = at(q, {-directions[q][0], -directions[q][1]});
    const auto density = f[0] + f[1] + f[2] + f[3] + f[4] + f[5] + f[6] + f[7] + f[8];
    const auto per_density = 1.F / density;
    const auto u = (f[1] - f[2] + f[5] - f[6] + f[7] - f[8]) * per_density;
    const auto v = (f[3] - f[4] + f[5] - f[6] - f[7] + f[8]) * per_density;
    const auto at_rest = 1.F - 1.5F * (u * u + v * v);
    const std::array speeds = {u, u, -u, v, -v, u + v, -(u + v), u - v, v - u};
    for (int q = 0; q < 9; ++q) {
      const auto share = q == 0 ? at_rest : at_rest + speeds[q] * (3.F + 4.5F * speeds[q]);
      const int opposite = q == 0 ? 0 : q % 2 == 1 ? q + 1 : q - 1;
      next[q] = where(at(9), f[opposite], f[q] + 1.6F * (weight(q) * density * share - f[q]));
    }
    return next;
  };

  Shape cells = trial.sized({8192, 8192}, 2);
  for (Index& extent : cells) extent = std::max<Index>(extent, 64);
  std::vector<Tensor> fields;
  for (int q = 0; q < 9; ++q) {
    const Tensor f = fields.emplace_back(trial.input(cells));
    trial.prepare(tw::assign(f, weight(q) * (1 + 0.05 * f)));
  }
  const Tensor solid = fields.emplace_back(trial.input(cells, tw::boolean));
  trial.prepare(
      tw::assign(solid, tw::uniform(tw::f32, cells, trial.setup().conditions.seed) < 0.05));
  measure_loop(trial, fields,
               {.workload = "lattice_boltzmann",
                .steps = 12,
                .radius = 1,
                .fields_written = 9,
                .periodic = true},
               rule);
}

void yee_with_source(Trial& trial, tw::DType dtype) {
  yee_case(trial, dtype, trial.sized({800, 256, 256}, 3, {256, 256, 256}), true);
}

}  // namespace

Cases stencil_cases() {
  return {{"yee-source", [](Trial& trial) { yee_with_source(trial, tw::f32); }},
          {"yee-source-f64", [](Trial& trial) { yee_with_source(trial, tw::f64); }},
          {"heat", heat},
          {"heat-interior", heat_on_interior},
          {"wave", wave},
          {"lattice-boltzmann", lattice_boltzmann}};
}

}  // namespace bench
