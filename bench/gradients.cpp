// Gradients of time loops, beside their forward runs, and a network's training step.
#include <fmt/format.h>

#include "bench/harness/timing.hpp"
#include "bench/maxwell.hpp"
#include "bench/suites.hpp"
#include "examples/acoustic.hpp"

namespace bench {
namespace {

using Pairs = std::vector<std::pair<Tensor, Tensor>>;

constexpr Index checkpoints = 16;

// Times "main", which must leave the gradients, and the forward program as its peer. The check is a
// central difference along the gradient.
void measure_gradient(Trial& trial, const tw::Program& main, const tw::Program& forward,
                      const Tensor& loss, const Pairs& gradients) {
  const Tensor stride = trial.graph.variable("stride", tw::f32, {});
  const Tensor value = trial.graph.variable("loss", tw::f32, {});
  const Tensor slope = trial.graph.variable("slope", tw::f64, {});
  Tensor squares = 0;
  Pairs moves;
  for (const auto& [by, gradient] : gradients) {
    squares = squares + tw::sum(tw::cast(gradient, tw::f64) * gradient);
    moves.emplace_back(by, by + stride * gradient);
  }
  trial.graph.add_program("forward", {forward, tw::assign(value, loss)});
  trial.graph.add_program("move", {tw::assign(moves), tw::assign(slope, squares)});
  trial.record.unit = Unit::microseconds;
  trial.record.work = 1;
  trial.record.bytes = 0;
  tw::Engine& engine = trial.start(main);
  engine.run();
  const auto loss_after = [&](double move) {
    engine.write(stride, move);
    engine.run("move");
    engine.run("forward");
    return engine.item<double>(value);
  };
  const double rise = 0.002 * std::abs(loss_after(0)), step = rise / engine.item<double>(slope);
  const double above = loss_after(step), ratio = (above - loss_after(-2 * step)) / (2 * rise);
  if (!(std::abs(ratio - 1) < 0.02))
    throw tw::Error(fmt::format("central differences give {} times the gradient", ratio));
  trial.record.peers["forward"] = median_seconds([&](Index runs) { engine.run("forward", runs); });
  trial.time();
}

void measure_adjoint(Trial& trial, const tw::Program& forward, const Tensor& loss,
                     const tw::Tensors& parameters) {
  Pairs gradients;
  for (const Tensor& by : parameters)
    gradients.emplace_back(by, trial.output(by.shape(), by.dtype()));
  measure_gradient(trial, tw::adjoint(trial.graph, forward, loss, gradients, checkpoints), forward,
                   loss, gradients);
}

Shape drawn_cube(Trial& trial, Index least, Index most) {
  Shape cells;
  for (int axis = 0; axis < 3; ++axis) cells.push_back(trial.draw(least / 16, most / 16) * 16);
  cells = trial.sized(cells, 3, {64, 64, 64});
  for (Index& extent : cells) extent = std::max<Index>(extent, 48);
  return cells;
}

void acoustic_shot(Trial& trial) {
  const Shape cells = drawn_cube(trial, 256, 320);
  const Tensor speed = trial.input(cells);
  trial.prepare(tw::assign(speed, 0.35 + 0.02 * speed));
  examples::Survey survey;
  for (int axis = 0; axis < 3; ++axis) {
    const Tensor places = tw::uniform(tw::f32, {200}, trial.draw(0, 1000)) * (cells[axis] - 32);
    survey.sources.push_back(tw::full(tw::i64, {1}, cells[axis] / 2));
    survey.receivers.push_back(16 + tw::cast(places, tw::i64));
  }
  const examples::Acoustic shot(trial.graph, speed, survey);
  trial.peers_run("acoustic_gradient", fmt::format(R"("steps": {})", survey.steps));
  measure_adjoint(trial, shot.shoot, tw::sum(shot.traces * shot.traces), {speed});
}

void yee_with_cpml(Trial& trial) {
  constexpr Index steps = 1000;
  maxwell::Scene scene = scene_of(drawn_cube(trial, 176, 208));
  maxwell::Box beside = scene.sources[0].box;
  beside.low[0] = beside.high[0] += 9;
  const maxwell::FdtdGraph fdtd(trial.graph, scene, tw::f32);
  const tw::Tensors variables = randomise(trial, scene, fdtd);
  const Tensor energy = trial.graph.variable("energy", tw::f32, {});
  const Tensor seen = probed(scene, {.box = beside}, fdtd.fields).reshape({});
  Pairs at_rest{{energy, 0}, {fdtd.slot, 0}};
  for (const Tensor& state : fdtd.state) at_rest.emplace_back(state, 0);
  const tw::Program forward{
      tw::assign(at_rest),
      tw::repeat(steps, {fdtd.step, tw::assign(energy, energy + seen * seen)})};
  trial.peers_run("yee_gradient", fmt::format(R"("steps": {}, "pml": {})", steps, scene.pml_cells));
  measure_adjoint(trial, forward, energy, {variables.begin() + 6, variables.end()});
}

// ResNet-18, normalised by the batch's own statistics.
class Classifier {
 public:
  explicit Classifier(Trial& trial) : trial_(trial) {}

