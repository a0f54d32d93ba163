#include "mapping/partition/lifetimes.hpp"

#include <algorithm>

#include "mapping/partition/streams.hpp"

namespace tilewright::detail {
namespace {

void extend(Lifetime& lifetime, Index moment) {
  lifetime = {std::min(lifetime.first, moment), std::max(lifetime.last, moment)};
}

}  // namespace

Lifetimes lifetimes_of(const Plan& plan) {
  Lifetimes lifetimes{std::vector<Lifetime>(plan.buffers.size())};
  Index moment = 0;
  // A temporary that is made before a loop and read in it lives throughout, like a variable.
  std::vector<bool> outlives_block(plan.buffers.size());
  std::vector<const void*> block_of(plan.buffers.size());
  for (const std::vector<Phase>& block : plan.blocks) {
    std::vector<Lifetime>& phases = lifetimes.phases.emplace_back();
    for (const Phase& phase : block) {
      phases.push_back({moment, moment + std::ssize(phase)});
      const bool interleaves = is_streamed(phase, plan);  // its stages, chunk by chunk
      for (const PlacedStage& placed : phase) {
        ++moment;
        for_each_access(placed.stage, [&](const Access& access) {
          extend(lifetimes.buffers[access.buffer], interleaves ? phases.back().first : moment);
          extend(lifetimes.buffers[access.buffer], interleaves ? phases.back().last : moment);
          const void* before = std::exchange(block_of[access.buffer], &block);
          if (before != nullptr && before != &block) outlives_block[access.buffer] = true;
        });
      }
      ++moment;
    }
  }
  for (const auto& [name, steps] : plan.programs) {
    for_each_step(steps, [&](const Step& step) {
      if (step.buffer < 0) return;
      const std::vector<Lifetime>& phases = lifetimes.phases[step.block];
      const bool comes_first = step.kind == Step::Kind::from_host;
      extend(lifetimes.buffers[step.buffer],
             comes_first ? phases.front().first : phases.back().last);
    });
  }
  for (std::size_t buffer = 0; buffer < plan.buffers.size(); ++buffer) {
    if (plan.buffers[buffer].storage || outlives_block[buffer])
      lifetimes.buffers[buffer] = {-1, moment};
  }
  return lifetimes;
}

}  // namespace tilewright::detail
