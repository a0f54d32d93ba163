// The simplest kernels, and the simulator.
#include <fmt/core.h>
#include <algorithm>
#include <functional>

#include "bench/cpu_loops.hpp"
#include "bench/harness/chunks.hpp"
#include "bench/harness/timing.hpp"
#include "bench/suites.hpp"

namespace bench {
namespace {

using Floats = std::vector<float>;

constexpr Index vector_length = 1 << 28;

// Times a C++ loop over copies of the inputs, when the device is a CPU.
template <class Loop, class... Tensors>
void race(Trial& trial, Loop loop, const Tensors&... inputs) {
  if (!trial.on_cpu()) return;
  const std::array values = {trial.engine().read<float>(inputs)...};
  trial.record.peers[cpu::peer] = median_seconds([&] { std::apply(loop, values); });
}

void check_peer(Trial& trial, double value, const Expected& expected) {
  if (trial.on_cpu() &&
      std::abs(value - expected.value) > f32_rounding * std::sqrt(expected.squares)) {
    throw tw::Error(fmt::format("the C++ peer gave {} for {}", value, expected.value));
  }
}

void add(Trial& trial) {
  const Shape shape = trial.sized({vector_length});
  const Tensor a = trial.input(shape), b = trial.input(shape);
  const auto oracle = [&](const Shape& i) { return float(trial.at(a, i) + trial.at(b, i)); };
  trial.peers_run("add");
  trial.measure(a + b, oracle, same_bits);

  Floats out(trial.on_cpu() ? a.size() : 0);
  race(trial, [&](const Floats& x, const Floats& y) { cpu::add(x, y, out); }, a, b);
  if (trial.on_cpu()) check_peer(trial, out.back(), oracle({shape[0] - 1}));
}

void broadcast_subtract(Trial& trial) {
  const Shape shape = trial.sized({16384, 16384});
  const Tensor a = trial.input(shape), row = trial.input({shape[1]});
  const auto oracle = [&](const Shape& i) { return float(trial.at(a, i) - trial.at(row, {i[1]})); };
  trial.peers_run("subtract");
  trial.measure(a - row, oracle, same_bits);

  Floats out(trial.on_cpu() ? a.size() : 0);
  race(trial, [&](const Floats& x, const Floats& y) { cpu::subtract_row(x, y, out); }, a, row);
  if (trial.on_cpu()) check_peer(trial, out.back(), oracle({shape[0] - 1, shape[1] - 1}));
}

void sum(Trial& trial) {
  const Tensor a = trial.input(trial.sized({vector_length}));
  Expected total;
  const auto oracle = [&](const Shape&) {
    for_each_element<float>(trial, [&](Index, double x) { total.add(x); }, a);
    return total;
  };
  trial.peers_run("sum_over", R"("axes": [0])");
  trial.measure(tw::sum(a), oracle, f32_rounding);

  double result = 0;
  race(trial, [&](const Floats& x) { result = cpu::sum(x); }, a);
  check_peer(trial, result, total);
}

void dot(Trial& trial) {
  const Shape shape = trial.sized({vector_length});
  const Tensor a = trial.input(shape), b = trial.input(shape);
  Expected total;
  const auto oracle = [&](const Shape&) {
    for_each_element<float>(trial, [&](Index, double x, double y) { total.add(x * y); }, a, b);
    return total;
  };
  trial.peers_run("matmul");
  trial.measure(tw::dot(a, b), oracle, f32_rounding);

  double result = 0;
  race(trial, [&](const Floats& x, const Floats& y) { result = cpu::dot(x, y); }, a, b);
  check_peer(trial, result, total);
}

void yee(Trial& trial) {
  yee_case(trial, tw::f32, trial.sized({800, 256, 256}, 3, {256, 256, 256}), false);
}

// The host runs the simulator, whatever the device.
void time_simulator(Trial& trial, tw::Engine& engine, const Shape& cells, Index steps,
                    const std::function<void()>& run_loops) {
  Record& record = trial.record;
  record.inputs = {{cells, tw::f32}};
  record.unit = Unit::gigacells;
  record.work = static_cast<double>(steps * volume(cells));
  record.seconds = median_seconds([&] { engine.run(); });
  record.peers[cpu::peer] = median_seconds(run_loops);
}

void simulated_yee(Trial& trial) {
  constexpr Index steps = 4;
  const Shape cells = trial.sized({128, 128, 128}, 3, {128, 128, 128});
  tw::Graph graph(tw::Target::preset("ipu-mk2"));
  const examples::Yee fields(graph, tw::f32, cells);
  graph.add_program("prepare", fields.randomise(trial.setup().conditions.seed));
  graph.add_program("main", tw::repeat(steps, fields.step));

  tw::Engine engine(graph, {.backend = tw::Backend::simulator});
  engine.run("prepare");
  examples::YeeLoops<float> loops(engine, fields);
  const auto run_loops = [&] {
    for (Index step = 0; step < steps; ++step) cpu::step(loops);
  };
  engine.run();
  run_loops();
  const examples::YeeLoops<float> simulated(engine, fields);
  if (simulated.e != loops.e || simulated.h != loops.h) {
    throw tw::Error("the fields differ from plain loops");
  }
  time_simulator(trial, engine, cells, steps, run_loops);
}

void simulated_heat(Trial& trial) {
  constexpr Index steps = 4;
  Shape cells = trial.sized({256, 256, 256}, 3, {256, 256, 256});
  for (Index& extent : cells) extent = std::max<Index>(trial.draw(extent * 3 / 4, extent), 3);
  tw::Graph graph(tw::Target::preset("ipu-mk2"));
  const Tensor u = graph.variable("u", tw::f32, cells);
  graph.add_program("prepare", tw::assign(u, tw::uniform(tw::f32, cells, trial.draw(0, 1000))));
  const auto at = [&](Index i, Index j, Index k) {
    return u.slice({{i, cells[0] - 2 + i}, {j, cells[1] - 2 + j}, {k, cells[2] - 2 + k}});
  };
  const Tensor ring =
      at(2, 1, 1) + at(0, 1, 1) + at(1, 2, 1) + at(1, 0, 1) + at(1, 1, 2) + at(1, 1, 0);
  graph.add_program("main",
                    tw::repeat(steps, tw::assign(at(1, 1, 1), 0.4F * at(1, 1, 1) + 0.1F * ring)));

  tw::Engine engine(graph, {.backend = tw::Backend::simulator});
  engine.run("prepare");
  Floats values = engine.read<float>(u), next = values;
  const auto run_loops = [&] {
    for (Index step = 0; step < steps; ++step) {
      cpu::heat(values, cells, next);
      std::swap(values, next);
    }
  };
  engine.run();
  run_loops();
  const auto agree = [](float a, float b) { return std::abs(a - b) <= f32_rounding; };
  if (!std::ranges::equal(engine.read<float>(u), values, agree))
    throw tw::Error("the C++ loops give other values");
  time_simulator(trial, engine, cells, steps, run_loops);
}

}  // namespace

Cases core_cases() {
  return {{"add", add},
          {"broadcast-subtract", broadcast_subtract},
          {"sum", sum},
          {"dot", dot},
          {"yee", yee},
          {"simulated-yee", simulated_yee},
          {"simulated-heat", simulated_heat}};
}

}  // namespace bench