  Tensor scores(const Tensor& images) {
    Tensor x = tw::max_pool2d(relu(layer(images, 64, 7, 2)), {{3, 3}, {2, 2}, {1, 1}}).values;
    for (const Index channels : {64, 64, 128, 128, 256, 256, 512, 512}) {
      const Index stride = channels / x.shape()[1];
      const Tensor inner = relu(layer(x, channels, 3, stride)),
                   change = layer(inner, channels, 3, 1);
      x = relu(change + (stride > 1 ? layer(x, channels, 1, stride) : x));
    }
    const Tensor dense = parameter({1000, 512}, 0, 0.04);
    return tw::matmul(tw::mean(x, {2, 3}), dense.transpose()) + parameter({1000}, 0, 0.04);
  }

  tw::Tensors parameters;

 private:
  static Tensor relu(const Tensor& x) { return tw::where(x > 0, x, 0); }

  Tensor parameter(const Shape& shape, double middle, double reach) {
    const Tensor& values = parameters.emplace_back(trial_.input(shape));
    trial_.prepare(tw::assign(values, middle + reach * values));
    return values;
  }

  Tensor layer(const Tensor& x, Index channels, Index taps, Index stride) {
    const Shape shape{channels, x.shape()[1], taps, taps};
    const Tensor weights =
        parameter(shape, 0, std::sqrt(6.0 / static_cast<double>(shape[1] * taps * taps)));
    const Tensor y = tw::conv2d(x, weights, {{stride, stride}, {taps / 2, taps / 2}});
    const Tensor centred = y - tw::mean(y, {0, 2, 3}, true);
    const Tensor variance = tw::mean(centred * centred, {0, 2, 3}, true);
    const Tensor gain = parameter({channels, 1, 1}, 1, 0.1);
    return centred * (gain / tw::sqrt(variance + 1e-5)) + parameter({channels, 1, 1}, 0, 0.1);
  }

  Trial& trial_;
};

// Descent with momentum, at a rate of zero until it is set. So the first velocity is the gradient.
void resnet_training(Trial& trial) {
  const Index batch = trial.sized({trial.draw(6, 10) * 8}, 1, {4})[0];
  const Tensor images = trial.input({batch, 3, 224, 224});
  Classifier network(trial);
  const Tensor scores = network.scores(images),
               margins = scores - tw::stop_gradient(tw::max(scores, {1}, true));
  const Tensor is_label =
      tw::equal(tw::iota(scores.shape(), 0) % 1000, tw::iota(scores.shape(), 1));
  const Tensor loss = tw::mean(tw::log(tw::sum(tw::exp(margins), {1})) -
                               tw::sum(tw::where(is_label, margins, 0), {1}));
  const Tensor rate = trial.graph.variable("rate", tw::f32, {});
  Pairs velocities, gathering, descent;
  for (const Tensor& gradient : tw::grad(loss, network.parameters)) {
    const Tensor& weights = network.parameters[velocities.size()];
    const Tensor velocity =
        velocities.emplace_back(weights, trial.output(weights.shape(), tw::f32)).second;
    gathering.emplace_back(velocity, 0.9 * velocity + gradient);
    descent.emplace_back(weights, weights - rate * velocity);
  }
  trial.peers_run("resnet_training");
  measure_gradient(trial, {tw::assign(gathering), tw::assign(descent)}, {}, loss, velocities);
}

}  // namespace

Cases gradient_cases() {
  return {{"acoustic-gradient", acoustic_shot},
          {"yee-gradient", yee_with_cpml},
          {"resnet-training", resnet_training}};
}

}  // namespace bench
