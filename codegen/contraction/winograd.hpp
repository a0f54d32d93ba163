// Winograd's F(2 x 2, 3 x 3), for each direction of a convolution with 3 x 3 filters at stride 1.
// A tile of 2 x 2 points takes 16 products where it took 36.
//
// Of the image, the taps and the points, two are factors and the third is the result. Each factor
// is turned into 16 planes, the planes are multiplied as matrices, and the sums are turned back.
#pragma once

#include "codegen/contraction/contraction.hpp"

namespace tilewright::detail {

struct WinogradNests {
  std::array<Nest, 2> factors;
  Nest products, result;
};

// Nothing if the contraction is no such convolution in f32, or runs better as it is.
std::optional<WinogradNests> winograd_nests(const Contraction&, Context&, Tunables&);

}  // namespace tilewright::detail
