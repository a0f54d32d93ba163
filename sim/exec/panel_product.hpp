// Batches of matrix products on the host.
#pragma once

#include <array>

#include <tilewright/types.hpp>

namespace tilewright::detail {

constexpr Index terms_in_turn = 128;  // of a sum, which bounds its rounding error

struct Panel {
  const float* first = nullptr;
  std::array<Index, 3> strides = {};  // of its batches, rows and columns
};

struct ProductSize {
  Index batches = 1, rows = 1, columns = 1, terms = 1;
};

// The columns of `right` are consecutive, as are all sums. With fewer than float_lanes columns,
// both need room for that many floats past their ends.
void multiply_panels(const ProductSize&, const Panel& left, const Panel& right, float* sums);

}  // namespace tilewright::detail
