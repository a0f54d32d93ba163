// A chain is a stage, its sink, with earlier stages whose temporaries nothing else reads. Cut one
// of the sink's loops into slices, and each slice needs only a box of each temporary: a few heads
// of attention, a few images, or some rows and their halo. The chain then runs slice by slice, and
// none of its temporaries is ever whole.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "graph/lower/lower.hpp"

namespace tilewright::detail {

// Who uses the temporaries that live within one block.
struct BlockUses {
  struct Uses {
    std::vector<int> writers, readers;  // positions, rising

    [[nodiscard]] int first() const { return writers.front(); }
    [[nodiscard]] int last() const { return readers.empty() ? writers.back() : readers.back(); }
  };

  // `is_shared[buffer]` says that the host or another block uses it; new buffers are not.
  BlockUses(const std::vector<Stage>&, const std::vector<bool>& is_shared);

  std::map<int, Uses> of_buffer;
};
std::vector<bool> shared_buffers(const Lowered&);

struct Chain {
  int first = 0, sink = 0;  // positions in the block
  int loop = 0;
  Index depth = 1;           // of the loop, in each slice
  std::vector<int> members;  // rising, the sink last. The others from `first` on run before them
};

// What one slice of a chain does.
struct ChainSlice {
  std::map<int, Box> points;       // [position]
  std::map<int, Box> temporaries;  // [buffer]
};

class ChainSlicer {
 public:
  ChainSlicer(std::vector<Stage>& block, std::vector<Buffer>& buffers, const BlockUses& uses)
      : block_(block), buffers_(buffers), uses_(uses) {}

  // Its members are all that would shrink. There is none if the sink cannot be cut along the loop.
  [[nodiscard]] std::optional<Chain> chain(int first, int sink, int loop) const;
  [[nodiscard]] Index count(const Chain&) const;
  [[nodiscard]] ChainSlice slice(const Chain&, Index number) const;
  // Whether no slice overwrites what a later one reads.
  [[nodiscard]] bool is_safe(const Chain&) const;

  // Returns the position after the last slice. The uses no longer hold.
  int apply(const Chain&);

 private:
  [[nodiscard]] Box sink_points(const Chain&, Index number) const;
  [[nodiscard]] bool can_join(int buffer, const Chain&) const;
  void add_reads(int position, const Box& points, std::map<int, Box>& needed) const;

  std::vector<Stage>& block_;
  std::vector<Buffer>& buffers_;
  const BlockUses& uses_;
};

}  // namespace tilewright::detail
