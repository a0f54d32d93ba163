// Everything on which the cost of a phase depends, and the tiles for which it is the same.
#pragma once

#include <cstdint>

#include "mapping/partition/plan.hpp"

namespace tilewright::detail {

// An earlier phase of the block filled halos of the buffer. They are still valid within `intact`.
struct EarlierFetch {
  const Phase* phase = nullptr;
  int buffer = -1;
  std::vector<Box> intact;
};

struct PhaseContext {
  const Plan& plan;
  const Phase& phase;
  std::vector<EarlierFetch> earlier = {};

  // That the phase and the earlier ones touch, in order of first use. Costs name a buffer by its
  // position here, so that they serve every phase that differs only in its buffers.
  [[nodiscard]] std::vector<int> buffers() const;
};

// Equal for contexts that cost the same.
using PhaseKey = Shape;
PhaseKey key_of(const PhaseContext&, const std::function<Index(const Distribution&)>& identify);
// Equal for phases in which each tile reads the same boxes of the buffer, as the slices of a chain
// do of their weights.
PhaseKey key_of_reads(const PhaseContext&, int buffer,
                      const std::function<Index(const Distribution&)>& identify);

// Tiles of one class own boxes of the same extents, run loops of the same extents, and fetch the
// same amounts from tiles at the same distances.
struct TileClasses {
  std::vector<std::int32_t> of_tile;
  std::vector<Index> representatives;  // [class]: its first tile

  std::int32_t add_class(Index tile);  // of that tile alone
};

struct Classification {
  TileClasses classes;
  // Buffers of which the tiles of a class copy different boxes, if they copy any.
  std::vector<int> moving_buffers;
};
Classification classify(const PhaseContext&);
TileClasses classify(const Distribution&, Index tiles);  // by what they own of it alone

}  // namespace tilewright::detail
