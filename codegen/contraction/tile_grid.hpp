// The tiles of a contraction in the GPU's forms: their order, and the stores of their sums.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "codegen/contraction/k_tile_loader.hpp"

namespace tilewright::detail {

using Loaders = std::array<KTileLoader, 2>;

struct TileSum {
  std::array<IndexExpr, 2> position;  // within the tile
  int value;
};

struct TileGrid {
  TileGrid(const Contraction&, const Blocking&);

  // Of all batches and splits.
  [[nodiscard]] Index count() const {
    return tiles[0] * tiles[1] * contraction.batch.size() * blocking.splits;
  }
  [[nodiscard]] Loaders loaders(KernelBuilder&, Index threads, const std::vector<Buffer>&) const;
  GroupPlace place(KernelBuilder&, const IndexExpr& number, const IndexExpr& thread) const;
  // Of a position within the tile, and where its row and its column exist.
  [[nodiscard]] std::pair<Indices, std::array<Guard, 2>> point(
      const GroupPlace&, const std::array<IndexExpr, 2>&) const;
  void store(KernelBuilder&, const GroupPlace&, const std::vector<TileSum>&, int partials) const;

  const Contraction& contraction;
  const Blocking& blocking;
  Pair tiles;
  Index k_tiles;
  Index share;  // k-tiles to a split
};

}  // namespace tilewright::detail
