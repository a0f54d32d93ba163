// One place's part of a plan, in its own memory's terms.
#pragma once

#include <set>

#include "mapping/partition/plan.hpp"

namespace tilewright::detail {

// A box of a buffer, held row-major in the place's memory.
struct LocalBuffer {
  int buffer = -1;
  Box box;                   // `owned` and its halo
  std::optional<Box> owned;  // none: a copy of others' elements that lasts one phase
};

// Fills part of a local buffer from the owner's local buffer. The owner may be this place: an
// on-tile copy.
struct Transfer {
  Index from = 0;
  int array = -1;  // of the shard
  Box box;         // within one owned box of `from`
};

// Every transfer reads what its owner held before the phase.
struct LocalPhase {
  std::vector<Transfer> incoming;
  std::vector<Stage> stages;  // their buffers are local buffers
};

struct Shard {
  // The owned local buffers come first, in order of buffer and then of Distribution::owned. Those
  // of variables start as zeros, and those of constants with the constant's elements.
  std::vector<LocalBuffer> local_buffers;
  std::vector<Buffer> arrays;  // [local buffer], with the shape of the local buffer's box
  std::vector<std::vector<LocalPhase>> blocks;  // as many phases as the plan has
  std::set<int> kept = {};  // local buffers that are filled once for all passes of a loop

  [[nodiscard]] std::vector<int> arrays_owning(int buffer) const;
  // The owned local buffer that holds `box`, which lies within one owned box.
  [[nodiscard]] int array_owning(int buffer, const Box& box) const;
};

// With `resident`, the variables' local buffers are that shard's, so a second plan can use their
// memory.
Shard shard_of(const Plan&, Index place, const Shard* resident = nullptr);

}  // namespace tilewright::detail
