// A factor as Hopper's bulk tensor copies see it: a strided array, from which one work-item asks
// for whole boxes. What lies outside the array arrives as zeros.
#pragma once

#include <optional>

#include "codegen/contraction/k_tile_loader.hpp"

namespace tilewright::detail {

class TensorMap {
 public:
  static constexpr Index words = 16;  // of i64

  // Nothing unless the factor is a plain load, with strides that the hardware takes.
  static std::optional<TensorMap> of(const Contraction&, int side, DType,
                                     const std::vector<Buffer>&);

  // A whole warp makes the map at the global address, for the loader's k-tiles.
  void make(KernelBuilder&, const ir::Expr& map, const KTileLoader&, const IndexExpr& lane) const;
  // Starts the copies of one k-tile, whose bytes count towards the barrier.
  void fetch(KernelBuilder&, const ir::Expr& map, const KTileLoader&, const Blocking&,
             const GroupPlace&, const IndexExpr& k_tile, const IndexExpr& stage,
             const ir::Expr& barrier) const;

 private:
  struct Dimension {
    Index extent, stride;
    int batch_loop = -1;  // which of the batch's loops it is, after the first two
  };

  int side_ = 0, array_ = -1;
  Index offset_ = 0;
  Shape batch_;
  std::vector<Dimension> dimensions_;  // the dense one first
};

}  // namespace tilewright::detail
