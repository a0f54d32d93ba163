#include "graph/base/fourier.hpp"

#include <algorithm>
#include <bit>
#include <numbers>

namespace tilewright::detail {
namespace {

constexpr Index longest_direct_sum = 32;

// The standard product spends most of its time on infinities.
std::complex<double> times(std::complex<double> a, std::complex<double> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

void sum_directly(std::span<std::complex<double>> line, const Spectrum& roots) {
  const Spectrum terms(line.begin(), line.end());
  for (std::size_t k = 0; k < line.size(); ++k) {
    line[k] = terms[0];
    for (std::size_t j = 1; j < line.size(); ++j)
      line[k] += times(terms[j], roots[j * k % line.size()]);
  }
}

void transform_by_halves(std::span<std::complex<double>> line, const Spectrum& roots) {
  const std::size_t n = line.size();
  for (std::size_t at = 1, mirror = 0; at < n; ++at) {
    mirror ^= n - (n >> (std::countr_zero(at) + 1));
    if (at < mirror) std::swap(line[at], line[mirror]);
  }
  for (std::size_t half = 1; half < n; half *= 2) {
    for (std::size_t start = 0; start < n; start += 2 * half) {
      for (std::size_t k = 0; k < half; ++k) {
        const auto odd = times(line[start + half + k], roots[k * (n / (2 * half))]);
        line[start + half + k] = line[start + k] - odd;
        line[start + k] += odd;
      }
    }
  }
}

}  // namespace

std::complex<double> root_of_unity(Index k, Index n) {
  const Index quarters = (k % n * 4 + n / 2) / n;
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(k % n * 4 - quarters * n) / static_cast<double>(n);
  std::complex root(std::cos(angle), -std::sin(angle));
  for (Index turn = 0; turn < quarters; ++turn) root = {root.imag(), -root.real()};
  return root;
}

Spectrum chirp(Index n) {
  Spectrum values(n);
  for (Index k = 0, square = 0; k < n; square = (square + 2 * k++ + 1) % (2 * n))
    values[k] = root_of_unity(square, 2 * n);
  return values;
}

Spectrum chirp_filter(Index n, Index m) {
  Spectrum filter(m);
  for (Index k = 0; const std::complex<double> value : chirp(n)) {
    filter[k] = filter[(m - k) % m] = std::conj(value) / static_cast<double>(m);
    ++k;
  }
  const HostFourier transform(m);
  transform(filter);
  return filter;
}

HostFourier::HostFourier(Index length) {
  if (length > longest_direct_sum && !std::has_single_bit(static_cast<std::size_t>(length))) {
    chirp_ = chirp(length);
    length = static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(2 * length - 1)));
    filter_ = chirp_filter(std::ssize(chirp_), length);
  }
  for (Index k = 0; k < length; ++k) roots_.push_back(root_of_unity(k, length));
}

void HostFourier::operator()(std::span<std::complex<double>> line) const {
  if (std::has_single_bit(line.size())) return transform_by_halves(line, roots_);
  if (chirp_.empty()) return sum_directly(line, roots_);
  Spectrum padded(filter_.size());
  std::ranges::transform(line, chirp_, padded.begin(), times);
  transform_by_halves(padded, roots_);
  for (std::size_t k = 0; k < padded.size(); ++k)
    padded[k] = std::conj(times(padded[k], filter_[k]));
  transform_by_halves(padded, roots_);
  for (std::size_t k = 0; k < line.size(); ++k) line[k] = times(std::conj(padded[k]), chirp_[k]);
}

}  // namespace tilewright::detail
