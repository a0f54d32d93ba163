#include "codegen/share_work.hpp"

namespace tilewright::detail {
namespace {

void mark_buffers(const std::vector<Step>& steps, std::vector<bool>& marks) {
  for (const Step& step : steps) {
    if (step.buffer >= 0) marks[step.buffer] = true;
    mark_buffers(step.body, marks);
    mark_buffers(step.otherwise, marks);
  }
}

void find_repeated(const std::vector<Step>& steps, std::set<int>& blocks) {
  for (const Step& step : steps) {
    if (step.times > 1 && is_one_block(step.body)) blocks.insert(step.body[0].block);
    find_repeated(step.body, blocks);
    find_repeated(step.otherwise, blocks);
  }
}

}  // namespace

std::set<int> repeated_blocks(const Plan& plan) {
  std::set<int> blocks;
  for (const auto& [name, steps] : plan.programs) {
    // Engine::run repeats a whole program; one with no name runs once.
    if (!name.empty() && is_one_block(steps)) blocks.insert(steps[0].block);
    find_repeated(steps, blocks);
  }
  return blocks;
}

std::vector<bool> host_buffers(const Plan& plan) {
  std::vector<bool> marks;
  marks.reserve(plan.buffers.size());
  for (const Buffer& buffer : plan.buffers) marks.push_back(buffer.storage != nullptr);
  for (const auto& [name, steps] : plan.programs) mark_buffers(steps, marks);
  return marks;
}

Work work_of(const Plan& plan) {
  Share share = share_of(plan, 0);
  Work work{std::move(share.arrays), host_buffers(plan), {}, repeated_blocks(plan)};
  for (auto& block : share.blocks) {
    std::vector<Stage>& routine = work.routines.emplace_back();
    for (LocalPhase& phase : block) std::ranges::move(phase.stages, std::back_inserter(routine));
  }
  return work;
}

}  // namespace tilewright::detail
