// A stream is a phase that each tile works through in chunks of its loops. While it computes one
// chunk, the next one's operands arrive and the last one's results leave:
//
//     fetch    0 1 2 3
//     compute    0 1 2 3
//     write        0 1 2 3
//
// So a tile holds a few windows, and never a whole operand. DRAM is reached in no other way.
#pragma once

#include "graph/stage/sum_of_products.hpp"
#include "mapping/partition/plan.hpp"

namespace tilewright::detail {

bool touches_dram(const Stage&, const std::vector<Buffer>&);
bool is_streamed(const PlacedStage&, const Plan&);
bool is_streamed(const Phase&, const Plan&);

std::string placement_text(const Plan&, int buffer);  // its layout, or that it is off chip

// Whether the first fills a buffer of which the second uses each element at one point, so that the
// second can finish each chunk of results as soon as it is made.
bool can_be_epilogue(const Stage& head, const Stage& next, const std::vector<Buffer>&);

// Whether the stage only moves elements, and keeps its rows whole. A transfer does that by itself.
bool is_plain_copy(const Stage&, const std::vector<Buffer>&);

// Accesses that share a window.
struct StreamPort {
  enum class Kind {
    window,
    scattered,  // a gather or scatter in DRAM: a box around it would be mostly waste
    owned,      // a lookup in the tile's own part of a table
    passing     // from the head to its epilogue
  };

  int buffer = -1;
  std::vector<Access> accesses;
  LoopSet loops;  // on which they depend
  bool is_read = false, is_written = false;
  Kind kind = Kind::window;
};

// A box of the head's loops that one tile runs.
struct StreamPiece {
  Box points;
  Box kept;  // of the head's buffer; only what falls in it is stored
};

class ChunkStream {
 public:
  // The plan, and the head's place in the phase, must outlive it.
  ChunkStream(const Phase&, const Plan&);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const PlacedStage& head() const { return head_; }
  // The head, and perhaps an epilogue, which is rewritten to have the head's parallel loops.
  [[nodiscard]] const std::vector<Stage>& stages() const { return stages_; }
  [[nodiscard]] const std::vector<StreamPort>& ports() const { return ports_; }
  [[nodiscard]] const Buffer& buffer_of(const StreamPort& port) const {
    return plan_.buffers[port.buffer];
  }
  // [value], with the store's last; -1 for what is no load.
  [[nodiscard]] const std::vector<int>& ports_of(std::size_t stage) const {
    return ports_of_[stage];
  }
  [[nodiscard]] int loops_to_cut() const;  // the first so many; the others must run whole

  [[nodiscard]] std::vector<StreamPiece> pieces_of(Index tile) const;
  [[nodiscard]] std::optional<Box> box_of(const StreamPort&, const Box& points) const;
  // The tile's own box that holds all that the piece touches, so that no window is needed.
  [[nodiscard]] std::optional<Box> at_hand(int port, const StreamPiece&, Index tile) const;
  // The most elements that move for a chunk with these extents, wherever it lies.
  [[nodiscard]] Index elements_of(const StreamPort&, const Shape& chunk) const;

 private:
  void add_stage(Stage);
  int port_for(const Access&, const LoopSet&);

  const Plan& plan_;
  const PlacedStage& head_;
  std::vector<Stage> stages_;
  std::vector<StreamPort> ports_;
  std::vector<std::vector<int>> ports_of_;
};

// Chunks run in row-major order, and a window is kept until one of its loops moves on. `counts` are
// the chunks along each loop.
Index times_moved(const StreamPort&, const Shape& counts);

}  // namespace tilewright::detail
