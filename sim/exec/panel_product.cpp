#include "sim/exec/panel_product.hpp"

#include <algorithm>
#include <cstring>

#include "sim/exec/batch.hpp"

namespace tilewright::detail {
namespace {

constexpr Index block_rows = 4;

// Sets a block of sums. One that would pass the last row repeats that row.
template <Index vectors>
[[gnu::always_inline]] inline void multiply_block(const ProductSize& size, const Panel& left,
                                                  const Panel& right, Index row, float* sums) {
  std::array<Index, block_rows> rows{};
  for (Index r = 0; r < block_rows; ++r) rows[r] = std::min(row + r, size.rows - 1);
  FloatVector totals[block_rows * vectors];
  for (Index first = 0; first < size.terms; first += terms_in_turn) {
    FloatVector block[block_rows * vectors] = {};
    for (Index term = first; term < std::min(first + terms_in_turn, size.terms); ++term) {
      const float* down = left.first + term * left.strides[2];
#pragma GCC unroll 8
      for (Index at = 0; at < block_rows * vectors; ++at) {
        FloatVector across;
        std::memcpy(&across, right.first + term * right.strides[1] + at % vectors * float_lanes,
                    sizeof across);
        block[at] += down[rows[at / vectors] * left.strides[1]] * across;
      }
    }
#pragma GCC unroll 8
    for (Index at = 0; at < block_rows * vectors; ++at) {
      if (first > 0) block[at] += totals[at];
      totals[at] = block[at];
      std::memcpy(sums + rows[at / vectors] * size.columns + at % vectors * float_lanes, &block[at],
                  sizeof(FloatVector));
    }
  }
}

}  // namespace

TILEWRIGHT_WIDE_VECTORS
void multiply_panels(const ProductSize& size, const Panel& left, const Panel& right, float* sums) {
  for (Index batch = 0; batch < size.batches; ++batch, sums += size.rows * size.columns) {
    const Panel down{left.first + batch * left.strides[0], left.strides};
    for (Index done = 0; done < size.columns;) {
      // The last block overlaps the one before.
      const bool is_wide = size.columns - done > float_lanes && size.columns >= 2 * float_lanes;
      const Index width = is_wide ? 2 * float_lanes : float_lanes;
      const Index column = std::max<Index>(std::min(done, size.columns - width), 0);
      const Panel across{right.first + batch * right.strides[0] + column, right.strides};
      for (Index row = 0; row < size.rows; row += block_rows) {
        is_wide ? multiply_block<2>(size, down, across, row, sums + column)
                : multiply_block<1>(size, down, across, row, sums + column);
      }
      done = column + width;
    }
  }
}

}  // namespace tilewright::detail
