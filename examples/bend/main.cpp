// Inverse design of a waveguide's right-angled bend, by gradients through the FDTD solver's update.
#include <fmt/core.h>

#include <cmath>
#include <numbers>

#include "examples/adam.hpp"
#include "examples/engine_flags.hpp"
#include "examples/maxwell/grid/grid.hpp"
#include "examples/maxwell/solvers/fdtd_graph.hpp"
#include "examples/maxwell/solvers/transform.hpp"
#include "examples/picture.hpp"
#include "examples/progress.hpp"

namespace maxwell {
namespace {

struct Settings {
  Index iterations = 40, checkpoints = 64;
  std::string picture = "bend.png";
  examples::EngineFlags engine;
};

// In cells. Light comes from the left, and is to leave at the top.
constexpr Index side = 80, guide = 6, design_side = 32, inlet = 14, port = side - inlet,
                steps = 1200;
constexpr double cell_size = 0.05, frequency = 1 / 1.55;  // in micrometres
constexpr double cladding = 2.07, core = 8;               // permittivities
constexpr Component ez{};

Scene empty_scene() {
  return {.cells = {side, side, 1},
          .dimensions = 2,
          .cell_size = cell_size,
          .background = {.permittivity = cladding},
          // With an object, each cell has a coefficient of its own, which the design then sets.
          .objects = {{.material = {.permittivity = core}}},
          // This one only tunes the absorbing layers and shapes the pulse.
          .sources = {{.frequency = frequency, .bandwidth = 0.5}},
          .time_step = 0.9 * cell_size};
}

Tensor in_middle(const Tensor& index, Index width) { return tw::abs(2 * index + 1 - side) < width; }
Tensor permittivity_of(const Tensor& density) {
  return cladding + (core - cladding) * tw::cast(density, tw::f32);
}

// The guided mode is the top eigenvector of d²/dy² + k² ε, which power iteration finds.
tw::Program find_mode(const Tensor& mode) {
  const double k = 2 * std::numbers::pi * frequency * cell_size;
  const Tensor weight = 2 + k * k * permittivity_of(in_middle(tw::iota({side}, 0), guide));
  const Tensor next = tw::shift(mode, {1}) + tw::shift(mode, {-1}) + weight * mode;
  return {tw::assign(mode, 1), tw::repeat(1000, tw::assign(mode, next / tw::max(next)))};
}

// Sends a pulse of the guided mode through a pattern of core, and sums the Fourier transform of
// `watched` at its frequency.
tw::Program simulate(tw::Graph& graph, const FdtdGraph& fdtd, const Tensor& density,
                     const Tensor& watched, const Tensor& spectrum) {
  const Scene scene = empty_scene();
  std::vector<float> pulse;
  std::vector<std::complex<float>> phasors;
  for (Index step = 0; step < steps; ++step) {
    const double time = source_time(scene, scene.sources[0], step);
    pulse.push_back(static_cast<float>(scene.sources[0].waveform(time)));
    phasors.emplace_back(std::polar(1.0, 2 * std::numbers::pi * frequency * time));
  }
  const Tensor coefficient = scene.time_step / cell_size / permittivity_of(density.expand_dims(2));
  const Tensor driven = fdtd.fields[ez][inlet].index(1, 0);
  std::vector<std::pair<Tensor, Tensor>> start{
      {graph.find("ez coefficient"), off_walls(scene, ez, coefficient)}, {spectrum, 0}};
  for (const Tensor& variable : fdtd.state) start.emplace_back(variable, 0);
  return {tw::assign(start), tw::repeat(steps, [&](const Tensor& step) {
            const Tensor phasor = tw::take(tw::constant({steps}, phasors), step);
            return tw::Program{
                fdtd.step,
                tw::assign(driven, driven + graph.find("mode") *
                                                tw::take(tw::constant({steps}, pulse), step)),
                tw::assign(spectrum, spectrum + phasor * watched)};
          })};
}

// The blur keeps features from being too small to make, and a high `sharpness` leaves nothing
// between core and cladding.
Tensor density_of(const Tensor& design, const Tensor& sharpness) {
  const Tensor offset = tw::cast(tw::iota({1, 1, 5, 5}, 2) - 2, tw::f32);
  const Tensor cone = 3 - tw::hypot(offset, offset.permute({0, 1, 3, 2}));
  const Tensor blurred = tw::conv2d(design.reshape({1, 1, design_side, design_side}),
                                    cone / tw::sum(cone), {.padding = {2, 2}})[0][0];
  const Index margin = (side - design_side) / 2;
  const Tensor x = tw::iota({side, side}, 0), y = tw::iota({side, side}, 1);
  const Tensor guides =
      (in_middle(y, guide) & (x < margin)) | (in_middle(x, guide) & (y >= side - margin));
  return guides +
         tw::pad(0.5 + 0.5 * tw::tanh(sharpness * blurred), {{margin, margin}, {margin, margin}});
}

void design_bend(const Settings& settings) {
  if (settings.iterations < 1) throw tw::Error("--iterations must be at least 1");
  const tw::Options options = settings.engine.options();
  const bool speaks = options.ranks.rank() == 0;
  tw::check_writable(settings.picture, options.ranks);

  tw::Graph graph(settings.engine.target());
  const FdtdGraph fdtd(graph, empty_scene(), tw::f32);
  const Tensor design = graph.variable("design", tw::f32, {design_side, design_side});
  const Tensor gradient = graph.variable("gradient", tw::f32, design.shape());
  const Tensor sharpness = graph.variable("sharpness", tw::f32, {});
  const Tensor mode = graph.variable("mode", tw::f32, {side});
  const Tensor spectrum = graph.variable("spectrum", tw::c64, {side, side});
  const Tensor sent = graph.variable("sent", tw::f32, {});
  const auto power_in = [&](const Tensor& line) {
    return tw::pow(tw::abs(tw::sum(mode * line)), 2);
  };

  const Tensor field = fdtd.fields[ez].index(2, 0), density = density_of(design, sharpness);
  const Tensor straight = in_middle(tw::iota({side, side}, 1), guide),
               outlet = spectrum.index(1, port);
  const Tensor passed = power_in(outlet) / sent;
  graph.add_program("calibrate", {find_mode(mode), simulate(graph, fdtd, straight, field, spectrum),
                                  tw::assign(sent, power_in(spectrum[port]))});
  graph.add_program(
      "improve", {tw::adjoint(graph, simulate(graph, fdtd, density, field.index(1, port), outlet),
                              -passed, {{design, gradient}}, settings.checkpoints),
                  examples::adam(graph, design, gradient, 0.04)});
  graph.add_program("verify", simulate(graph, fdtd, density > 0.5, field, spectrum));

  tw::Engine engine(graph, options);
  engine.run("calibrate");
  examples::Progress progress(speaks);
  for (Index done = 1; done <= settings.iterations; ++done) {
    const double fraction = static_cast<double>(done) / static_cast<double>(settings.iterations);
    engine.write(sharpness, 2 * std::pow(20, fraction));
    engine.run("improve");
    progress.show(fraction, fmt::format("{:.1f}% passes", 100 * engine.item<double>(passed)));
  }
  progress.clear();

  engine.run("verify");
  const auto percent = 100 * engine.item<double>(passed);
  const examples::Picture picture{side, side, engine.read<double>(tw::real(spectrum)),
                                  engine.read<double>(density > 0.5)};
  if (!speaks) return;
  picture.save(settings.picture);
  fmt::print(
      "Made of core and cladding alone, the bend passes {:.1f}% of the guided power.\n"
      "It took {:.0f} s. {} shows it, with the light in it.\n",
      percent, progress.seconds(), settings.picture);
}

}  // namespace
}  // namespace maxwell

int main(int argc, char** argv) {
  maxwell::Settings settings;
  return cli::execute(
      {"tilewright-bend", "Design a waveguide bend",
       settings.engine.after(
           {{"--iterations", &settings.iterations, "Of the optimiser"},
            {"--checkpoints", &settings.checkpoints, "Copies of the fields to keep"},
            {"--picture", &settings.picture, "The PNG file to write"}}),
       [&] { maxwell::design_bend(settings); }},
      argc, argv);
}
