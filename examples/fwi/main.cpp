// Full-waveform inversion: finds the speed of sound inside a ring of receivers from what they heard
// of a few shots.
#include <fmt/core.h>

#include <numbers>

#include "examples/acoustic.hpp"
#include "examples/adam.hpp"
#include "examples/engine_flags.hpp"
#include "examples/picture.hpp"
#include "examples/progress.hpp"

namespace examples {
namespace {

using tw::Index, tw::Tensor;

struct Settings {
  Index cells = 112, shots = 6, iterations = 50, checkpoints = 32;
  std::string picture = "fwi.png";
  EngineFlags engine;
};

constexpr double background = 0.4;  // cells a step

// A fast body and a slow one.
Tensor true_speed(Index cells) {
  const auto body = [&](double x, double y, double radius) {
    const auto at = [&](int axis) {
      return tw::cast(tw::iota({cells, cells}, axis), tw::f32) / cells;
    };
    return 0.5 - 0.5 * tw::tanh(60 * (tw::hypot(at(0) - x, at(1) - y) - radius));
  };
  return background * (1 + 0.08 * body(0.55, 0.6, 0.11) - 0.06 * body(0.42, 0.36, 0.09));
}

Survey ring(Index cells, Index shots) {
  Survey survey{.steps = 4 * cells};
  const auto around = [&](Index count) {
    const double middle = static_cast<double>(cells) / 2,
                 radius = middle - static_cast<double>(survey.sponge);
    const Tensor angle =
        tw::cast(tw::iota({count}, 0), tw::f32) * 2 * std::numbers::pi / count + 0.1;
    return tw::Tensors{tw::cast(middle + radius * tw::cos(angle), tw::i64),
                       tw::cast(middle + radius * tw::sin(angle), tw::i64)};
  };
  survey.sources = around(shots);
  survey.receivers = around(cells / 2);
  return survey;
}

void invert(const Settings& settings) {
  const Index n = settings.cells;
  if (n < 48 || settings.shots < 1 || settings.iterations < 1)
    throw tw::Error("--cells must be at least 48, and --shots and --iterations at least 1");
  const tw::Options options = settings.engine.options();
  const bool speaks = options.ranks.rank() == 0;
  tw::check_writable(settings.picture, options.ranks);

  tw::Graph graph(settings.engine.target());
  const Tensor speed = graph.variable("speed", tw::f32, {n, n});
  const Tensor gradient = graph.variable("gradient", tw::f32, {n, n});
  const Acoustic model(graph, speed, ring(n, settings.shots));
  const Tensor observed = graph.variable("observed", tw::f32, model.traces.shape());
  const Tensor misfit = 0.5 * tw::sum(tw::pow(model.traces - observed, 2));
  graph.add_program("observe", {tw::assign(speed, true_speed(n)), model.shoot,
                                tw::assign({{observed, model.traces}, {speed, background}})});
  graph.add_program("improve", {tw::adjoint(graph, model.shoot, misfit, {{speed, gradient}},
                                            settings.checkpoints),
                                adam(graph, speed, gradient, 0.005 * background)});

  tw::Engine engine(graph, options);
  engine.run("observe");
  Progress progress(speaks);
  double first = 0, last = 0;
  for (Index done = 1; done <= settings.iterations; ++done) {
    engine.run("improve");
    last = engine.item<double>(misfit);
    if (done == 1) first = last;
    progress.show(static_cast<double>(done) / static_cast<double>(settings.iterations),
                  fmt::format("misfit {:.3g}", last));
  }
  progress.clear();

  const auto both = engine.read<double>(tw::concat({true_speed(n), speed}) - background);
  if (!speaks) return;
  Picture{2 * n, n, both, std::vector<double>(both.size())}.save(settings.picture);
  fmt::print(
      "The misfit fell {:.0f} times, from {:.3g} to {:.3g}, in {:.0f} s.\n"
      "{} shows the true model, and beside it the one found.\n",
      first / last, first, last, progress.seconds(), settings.picture);
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  examples::Settings settings;
  return cli::execute({"tilewright-fwi", "Invert seismic traces for the speed of sound",
                       settings.engine.after(
                           {{"--cells", &settings.cells, "Along each side"},
                            {"--shots", &settings.shots, "How many sources"},
                            {"--iterations", &settings.iterations, "Of the optimiser"},
                            {"--checkpoints", &settings.checkpoints, "Copies of the wave to keep"},
                            {"--picture", &settings.picture, "The PNG file to write"}}),
                       [&] { examples::invert(settings); }},
                      argc, argv);
}
