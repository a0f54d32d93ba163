// A streamed phase, ready to run. A tile computes only from its own memory here too: each chunk's
// operands are first copied into windows there, and its results leave from one.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "mapping/cost/chunks.hpp"
#include "sim/exec/stage_code.hpp"
#include "sim/exec/tile_memory.hpp"

namespace tilewright::detail {

// An array in some memory, and the box of its buffer that it holds.
struct HeldArray {
  LocalArray array;
  Box box;
};

// The memories that a stream reaches.
class Memories {
 public:
  virtual ~Memories() = default;
  // The array with this box, which the tile owns; for a buffer off chip, all of it.
  [[nodiscard]] virtual HeldArray holding(int buffer, const Box&, Index tile) const = 0;
};

// What one tile did in a stream. It does the same in every run, and working that out takes longer
// than doing it.
struct StreamTape {
  std::size_t room = 0;  // for operations; of a longer stream nothing is kept
  std::vector<std::variant<BoxCopy, StageCode>> operations = {};
  Index moved = 0;
  bool is_complete = false;
};

class StreamCode {
 public:
  StreamCode(const Phase&, const Plan&, const Hardware&);  // which must outlive it

  [[nodiscard]] std::vector<Index> tiles() const { return stream_.head().compute_owners.places(); }
  [[nodiscard]] Index window_bytes(Index tile) const;
  // `windows` has that many bytes. Returns those that came from or went to other memories.
  Index run(Index tile, std::byte* windows, const Memories&, StreamTape&, Batch& scratch) const;

 private:
  class PieceRunner;

  [[nodiscard]] Shape bytes_of_ports(Index tile) const;

  const Hardware& hardware_;
  ChunkStream stream_;
  Shape chunk_;
};

// The buffers of a plan that lie off chip.
class DramArrays {
 public:
  // With `resident`, the variables stay there and this holds the rest.
  DramArrays(const Plan&, const DramArrays* resident);

  [[nodiscard]] std::byte* of(int buffer) const { return arrays_[buffer].get(); }

 private:
  std::vector<std::shared_ptr<std::byte>> arrays_;  // [buffer]
};

}  // namespace tilewright::detail
