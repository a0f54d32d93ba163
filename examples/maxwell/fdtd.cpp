#include "examples/maxwell/fdtd.hpp"

#include <algorithm>
#include <numbers>

#include "examples/maxwell/grid.hpp"

namespace maxwell {
namespace {

using Complex = std::complex<double>;

// Three samples to a period of the highest frequency about leave nothing to alias.
Index sample_period(const Scene& scene) {
  double highest = 0;
  for (const Source& source : scene.sources) {
    highest = std::max(highest, source.frequency + source.bandwidth);
  }
  for (const Monitor& monitor : scene.monitors) {
    highest = std::max(highest, std::ranges::max(monitor.frequencies));
  }
  return static_cast<Index>(std::clamp(1 / (3 * highest * scene.time_step), 1.0, 1e6));
}

Complex phasor(double frequency, double time) {
  return std::polar(1.0, 2 * std::numbers::pi * frequency * time);
}

}  // namespace

Fdtd::Fdtd(const Scene& scene, tw::DType real, tw::Graph graph, const tw::Options& options)
    : scene_(scene),
      writes_files_(options.ranks.rank() == 0),
      sample_period_(sample_period(scene)),
      graph_(graph, scene, real),
      engine_(graph, options) {
  graph_.write_materials(engine_);
}

double Fdtd::time_of(Field field, Index steps_done) const {
  return (static_cast<double>(steps_done) - (field == Field::magnetic ? 0.5 : 0)) *
         scene_.time_step;
}

// Halfway through the update that the source drives.
double Fdtd::source_time(const Source& source, Index step) const {
  return time_of(source.component.field, step) + scene_.time_step / 2;
}

void Fdtd::advance(Index steps) {
  for (; steps > 0; steps -= FdtdGraph::window)
    advance_within_window(std::min(steps, FdtdGraph::window));
}

// The host computes the waveforms, because devices' sines differ in their last bits.
void Fdtd::advance_within_window(Index steps) {
  std::vector<double> waveforms;
  for (Index step = steps_done_; step < steps_done_ + FdtdGraph::window; ++step) {
    for (const Source& source : scene_.sources)
      waveforms.push_back(source.waveform(source_time(source, step)));
  }
  engine_.write(graph_.waveforms, waveforms);
  engine_.write(graph_.slot, {0});
  const bool samples = !scene_.monitors.empty();
  for (Index left = steps; left > 0;) {
    const Index run =
        samples ? std::min(left, sample_period_ - steps_done_ % sample_period_) : left;
    engine_.run("step", run);
    steps_done_ += run;
    left -= run;
    if (samples && steps_done_ % sample_period_ == 0) sample();
  }
  const std::vector<double> values = engine_.read<double>(graph_.probes);
  recorded_.insert(recorded_.end(), values.begin(),
                   values.begin() + steps * std::ssize(scene_.probes));
}

void Fdtd::sample() {
  for (std::size_t monitor = 0; monitor < scene_.monitors.size(); ++monitor) {
    std::vector<Complex> weights;
    for (const Field field : {Field::electric, Field::magnetic}) {
      for (const double frequency : scene_.monitors[monitor].frequencies) {
        weights.push_back(phasor(frequency, time_of(field, steps_done_)));
      }
    }
    engine_.write(graph_.transforms[monitor].weights, weights);
  }
  engine_.run("sample");
}

std::vector<double> Fdtd::series(std::size_t probe) const {
  std::vector<double> values;
  for (std::size_t at = probe; at < recorded_.size(); at += scene_.probes.size())
    values.push_back(recorded_[at]);
  return values;
}

Fields Fdtd::spectrum(std::size_t monitor) const {
  const Source& source = scene_.sources[0];
  std::vector<Complex> scales;
  for (const double frequency : scene_.monitors[monitor].frequencies) {
    Complex drive = 0;
    for (Index step = 0; step < steps_done_; ++step) {
      const double time = source_time(source, step);
      drive += source.waveform(time) * phasor(frequency, time);
    }
    scales.push_back(static_cast<double>(sample_period_) / drive);
  }
  Fields fields = graph_.transforms[monitor].sums;
  const Tensor scale = profile(scales, 0, fields.tensors[0].dtype()).expand_dims(-1);
  for (Tensor& sum : fields.tensors) sum = sum * scale;
  return fields;
}

}  // namespace maxwell
