// How large a stream's chunks are. Large ones move operands less often; small ones take less
// memory, and leave less of the first fetch and the last write uncovered.
#pragma once

#include "mapping/cost/compute_cost.hpp"
#include "mapping/partition/streams.hpp"

namespace tilewright::detail {

// The parts of a stream's time.
struct StreamTimes {
  double first_fetch = 0, last_write = 0;
  double other_transfers = 0;
  double compute = 0, steps = 1;
  // The part of the last write that can run beside the last chunk. A product finishes its results
  // block by block, and each may leave at once.
  double early_write = 0;

  [[nodiscard]] double total(const Fabric&) const;
};

struct Chunking {
  Shape chunk;
  double cycles = 0;  // in closed form
  Index bytes = 0;    // of windows
};

// For a tile that runs a block of these extents. `at_hand[port]` needs no window.
Chunking best_chunking(const ChunkStream&, const StageCost& of_head, const Shape& block,
                       const std::vector<bool>& at_hand, Index room, const Hardware&);

// The chunk that all tiles use, in the cost model and in the simulator.
Shape chunk_of(const ChunkStream&, const Hardware&);

// A chunk on a piece: the extents of its first, and how many there are along each loop.
struct Chunks {
  Chunks(const Shape& chunk, const Shape& piece);

  Shape extents, counts;
};

// Of one of a port's windows, and how many it has: two, if one can fill while the other is in use.
struct WindowSize {
  Index bytes = 0, count = 1;

  [[nodiscard]] Index total() const { return bytes * count; }
};
WindowSize window_size(const ChunkStream&, const StreamPort&, const Chunks&, const Hardware&);

}  // namespace tilewright::detail
