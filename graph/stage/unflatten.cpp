#include "graph/stage/unflatten.hpp"

#include <algorithm>

#include "graph/stage/carried.hpp"
#include "graph/stage/local_stage.hpp"
#include "graph/stage/loops.hpp"

namespace tilewright::detail {
namespace {

std::vector<const Access*> accesses_of(const Stage& stage) {
  std::vector<const Access*> accesses = {&stage.store};
  for (const Value& value : stage.body) {
    if (value.op == Op::load) accesses.push_back(&value.access);
  }
  return accesses;
}

std::optional<LoopSplit> next_split(const Stage& stage) {
  std::vector<LoopSplit> splits;
  for (const Access* access : accesses_of(stage)) {
    for (const IndexExpr& index : access->index) find_splits(index, splits);
  }
  for (const LoopSplit& split : splits) {
    if (split.is_direct && split.is_proper(stage.extents)) return split;
  }
  return std::nullopt;
}

bool is_projection(const Access* access) { return as_projection(access->index).has_value(); }

}  // namespace

void unflatten_loops(Stage& stage) {
  if (!next_split(stage) || line_op_of(stage.body) >= 0) return;
  Stage finer = stage;
  while (const std::optional<LoopSplit> split = next_split(finer)) {
    split_loop(finer, split->loop, finer.extents[split->loop] / split->inner, split->inner,
               split->inner);
  }
  if (is_projection(&stage.store) && !is_projection(&finer.store)) return;
  if (std::ranges::count_if(accesses_of(finer), is_projection) >
      std::ranges::count_if(accesses_of(stage), is_projection)) {
    stage = std::move(finer);
  }
}

}  // namespace tilewright::detail
