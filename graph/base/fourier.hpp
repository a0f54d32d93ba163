// The discrete Fourier transform on the host, in f64.
#pragma once

#include <complex>
#include <span>
#include <vector>

#include <tilewright/types.hpp>

namespace tilewright::detail {

using Spectrum = std::vector<std::complex<double>>;

// exp(-2πi k / n), exact at the quarter turns.
std::complex<double> root_of_unity(Index k, Index n);

// Bluestein's identity, jk = (j² + k² - (k - j)²) / 2, makes a transform of any length n a
// convolution of length m >= 2n - 1: X = chirp · (chirp · x ⊛ conj(chirp)).
Spectrum chirp(Index n);
Spectrum chirp_filter(Index n, Index m);  // the transform of conj(chirp), over m

// The forward transform of one length, unscaled.
class HostFourier {
 public:
  explicit HostFourier(Index length);
  void operator()(std::span<std::complex<double>>) const;

 private:
  Spectrum roots_, chirp_, filter_;
};

}  // namespace tilewright::detail
