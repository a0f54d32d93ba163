// Stable sorts of lines.
#pragma once

#include "codegen/lines/lines.hpp"

namespace tilewright::detail {

// `load` gives a key. `store` takes a key and, if asked for, its position as an i64.
struct SortLines : Lines {
  DType type = i32;
  bool descends = false, needs_positions = true;
  Index bound = 0;  // if positive, the keys are i32 in [0, bound), and are not sorted in place

  [[nodiscard]] DType rank_type() const { return size_of(type) == 8 ? i64 : i32; }
  // A signed integer that orders the keys: both zeros alike, and NaN above all.
  ir::Expr rank_of(KernelBuilder&, const ir::Expr& key) const;
};

void schedule_sort(const SortLines&, Context&, Launches&);

}  // namespace tilewright::detail
