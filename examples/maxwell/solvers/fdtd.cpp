#include "examples/maxwell/solvers/fdtd.hpp"

#include <algorithm>
#include <cmath>
#include <complex>

#include "examples/maxwell/grid/grid.hpp"
#include "examples/maxwell/solvers/transform.hpp"

namespace maxwell {
namespace {

// The monitors are measured each time the run has grown by a 64th, so these span over a third of
// it.
constexpr Index history_rows = 64;
constexpr double unmeasured = -1;

// The numbers of the samples after which that happens, up to `last`.
std::vector<Index> measured_samples(Index last) {
  std::vector<Index> samples;
  for (Index due = 1; due <= last; due += std::max<Index>(due / 64, 1)) samples.push_back(due);
  return samples;
}

Parameters::Kind parameters_for(const tw::Options& options) {
  const bool is_one_device = options.backend == tw::Backend::opencl && options.ranks.size() == 1 &&
                             options.devices.size() <= 1;
  return is_one_device ? Parameters::Kind::variables : Parameters::Kind::constants;
}

}  // namespace

Fdtd::Fdtd(const Scene& scene, tw::DType real, tw::Graph graph, const tw::Options& options)
    : scene_(scene),
      writes_files_(options.ranks.rank() == 0),
      sample_period_(sample_period(scene)),
      graph_(graph, scene, real, parameters_for(options)),
      engine_(graph, options) {
  graph_.write_scene(engine_);
  if (!scene.monitors.empty())
    history_.resize(history_rows * graph_.intensities.size(), unmeasured);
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
      waveforms.push_back(source.waveform(source_time(scene_, source, step)));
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
  auto value = values.begin();
  for (Index step = 0; step < steps; ++step) {
    const std::size_t row = recorded_.size();
    recorded_.resize(row + scene_.probes.size());
    for (const auto& [probe, weight] : graph_.taps) recorded_[row + probe] += weight * *value++;
  }
}

void Fdtd::sample() {
  for (std::size_t monitor = 0; monitor < scene_.monitors.size(); ++monitor) {
    engine_.write(graph_.transforms[monitor].weights,
                  sample_weights(scene_, scene_.monitors[monitor], steps_done_));
  }
  engine_.run("sample");
  const Index number = steps_done_ / sample_period_;
  if (measured_samples(number).back() != number) return;
  const std::vector<double> row = measure();
  history_.erase(history_.begin(), history_.begin() + std::ssize(row));
  history_.insert(history_.end(), row.begin(), row.end());
}

// About the field that the strongest source makes. Squares of fields are taken in this unit, so
// that they stay within f32 whatever the scene's own.
double Fdtd::field_unit() const {
  double unit = 0;
  for (const Source& source : scene_.sources) {
    unit = std::max(unit, std::abs(scene_.current_density(source)) * scene_.cell_size);
  }
  return unit > 0 ? unit : 1;
}

std::vector<double> Fdtd::measure() {
  const double unit = field_unit();
  for (std::size_t monitor = 0; monitor < scene_.monitors.size(); ++monitor) {
    Factors factors = running_factors(scene_, scene_.monitors[monitor], steps_done_);
    for (std::complex<double>& factor : factors) factor /= unit;
    engine_.write(graph_.transforms[monitor].factors, factors);
  }
  engine_.run("measure");
  return engine_.read<double>(graph_.intensities);
}

// Version 1 kept no history, and its sums under a continuous source did not fade.
void Fdtd::adopt_version_1_sums() {
  if (scene_.monitors.empty()) return;
  if (scene_.sources[0].continuous) {
    for (const FdtdGraph::Transform& transform : graph_.transforms) {
      for (const Tensor& sum : transform.sums.tensors) engine_.write(sum, 0);
    }
  }
  const std::vector<double> row = measure();
  std::ranges::fill(history_, unmeasured);
  std::ranges::copy(row, history_.end() - std::ssize(row));
}

std::vector<double> Fdtd::series(std::size_t probe) const {
  std::vector<double> values;
  for (std::size_t at = probe; at < recorded_.size(); at += scene_.probes.size())
    values.push_back(recorded_[at]);
  return values;
}

Fields Fdtd::spectrum(std::size_t monitor) const {
  const Fields& sums = graph_.transforms[monitor].sums;
  const Factors factors = response_factors(scene_, scene_.monitors[monitor], steps_done_);
  return scaled(sums, profile(factors, 0, sums.tensors[0].dtype()).reshape({2, 2, -1}));
}

std::vector<std::vector<Doubt>> Fdtd::doubts() {
  if (scene_.monitors.empty()) return {};
  const std::vector<double> present = measure();
  const std::vector<Index> samples = measured_samples(steps_done_ / sample_period_);
  const auto intensity_in = [&](const Region& region) {
    Fields part = fields();
    for (Tensor& field : part.tensors) field = region.of(field) * (1 / field_unit());
    return engine_.item<double>(graph_.intensity(part));
  };
  std::vector<std::vector<Doubt>> found;
  for (Index column = 0; const Monitor& monitor : scene_.monitors) {
    Evidence evidence{steps_done_, {}, intensity_in};
    const auto add = [&](Index step, const double* row) {
      evidence.readings.push_back({static_cast<double>(step) * scene_.time_step,
                                   {row + column, row + column + std::ssize(monitor.frequencies)}});
    };
    add(steps_done_, present.data());
    for (Index age = 1; age <= std::min(history_rows, std::ssize(samples)); ++age) {
      const double* row = &history_[(history_rows - age) * present.size()];
      if (*row != unmeasured) add(samples.end()[-age] * sample_period_, row);
    }
    column += std::ssize(monitor.frequencies);
    found.push_back(doubts_after_run(scene_, monitor, fields().tensors[0].dtype(), evidence));
  }
  return found;
}

}  // namespace maxwell
