// NVIDIA's tensor cores. A warp holds its matrices in fragments of 8 lines. Lane l has a quarter of
// line l / 4: two sums, or four bytes of a factor, or one f64. One mma.sync multiplies 16 rows by 8
// columns. A wgmma multiplies 16 rows for each of four warps by up to 256 columns, and takes its
// factors straight from local memory.
#pragma once

#include <functional>

#include "codegen/contraction/tile_grid.hpp"

namespace tilewright::detail {

constexpr Index fragment = 8, square_side = 2 * fragment;

inline Index tensor_depth(DType factor) { return 32 / size_of(factor); }  // of one instruction
inline DType tensor_sum_type(DType factor) {
  return size_of(factor) == 1 ? i32 : register_type(factor);
}

// One stage of a loader's array, as a factor: rows or columns, each with a depth that is summed.
struct LocalMatrix {
  const KTileLoader& loader;
  IndexExpr stage;
  bool depth_is_k = true;  // or else the loader's free axis

  [[nodiscard]] ir::Expr at(const IndexExpr& outer, const IndexExpr& depth) const {
    return depth_is_k ? loader.at(stage, outer, depth) : loader.at(stage, depth, outer);
  }
  [[nodiscard]] IndexExpr position(const IndexExpr& outer, const IndexExpr& depth) const {
    return depth_is_k ? loader.position(stage, outer, depth) : loader.position(stage, depth, outer);
  }
  [[nodiscard]] bool is_transposed() const { return depth_is_k != loader.is_k_inner(); }

  // A lane's part of 16 rows (side 0) or columns, for one instruction's depth.
  [[nodiscard]] ir::Expr fragments(int side, const IndexExpr& outer, const IndexExpr& depth,
                                   const IndexExpr& lane) const;
  [[nodiscard]] ir::Expr descriptor(const IndexExpr& outer, const IndexExpr& depth) const;
};

// Its number, in a form that lets the assembler keep descriptors in the warp's uniform registers.
IndexExpr warpgroup_of(KernelBuilder&, const IndexExpr& thread);

// The four sums, after the rows' product with the first or second half of the columns is added.
ir::Expr multiply_fragments(DType, const ir::Expr& rows, const ir::Expr& columns, Index half,
                            const ir::Expr& sums);

// Starts a wgmma. The sums lie in registers as those of one mma.sync after another.
struct TileProduct {
  ir::Expr sums;
  Index columns;
  bool adds = true;
  ir::Expr rows;  // a descriptor, or fragments
  bool rows_are_transposed = false;
};
void start_product(KernelBuilder&, const TileProduct&, const LocalMatrix& columns,
                   const IndexExpr& depth);

// A lane's sums in one row of a square, whose corner is given. Neighbouring lanes trade pairs, so
// that each has four columns side by side. `held` gives the first or second sum of either half.
void append_square_row(KernelBuilder&, const IndexExpr& lane,
                       const std::array<IndexExpr, 2>& corner,
                       const std::function<ir::Expr(Index half, Index at)>& held,
                       std::vector<TileSum>&);

}  // namespace tilewright::detail
