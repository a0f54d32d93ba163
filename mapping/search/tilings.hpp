// The ways to lay a grid of equal blocks on a machine's tiles.
#pragma once

#include "mapping/layout/block_shapes.hpp"
#include "mapping/target/hardware.hpp"

namespace tilewright::detail {

struct TilingRequest {
  Shape shape;
  Index grain = 1;  // of the last axis; blocks in whole grains are offered as well
  // With fewer elements than this on each tile, fewer tiles may do better.
  double busy_elements = 0;
  // Of the grids for each set of tiles, the `shortlist` with the lowest rank are kept.
  std::function<double(const Shape& block, const Shape& parts)> rank;
  std::size_t shortlist = 0;
};

// Neighbours in a grid are neighbours on a mesh where they can be, and each chip holds one block of
// blocks.
std::vector<Distribution> tilings(const TilingRequest&, const Hardware&);

// A few of those with the smallest blocks.
std::vector<Distribution> even_tilings(const Shape&, const Hardware&);

// How many consecutive parts of the axis lie on one chip.
Index parts_on_a_chip(const GridAxis&, const Hardware&);

// The same grid on tiles that start at `first`, if it is a grid and stays on one chip.
std::optional<Distribution> moved_to(const Distribution&, Index first, const Hardware&);

// Lays out an array that the loops index. The tiles that all touch one block of it share that
// block.
std::optional<Distribution> shared_among(const Distribution& loops, const Shape&,
                                         const Projection&);

}  // namespace tilewright::detail
