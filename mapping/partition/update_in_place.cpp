#include "mapping/partition/update_in_place.hpp"

#include <utility>

#include "graph/stage/local_stage.hpp"
#include "mapping/partition/alignment.hpp"

namespace tilewright::detail {
namespace {

bool fills_temporary(const PlacedStage& placed, const Plan& plan) {
  const int buffer = placed.stage.store.buffer;
  return !plan.buffers[buffer].storage && !plan.is_partial(buffer) && !placed.starts_phase &&
         placed.projection;
}

// The buffer that the stage copies whole to a variable, or -1.
int copied_by(const Stage& stage, const Plan& plan) {
  const Access* source = copied_whole(stage, plan);
  if (source == nullptr || !plan.buffers[stage.store.buffer].storage) return -1;
  const bool is_plain = source->index == loop_indices(stage.extents) && source->guard.always() &&
                        stage.store.guard.always();
  return is_plain ? source->buffer : -1;
}

}  // namespace

UpdateFinder::UpdateFinder(const Plan& plan) : plan_(plan) {
  for (const std::vector<Phase>& block : plan.blocks) {
    for (const Phase& phase : block) {
      for (const PlacedStage& placed : phase)
        for_each_access(placed.stage, [&](const Access& access) { ++accesses_[access.buffer]; });
    }
  }
}

std::optional<StageGroup> UpdateFinder::update_at(const std::vector<PlacedStage>& block,
                                                  std::size_t first) const {
  StageGroup group{.end = first};
  std::map<int, Index> seen;
  while (group.end < block.size() && fills_temporary(block[group.end], plan_)) ++group.end;
  // Most runs end in no copy, and may be thousands of stages long.
  if (group.end == block.size() || copied_by(block[group.end].stage, plan_) < 0)
    return std::nullopt;
  for (std::size_t at = first; at < group.end; ++at) {
    group.stages.push_back(block[at].stage);
    ++seen[group.stages.back().store.buffer];
  }
  for (; group.end < block.size() && !seen.empty(); ++group.end) {
    const Stage& copy = block[group.end].stage;
    const int temporary = copied_by(copy, plan_);
    if (!seen.contains(temporary) ||
        accesses_.at(temporary) != seen[temporary] + std::ssize(copy.body))
      break;
    for (Stage& stage : group.stages) {
      if (stage.store.buffer != temporary) continue;
      const Access filled = stage.store;
      stage.store = rewrite(copy.store, [&](const Atom& loop) { return filled.index[loop.id]; });
      stage.store.guard.require(filled.guard);
    }
    group.copies.push_back(copy);
    group.temporaries.push_back(temporary);
    seen.erase(temporary);
  }
  return seen.empty() && !group.copies.empty() ? std::optional(std::move(group)) : std::nullopt;
}

}  // namespace tilewright::detail
