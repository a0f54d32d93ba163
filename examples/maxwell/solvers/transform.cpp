#include "examples/maxwell/solvers/transform.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace maxwell {
namespace {

double time_of(const Scene& scene, Field field, Index steps_done) {
  return (static_cast<double>(steps_done) - (field == Field::magnetic ? 0.5 : 0)) * scene.time_step;
}

std::complex<double> phasor(double frequency, double time) {
  return std::polar(1.0, 2 * std::numbers::pi * frequency * time);
}

double sample_interval(const Scene& scene) {
  return static_cast<double>(sample_period(scene)) * scene.time_step;
}

// The wave Re(F e^(-iωt)) leaves the fading sum S = (a F + b F*) / 2, where a and b are geometric
// series. These solve that for F, relative to the source's own phase.
Factors steady_factors(const Scene& scene, const Monitor& monitor, Index steps_done) {
  const Source& source = scene.sources[0];
  const double fade = fade_of_sums(scene);
  const Index last_sample = steps_done - steps_done % sample_period(scene);
  const auto drive = std::complex(0.0, 1.0) * phasor(source.frequency, source.peak_time());
  Factors factors;
  for (const Field field : {Field::electric, Field::magnetic}) {
    const double a = 1 / (1 - fade);
    const auto b = phasor(2 * source.frequency, time_of(scene, field, last_sample)) /
                   (1.0 - fade * phasor(-2 * source.frequency, sample_interval(scene)));
    const auto scale = 2 / (a * a - std::norm(b)) / drive;
    factors.insert(factors.end(), monitor.frequencies.size(), scale * a);
    factors.insert(factors.end(), monitor.frequencies.size(), -scale * b);
  }
  return factors;
}

// One factor for each frequency, alike for both fields, and none for the conjugates.
Factors for_both_fields(const Factors& plain) {
  Factors factors(4 * plain.size());
  std::ranges::copy(plain, factors.begin());
  std::ranges::copy(plain, factors.begin() + 2 * std::ssize(plain));
  return factors;
}

}  // namespace

double source_time(const Scene& scene, const Source& source, Index step) {
  return time_of(scene, source.component.field, step) + scene.time_step / 2;
}

// Three samples to a period of the highest frequency about leave nothing to alias.
Index sample_period(const Scene& scene) {
  double highest = 0;
  for (const Source& source : scene.sources) {
    highest = std::max(highest, source.frequency + source.bandwidth);
  }
  for (const Monitor& monitor : scene.monitors) {
    highest = std::max(highest, std::ranges::max(monitor.frequencies));
  }
  const auto period = static_cast<Index>(std::clamp(1 / (3 * highest * scene.time_step), 1.0, 1e6));
  // The steps between samples should be whole passes of up to 4. A snapped run's sums have begun.
  const Index passes = scene.snapped || period < 4 ? 1 : period < 12 ? 4 : 12;
  return period / passes * passes;
}

// By 1/e in half a period.
double fade_of_sums(const Scene& scene) {
  const Source& source = scene.sources[0];
  return source.continuous ? std::exp(-2 * source.frequency * sample_interval(scene)) : 1;
}

std::vector<std::complex<double>> sample_weights(const Scene& scene, const Monitor& monitor,
                                                 Index steps_done) {
  const Source& source = scene.sources[0];
  std::vector<std::complex<double>> weights;
  for (const Field field : {Field::electric, Field::magnetic}) {
    for (const double frequency : monitor.frequencies) {
      weights.push_back(phasor(source.continuous ? source.frequency : frequency,
                               time_of(scene, field, steps_done)));
    }
  }
  return weights;
}

Factors response_factors(const Scene& scene, const Monitor& monitor, Index steps_done) {
  const Source& source = scene.sources[0];
  if (source.continuous) return steady_factors(scene, monitor, steps_done);
  Factors factors;
  for (const double frequency : monitor.frequencies) {
    std::complex<double> drive = 0;
    for (Index step = 0; step < steps_done; ++step) {
      const double time = source_time(scene, source, step);
      drive += source.waveform(time) * phasor(frequency, time);
    }
    factors.push_back(static_cast<double>(sample_period(scene)) / drive);
  }
  return for_both_fields(factors);
}

Factors running_factors(const Scene& scene, const Monitor& monitor, Index steps_done) {
  const Source& source = scene.sources[0];
  if (source.continuous) return steady_factors(scene, monitor, steps_done);
  const double scale = sample_interval(scene) * source.bandwidth / std::sqrt(std::numbers::pi / 2);
  Factors factors;
  for (const double frequency : monitor.frequencies) {
    factors.emplace_back(scale / std::max(source.spectrum(frequency), 1e-12));
  }
  return for_both_fields(factors);
}

Fields scaled(const Fields& sums, const Tensor& factors) {
  Fields fields;
  for (const Component c : components) {
    const Tensor own = factors[static_cast<Index>(c.field)].reshape({2, -1, 1, 1, 1});
    fields[c] = sums[c] * own[0] + tw::conj(sums[c]) * own[1];
  }
  return fields;
}

}  // namespace maxwell
