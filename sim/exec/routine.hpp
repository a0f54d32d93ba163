// Straight-line code for batches, translated from a stage.
#pragma once

#include <span>

#include "graph/stage/stage.hpp"
#include "sim/exec/batch.hpp"

namespace tilewright::detail {

// An array that lies in a tile's memory.
struct LocalArray {
  std::byte* bytes = nullptr;
  DType dtype = f32;
  Shape shape;
};

struct Routine {
  // Reduced values wait in this register while a routine runs; no instruction writes to it.
  static constexpr int reduced = 0;

  Corner extents;  // two or more loops, over the points of the stage's in the same order
  std::vector<Instruction> instructions;
  int registers = 1;
  int result = -1;  // the register of the value to reduce

  void run(Batch&, Index begin, Index end) const;  // at most batch_points row-major positions
};

// The whole of a stage without a combiner. Its serial loops become the outer ones.
Routine translate_stage(const Stage&, std::span<const LocalArray>);
// The two halves of a stage with one: the values over all loops, and the store over parallel ones.
Routine translate_terms(const Stage&, std::span<const LocalArray>, int outermost_loop = 0);
Routine translate_reduced_store(const Stage&, std::span<const LocalArray>);

}  // namespace tilewright::detail
