// What small steps and starting up cost.
#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "bench/harness/timing.hpp"
#include "bench/suites.hpp"

namespace bench {
namespace {

// Each step reads the far end of the step before, so no two can be fused.
void tiny_steps(Trial& trial, bool counted_on_device, const tw::Schedule& schedule = {}) {
  constexpr Index size = 4096, steps = 1000;
  const Tensor x = trial.input({size}), push = trial.input({size});
  const tw::Program step = tw::assign(x, 0.999F * x.reverse(0) + push);
  const Tensor count = trial.output({}, tw::i32);
  trial.record.unit = Unit::microseconds;
  trial.record.work = steps;
  trial.record.bytes = 0;
  trial.peers_run("tiny_steps", fmt::format(R"("steps": {})", steps));
  const tw::Program counted = {tw::assign(count, 0),
                               tw::while_loop(count < steps, {step, tw::assign(count, count + 1)})};
  tw::Engine& engine = trial.start(counted_on_device ? counted : tw::repeat(steps, step), schedule);

  std::vector<float> expected = engine.read<float>(x);
  const std::vector<float> pushes = engine.read<float>(push);
  for (Index pass = 0; pass < steps; ++pass) {
    std::ranges::reverse(expected);
    for (Index i = 0; i < size; ++i) expected[i] = 0.999F * expected[i] + pushes[i];
  }
  engine.run();
  if (engine.read<float>(x) != expected) throw tw::Error("the values differ from plain loops");
  trial.time();
}

// From an empty graph to a checked result.
double seconds_to_softmax(Trial& outer, double sharpness) {
  Record record{.name = outer.record.name};
  Trial trial(outer.setup(), record);
  Tensor x, y;
  const double seconds = seconds_of([&] {
    x = trial.input(trial.sized({65536, 4096}));
    y = trial.output(x.shape(), tw::f32);
    trial.start(tw::assign(y, tw::softmax(sharpness * x))).run();
  });
  const auto oracle = [&](const Shape& i) {
    double total = 0;
    for (const double value : trial.read(x[i[0]])) total += std::exp(sharpness * value);
    return std::exp(sharpness * trial.at(x, i)) / total;
  };
  trial.check(y, oracle, f32_rounding, 4);
  outer.record.inputs = record.inputs;
  return seconds;
}

// A constant that no run has used before misses every cache, the driver's too.
void start(Trial& trial, bool warm) {
  const auto fresh_constant = [] { return 1 + std::random_device()() * 0x1p-32; };
  trial.start(tw::assign(trial.output({}, tw::f32), 1)).run();  // keeps the device open
  const double known = fresh_constant();
  if (warm) seconds_to_softmax(trial, known);
  std::vector<double> samples(3);
  for (double& sample : samples)
    sample = seconds_to_softmax(trial, warm ? known : fresh_constant());

  trial.record.unit = Unit::microseconds;
  trial.record.work = 1;
  trial.record.bytes = 0;
  trial.record.seconds = median(samples);
  if (!warm) trial.peers_run("cold_softmax");
}

// A host loop that asks for one formula, with a new number or at a new place each time.
void host_loop(Trial& trial, bool moves) {
  constexpr Index size = 4096, calls = 10000;
  const Tensor x = trial.input({size});
  tw::Engine& engine = trial.start(tw::assign(trial.output({}, tw::f32), 1));
  const std::vector<float> values = engine.read<float>(x);
  std::vector<double> samples;
  for (Index call = 0; call < calls; ++call) {
    const float threshold = static_cast<float>(call) / calls;
    const Index at = call % size;
    float got = 0;
    samples.push_back(seconds_of(
        [&] { got = engine.item<float>(moves ? x[at] - x[0] : tw::sum(x > threshold)); }));
    const auto count = std::ranges::count_if(values, [&](float one) { return one > threshold; });
    if (got != (moves ? values[at] - values[0] : static_cast<float>(count)))
      throw tw::Error("the values differ from plain loops");
  }
  trial.record.unit = Unit::microseconds;
  trial.record.work = 1;
  trial.record.bytes = 0;
  trial.record.seconds = median(samples);
}

}  // namespace

Cases latency_cases() {
  return {{"tiny-repeat", [](Trial& trial) { tiny_steps(trial, false); }},
          {"tiny-while", [](Trial& trial) { tiny_steps(trial, true); }},
          {"tiny-launches",
           [](Trial& trial) { tiny_steps(trial, false, {.all = {{"passes_per_launch", 1}}}); }},
          {"item-new-number", [](Trial& trial) { host_loop(trial, false); }},
          {"item-new-place", [](Trial& trial) { host_loop(trial, true); }},
          {"cold-start", [](Trial& trial) { start(trial, false); }},
          {"warm-start", [](Trial& trial) { start(trial, true); }}};
}

}  // namespace bench
