// Fourier transforms, on lengths that the seed draws from several families.
#include <fmt/format.h>

#include <bit>
#include <complex>
#include <numbers>

#include "bench/suites.hpp"

namespace bench {
namespace {

using Phasor = std::complex<double>;

// One frequency, by the definition. The last axis is summed first.
Phasor summed_frequency(std::vector<Phasor> terms, const Shape& extents, const Shape& index) {
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    const Index n = extents[axis];
    std::vector<Phasor> roots(n), sums(terms.size() / n);
    for (Index j = 0; j < n; ++j)
      roots[j] = std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(j * index[axis] % n) /
                                     static_cast<double>(n));
    for (std::size_t at = 0; at < terms.size(); ++at) sums[at / n] += terms[at] * roots[at % n];
    terms = std::move(sums);
  }
  return terms[0];
}

void transform(Trial& trial, const Shape& extents, tw::DType dtype) {
  Shape shape = extents;
  shape.insert(shape.begin(), std::max<Index>(trial.sized({1 << 25})[0] / volume(extents), 1));
  tw::Axes axes;
  while (axes.size() < extents.size()) axes.push_back(static_cast<int>(axes.size()) + 1);
  const bool is_real = dtype == tw::f32;
  const Tensor x = trial.input(shape, dtype),
               spectrum = is_real ? tw::rfft(x, axes) : tw::fft(x, axes);
  const Tensor result = trial.output(spectrum.shape(), spectrum.dtype());
  trial.peers_run("fourier",
                  fmt::format(R"("real": {}, "axes": [{}])", is_real, fmt::join(axes, ", ")));
  tw::Engine& engine = trial.start(tw::assign(result, spectrum));
  engine.run();
  for (const Shape& index : trial.sample_indices(result.shape(), 3)) {
    const Phasor expected = summed_frequency(engine.read<Phasor>(x[index[0]]), extents,
                                             {index.begin() + 1, index.end()});
    const double error =
        std::abs(engine.item<Phasor>(window(result, index, Shape(index.size(), 1))) - expected);
    if (!(error <= (dtype == tw::c128 ? 1e-13 : 1e-5) * std::sqrt(volume(extents))))
      throw tw::Error(fmt::format("element {} is off by {}", text(index), error));
  }
  trial.time();
}

// The first number from n on whose prime factors are all small, or that is a prime itself.
Index next_smooth(Index n) {
  Index rest = n;
  for (const Index prime : {2, 3, 5, 7}) {
    while (rest % prime == 0) rest /= prime;
  }
  return rest == 1 ? n : next_smooth(n + 1);
}
Index next_prime(Index n) {
  for (Index factor = 2; factor * factor <= n; ++factor) {
    if (n % factor == 0) return next_prime(n + 1);
  }
  return n;
}
Index power_of_two(Index n) {
  return static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(n)));
}
Index as_drawn(Index n) { return n; }

struct Family {
  const char* name;
  Index (*rounded)(Index);
  int axes;
  Index least, most;
  tw::DType dtype = tw::c64;
};

constexpr Family families[] = {
    {"1d-short", power_of_two, 1, 16, 255},
    {"1d-middle", power_of_two, 1, 256, 4095},
    {"1d-long", power_of_two, 1, 4096, 24'000},
    {"1d-huge", power_of_two, 1, 1 << 16, 1 << 23},
    {"1d-smooth", next_smooth, 1, 100, 4000},
    {"1d-smooth-huge", next_smooth, 1, 20'000, 1'000'000},
    {"1d-any", as_drawn, 1, 100, 4000},
    {"1d-prime-short", next_prime, 1, 11, 130},
    {"1d-prime", next_prime, 1, 200, 4000},
    {"1d-prime-huge", next_prime, 1, 10'000, 200'000},
    {"1d-real", next_smooth, 1, 256, 4096, tw::f32},
    {"1d-double", power_of_two, 1, 256, 6000, tw::c128},
    {"2d", power_of_two, 2, 512, 6000},
    {"2d-smooth", next_smooth, 2, 300, 3000},
    {"2d-prime", next_prime, 2, 300, 2000},
    {"2d-real", power_of_two, 2, 512, 6000, tw::f32},
    {"3d", power_of_two, 3, 128, 600},
    {"3d-smooth", next_smooth, 3, 90, 400},
    {"3d-prime", next_prime, 3, 60, 260},
    {"3d-real", next_smooth, 3, 90, 400, tw::f32},
};

}  // namespace

Cases fourier_cases() {
  Cases cases;
  for (const Family& family : families) {
    cases.push_back({fmt::format("fft/{}", family.name), [&family](Trial& trial) {
                       Shape extents(family.axes);
                       for (Index& extent : extents)
                         extent = family.rounded(trial.draw(family.least, family.most));
                       transform(trial, extents, family.dtype);
                     }});
  }
  return cases;
}

}  // namespace bench
