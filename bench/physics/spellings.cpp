// Natural spellings, each beside a twin that is contorted by hand to be quick.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <optional>

#include "bench/harness/timing.hpp"
#include "bench/physics/heat.hpp"
#include "bench/suites.hpp"

namespace bench {
namespace {

using tw::Boundary, tw::Program, tw::Tensors, tw::assign;

struct Twins {
  Program natural, twin;
  std::optional<Tensor> result = {};  // which both leave the same, unless they only do as much work
};

Shape drawn(Trial& trial, const Shape& for_gpu, const Shape& for_cpu, Index multiple = 1) {
  Shape shape = trial.sized(for_gpu, static_cast<int>(for_gpu.size()), for_cpu);
  for (Index& extent : shape)
    extent =
        std::max<Index>(trial.draw(extent * 9 / 10, extent * 11 / 10) / multiple, 4) * multiple;
  return shape;
}
Shape line(Trial& trial) { return drawn(trial, {1 << 26}, {1 << 21}); }
Shape square(Trial& trial) { return drawn(trial, {8192, 8192}, {1448, 1448}, 2); }
Shape cube(Trial& trial) { return drawn(trial, {512, 512, 512}, {176, 176, 176}, 2); }

Twins formulas(Trial& trial, const Tensor& natural, const Tensor& twin) {
  const Tensor y = trial.output(natural.shape(), natural.dtype());
  return {assign(y, natural), assign(y, twin), y};
}

// ---- Arithmetic ---------------------------------------------------------------------------------

using Function = Tensor (*)(const Tensor&);

std::function<Twins(Trial&)> pointwise(Function natural, Function twin) {
  return [=](Trial& trial) {
    const Tensor x = trial.input(line(trial));
    return formulas(trial, natural(x), twin(x));
  };
}

// ---- Heat ---------------------------------------------------------------------------------------

Twins loops(const Program& natural, const Program& twin, const std::optional<Tensor>& result = {}) {
  return {tw::repeat(12, natural), tw::repeat(12, twin), result};
}

const Boundary zero = Boundary::constant(0);

// The twin of each is heat by `shift`, with zeros outside.
std::function<Twins(Trial&)> heat_by(const std::function<Program(Trial&, const Tensor&)>& step) {
  return [=](Trial& trial) {
    const Tensor u = trial.input(cube(trial));
    return loops(step(trial, u), assign(u, heated(u, zero)));
  };
}

std::function<Twins(Trial&)> heat_shifted(Boundary boundary) {
  return heat_by([=](Trial&, const Tensor& u) { return assign(u, heated(u, boundary)); });
}

std::function<Twins(Trial&)> heat_padded(Boundary boundary) {
  return [=](Trial& trial) {
    const Tensor u = trial.input(cube(trial));
    return loops(assign(u, heated_interior(pad(u, {{1, 1}, {1, 1}, {1, 1}}, boundary))),
                 assign(u, heated(u, boundary)), u);
  };
}

Program on_interior(Trial&, const Tensor& u) { return assign(interior(u), heated_interior(u)); }

Program with_ghost_cells(Trial& trial, const Tensor& u) {
  std::vector<Program> steps;
  for (int axis = 0; axis < 3; ++axis) {
    steps.push_back(assign(u.index(axis, 0), u.index(axis, 1)));
    steps.push_back(assign(u.index(axis, -1), u.index(axis, -2)));
  }
  return {tw::sequence(steps), on_interior(trial, u)};
}

Program with_survey(Trial& trial, const Tensor& u) {
  const Tensor noise = trial.input({2, 200}), traces = trial.output({12, 200}, tw::f32);
  const Tensor at = trial.output({2, 200}, tw::i64), time = trial.output({}, tw::i32);
  trial.prepare(assign(at, cast(abs(noise) * (u.size() - 1), tw::i64) % u.size()));
  const Tensor flat = u.flatten();
  return {assign(u, heated(u, zero)), assign(flat, scatter_add(flat, at[0], noise[0])),
          assign(traces, scatter(traces, time, take(flat, at[1]))), assign(time, (time + 1) % 12)};
}

Twins material_table(Trial& trial) {
  const Shape cells = cube(trial);
  const Tensor u = trial.input(cells), table = trial.input({16});
  const Tensor material = trial.output(cells, tw::u8), rate = trial.output(cells, tw::f32);
  trial.prepare({assign({{table, 0.1 * abs(table)}, {material, cast(abs(u) * 15, tw::u8)}}),
                 assign(rate, take(table, material))});
  return loops(assign(u, heated(u, zero, take(table, material))), assign(u, heated(u, zero, rate)),
               u);
}

Twins periodic_4d(Trial& trial) {
  const Shape n = drawn(trial, {128, 128, 128, 128}, {48, 48, 48, 48});
  const Tensor u = trial.input(n), v = trial.input({n[0] * n[1], n[2], n[3]});
  return loops(assign(u, heated(u, Boundary::periodic())),
               assign(v, heated(v, Boundary::periodic())));
}

Twins batch_of(Trial& trial, const Shape& cells) {
  const Tensor u = trial.input(cells);
  Shape merged(cells.begin() + 1, cells.end());
  merged[0] *= cells[0];
  const Tensor v = trial.input(merged);
  return loops(assign(u, heated(u, zero, 0.1, 1)), assign(v, heated(v, zero)));
}

// ---- Stacks -------------------------------------------------------------------------------------

Twins deposit(Trial& trial) {
  constexpr Index n = 512;
  const Index count = drawn(trial, {1 << 22}, {1 << 18})[0];
  const Tensor x = abs(trial.input({2, count})) * n, cell = cast(floor(x), tw::i32),
               part = x - floor(x);
  const Tensor density = trial.input({n * n});
  const Tensor cells = trial.output({4, count}, tw::i32),
               shares = trial.output({4, count}, tw::f32);
  Tensors at, weights;
  for (const Index i : {0, 1}) {
    for (const Index j : {0, 1}) {
      at.push_back((cell[0] + i) % n * n + (cell[1] + j) % n);
      weights.push_back((i == 0 ? 1 - part[0] : part[0]) * (j == 0 ? 1 - part[1] : part[1]));
    }
  }
  return {assign(density, scatter_add(density, stack(at), stack(weights))),
          {assign({{cells, stack(at)}, {shares, stack(weights)}}),
           assign(density, scatter_add(density, cells, shares))},
          density};
}

Tensor every_other(const Tensor& x, Index corner) {
  std::vector<tw::Range> ranges;
  for (int axis = 0; axis < x.ndim(); ++axis) ranges.push_back({(corner >> axis) & 1, {}, 2});
  return x.slice(ranges);
}

Tensor towards(const Tensor& x, int axis, Index side) {
  return 0.75 * x + 0.25 * rolled(x, axis, 2 * side - 1);
}

Twins prolongation(Trial& trial) {
  const Shape n = cube(trial);
  const Tensor coarse = trial.input({n[0] / 2, n[1] / 2, n[2] / 2}),
               fine = trial.output(n, tw::f32);
  Tensor grown = coarse;
  for (int axis = 0; axis < 3; ++axis) {
    Shape doubled = grown.shape();
    doubled[axis] *= 2;
    grown =
        tw::stack({towards(grown, axis, 0), towards(grown, axis, 1)}, axis + 1).reshape(doubled);
  }
  std::vector<Program> stores;
  for (Index corner = 0; corner < 8; ++corner) {
    Tensor value = coarse;
    for (int axis = 0; axis < 3; ++axis) value = towards(value, axis, (corner >> axis) & 1);
    stores.push_back(assign(every_other(fine, corner), value));
  }
  return {assign(fine, grown), tw::sequence(stores), fine};
}

Twins restriction(Trial& trial) {
  const Shape n = square(trial);
  const Tensor x = trial.input(n);
  return formulas(
      trial, mean(x.reshape({n[0] / 2, 2, n[1] / 2, 2}), {1, 3}),
      0.25 * (every_other(x, 0) + every_other(x, 1) + every_other(x, 2) + every_other(x, 3)));
}

Twins upsampling(Trial& trial) {
  const Shape n = square(trial);
  const Tensor x = trial.input({n[0] / 2, 1, n[1] / 2, 1}), y = trial.output(n, tw::f32);
  std::vector<Program> stores;
  for (Index corner = 0; corner < 4; ++corner)
    stores.push_back(assign(every_other(y, corner), x.reshape({n[0] / 2, n[1] / 2})));
  return {assign(y, x.broadcast_to({n[0] / 2, 2, n[1] / 2, 2}).reshape(n)), tw::sequence(stores),
          y};
}

Twins interleaving(Trial& trial) {
  const Shape n = line(trial);
  const Tensor a = trial.input(n), b = trial.input(n), y = trial.output({2 * n[0]}, tw::f32);
  return {assign(y, tw::stack({a + b, a - b}, 1).flatten()),
          assign({{every_other(y, 0), a + b}, {every_other(y, 1), a - b}}), y};
}

Twins cross_product(Trial& trial) {
  const Index n = line(trial)[0] / 4;
  const Tensor a = trial.input({3, n}), b = trial.input({3, n}), y = trial.output({3, n}, tw::f32);
  std::vector<Program> rows;
  for (Index k = 0; k < 3; ++k)
    rows.push_back(assign(y[k], a[(k + 1) % 3] * b[(k + 2) % 3] - a[(k + 2) % 3] * b[(k + 1) % 3]));
  return {assign(y, rolled(a, 0, 1) * rolled(b, 0, 2) - rolled(a, 0, 2) * rolled(b, 0, 1)),
          tw::sequence(rows), y};
}

// ---- Small axes ---------------------------------------------------------------------------------

Twins matrix_at_each_site(Trial& trial, tw::DType dtype, bool is_last) {
  const Index n = line(trial)[0] / 8;
  const Tensor m =
      is_last ? trial.input({n, 3, 3}, dtype).permute({1, 2, 0}) : trial.input({3, 3, n}, dtype);
  const Tensor v = is_last ? trial.input({n, 3}, dtype).transpose() : trial.input({3, n}, dtype);
  Tensors rows;
  for (Index k = 0; k < 3; ++k) rows.push_back(m[k][0] * v[0] + m[k][1] * v[1] + m[k][2] * v[2]);
  return formulas(trial, tw::einsum(is_last ? "abn,bn->na" : "abn,bn->an", {m, v}),
                  stack(rows, is_last ? 1 : 0));
}

Twins normalising(Trial& trial) {
  const Tensor v = trial.input({3, line(trial)[0] / 2});
  const Tensor length = sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
  return formulas(trial, v / sqrt(sum(v * v, {0})),
                  tw::stack({v[0] / length, v[1] / length, v[2] / length}));
}

Twins sum_of_components(Trial& trial) {
  const Shape n = square(trial);
  const Tensor f = trial.input({4, n[0], n[1]});
  const auto streamed = [&](const Tensor& total) {
    Tensors next;
    for (int q = 0; q < 4; ++q)
      next.push_back(rolled(0.5 * f[q] + 0.125 * total, q / 2, q % 2 * 2 - 1));
    return assign(f, stack(next));
  };
  return loops(streamed(sum(f, {0})), streamed(f[0] + f[1] + f[2] + f[3]), f);
}

// ---- Lookups and sweeps -------------------------------------------------------------------------

Twins interpolation(Trial& trial) {
  constexpr Index n = 64;
  const Tensor x = abs(trial.input(line(trial))) * (n - 2), table = trial.input({n});
  const Tensor cell = cast(x, tw::i32), part = x - cast(cell, tw::f32);
  const Tensor low = trial.output(x.shape(), tw::f32), high = trial.output(x.shape(), tw::f32);
  Twins twins = formulas(trial, (1 - part) * take(table, cell) + part * take(table, cell + 1),
                         (1 - part) * low + part * high);
  twins.twin = {assign({{low, take(table, cell)}, {high, take(table, cell + 1)}}), twins.twin};
  return twins;
}

Twins red_black(Trial& trial) {
  const Shape n = square(trial);
  const Tensor u = trial.input(n), is_red = trial.output(n, tw::boolean);
  const Tensor parity = equal((tw::iota(n, 0) + tw::iota(n, 1)) % 2, 0),
               next = heated(u, zero, 0.25);
  trial.prepare(assign(is_red, parity));
  const auto sweep = [&](const Tensor& red) {
    return Program{assign(u, where(red, next, u)), assign(u, where(red, u, next))};
  };
  return loops(sweep(parity), sweep(is_red), u);
}

Twins sweep_along_last_axis(Trial& trial) {
  const Index n = square(trial)[0];
  const Tensor u = trial.input({n, n}), k = abs(trial.input({n, n})),
               y = trial.output({n, n}, tw::f32);
  const auto along = [&](int axis) {
    return assign(y, solve_tridiagonal(-k, 1 + 2 * k, -k, u, axis));
  };
  return {along(1), along(0)};
}

// ---- Timing -------------------------------------------------------------------------------------

// A CPU's cores may be shared, so there it is the processor's time, of all threads together.
double seconds_to_run(Trial& trial, const std::string& program) {
  tw::Engine& engine = trial.engine();
  if (!trial.on_cpu()) return median_seconds([&](Index runs) { engine.run(program, runs); });
  std::vector<double> times;
  for (int sample = 0; sample < 5; ++sample) {
    const std::clock_t start = std::clock();
    engine.run(program);
    times.push_back(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return median(times);
}

void measure_twins(Trial& trial, const Twins& twins) {
  trial.graph.add_program("twin", twins.twin);
  tw::Engine& engine = trial.start(twins.natural);
  const auto result_of = [&](const char* program) {
    engine.run("prepare");
    engine.run(program);
    return twins.result ? trial.read_parts(*twins.result) : std::vector<double>();
  };
  check_close(result_of("main"), result_of("twin"), "its twin");
  trial.record.unit = Unit::microseconds;
  trial.record.work = 1;
  trial.record.bytes = 0;
  trial.record.seconds = seconds_to_run(trial, "main");
  trial.record.peers["twin"] = seconds_to_run(trial, "twin");
}

}  // namespace

Cases spelling_cases() {
  using X = const Tensor&;
  const std::vector<std::pair<const char*, std::function<Twins(Trial&)>>> all{
      {"remainder", pointwise([](X x) { return x * 9 % 0.5; },
                              [](X x) { return x * 9 - 0.5 * floor(x * 9 / 0.5); })},
      {"fmod", pointwise([](X x) { return fmod(x * 9, 0.5); },
                         [](X x) { return x * 9 - 0.5 * trunc(x * 9 / 0.5); })},
      {"cube", pointwise([](X x) { return pow(x, 3); }, [](X x) { return x * x * x; })},
      {"inverse-square",
       pointwise([](X x) { return pow(x + 2, -2); }, [](X x) { return 1 / ((x + 2) * (x + 2)); })},
      {"polynomial", pointwise([](X x) { return pow(x, 5) - 2 * pow(x, 4) + x; },
                               [](X x) { return ((x - 2) * x * x * x + 1) * x; })},
      {"root", pointwise([](X x) { return pow(x + 1, 0.5); }, [](X x) { return sqrt(x + 1); })},
      {"mask", pointwise([](X x) { return x * (x > 0); }, [](X x) { return maximum(x, 0); })},
      {"heat-periodic", heat_shifted(Boundary::periodic())},
      {"heat-clamped", heat_shifted(Boundary::clamp())},
      {"heat-mirrored", heat_shifted(Boundary::mirror())},
      {"heat-interior", heat_by(on_interior)},
      {"heat-ghost-cells", heat_by(with_ghost_cells)},
      {"heat-survey", heat_by(with_survey)},
      {"heat-pad", heat_padded(zero)},
      {"heat-pad-periodic", heat_padded(Boundary::periodic())},
      {"heat-pad-clamped", heat_padded(Boundary::clamp())},
      {"heat-table", material_table},
      {"heat-4d", periodic_4d},
      {"heat-batch-2d", [](Trial& trial) { return batch_of(trial, cube(trial)); }},
      {"heat-batch-3d",
       [](Trial& trial) {
         return batch_of(trial, drawn(trial, {8, 256, 256, 256}, {5, 100, 100, 100}));
       }},
      {"deposit", deposit},
      {"prolongation", prolongation},
      {"restriction", restriction},
      {"upsampling", upsampling},
      {"interleaving", interleaving},
      {"cross-product", cross_product},
      {"einsum", [](Trial& trial) { return matrix_at_each_site(trial, tw::f32, false); }},
      {"einsum-complex", [](Trial& trial) { return matrix_at_each_site(trial, tw::c64, false); }},
      {"einsum-last-axes", [](Trial& trial) { return matrix_at_each_site(trial, tw::f32, true); }},
      {"normalising", normalising},
      {"sum-of-components", sum_of_components},
      {"interpolation", interpolation},
      {"red-black", red_black},
      {"sweep-last-axis", sweep_along_last_axis}};
  Cases cases;
  for (const auto& spelling : all) {
    cases.push_back(
        {fmt::format("spellings/{}", spelling.first),
         [build = spelling.second](Trial& trial) { measure_twins(trial, build(trial)); }});
  }
  return cases;
}

}  // namespace bench
