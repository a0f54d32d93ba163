// A GPU's form for a nest that loads neighbours. Each work-item takes a small block of points,
// whose loads overlap, and a group takes a box of blocks, whose loads meet in its cache. There is
// no barrier, so the form suits wide stencils and any extents.
#pragma once

#include <optional>

#include "codegen/emit/kernel_builder.hpp"

namespace tilewright::detail {

// Each shape is by loop. Warps lie along the last.
struct RegisterBlocks {
  Shape points;   // of a block
  Shape blocks;   // of the nest
  Shape threads;  // of a group
  // A work-item takes so many blocks along the first loop in turn, and finds much of each in its
  // cache. It is 1 for totals.
  Index walk = 1;
  // Groups finish so many boxes of the second loop, along all of the first, before the next such
  // band. Its planes are small enough for the device's cache to keep their neighbours.
  Index band = 1;
  // The loads that come first to their elements. A work-item starts all of its own at once.
  std::vector<int> leaders = {};

  [[nodiscard]] Index boxes(std::size_t loop) const {
    return ceil_div(blocks[loop], threads[loop] * (loop == 0 ? walk : 1));
  }
  // Of the number of a group: its band, and then its box along each loop.
  [[nodiscard]] Shape digits() const;
};

// Nothing unless the nest is a map or a total, and has neighbours along an outer loop.
std::optional<RegisterBlocks> choose_register_blocks(const Nest&, const Context&, Tunables&);

// Each group leaves its part of every reduction in that one's array of `partials`.
Launch build_register_blocks(const Nest&, const RegisterBlocks&, const std::vector<int>& partials,
                             KernelBuilder&);

}  // namespace tilewright::detail
