#include "codegen/halo_depths.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "codegen/driver.hpp"
#include "codegen/shard_module.hpp"
#include "codegen/stencil/stencil_schedule.hpp"
#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

constexpr Index least_blocked_elements = Index{1} << 16;  // with fewer, halos stay thin

class DepthChooser {
 public:
  DepthChooser(const Plan& plan, int block, const DepthContext& context)
      : plan_(plan),
        block_(block),
        context_(context),
        tunables_(context.schedule, context.decisions, written_names()) {}

  Index choose() {
    const std::optional<Index> given = tunables_.given("steps_per_pass");
    if (given && *given <= 1) return 1;
    std::optional<std::string_view> obstacle = obstacle_to_deep_halos(plan_, block_);
    if (context_.follows_tiles) obstacle = "the schedule follows tiles";
    if (!given && obstacle && is_large_stencil()) note(*obstacle);
    if (!given) return obstacle ? 1 : default_depth();

    const auto is_far = [&](int at) { return Index{!halos(at, *given).are_compact()}; };
    if (!obstacle && max_over_places(is_far) == 1) {
      obstacle = "a device would need data far from its share, or holds several boxes of a tensor";
    }
    tunables_.choose("steps_per_pass", *given);
    if (!obstacle) return *given;
    note(*obstacle);
    return tunables_.refuse("steps_per_pass", *obstacle, 1);
  }

 private:
  void note(std::string_view reason) const {
    context_.notes.push_back(fmt::format("The loop that writes '{}' exchanges at every step: {}.",
                                         tunables_.name(), reason));
  }

  [[nodiscard]] bool is_large_stencil() const {
    std::vector<Stage> stages;
    std::set<int> written;
    for (const Phase& phase : plan_.blocks[block_]) {
      for (const PlacedStage& placed : phase) {
        const int buffer = stages.emplace_back(placed.stage).store.buffer;
        if (plan_.buffers[buffer].storage) written.insert(buffer);
      }
    }
    return evolving_field(stages, written).has_value();
  }

  [[nodiscard]] std::vector<std::string> written_names() const {
    std::set<int> written;
    for (const Phase& phase : plan_.blocks[block_]) {
      for (const PlacedStage& placed : phase) written.insert(placed.stage.store.buffer);
    }
    std::vector<std::string> names;
    for (const int buffer : written) {
      if (plan_.buffers[buffer].storage) names.push_back(plan_.buffers[buffer].name);
    }
    return names;
  }

  Index default_depth() {
    const Index depth = max_over_places([&](int at) { return steps_in_a_pass(at); });
    const auto is_wasteful = [&](int at) {
      const DeepHalos deep = halos(at, depth);
      const Index extra = deep.computed_elements() - deep.owned_elements();
      return Index{!deep.are_compact() ||
                   extra > std::max(deep.owned_elements() / 4, least_blocked_elements)};
    };
    if (depth == 1 || max_over_places(is_wasteful) == 0) return depth;
    note(
        "deep halos would add more than a quarter to a device's work. Larger shares would keep "
        "them");
    return 1;
  }

  // How many steps the generator would put into one pass over memory on this device.
  [[nodiscard]] Index steps_in_a_pass(int at) const {
    DeepHalos deep = halos(at, 2);
    if (!deep.are_compact() || deep.owned_elements() < least_blocked_elements) return 1;
    Shard shard;
    DeepLoop loop = deep.lay_out_in(shard);
    const DeviceCode code = generate(module_of_step(plan_, shard, std::move(loop.step.stages)),
                                     context_.devices[at], context_.schedule, context_.exact);
    return code.blocked.empty() ? 1 : code.blocked.at(0).steps;
  }

  [[nodiscard]] DeepHalos halos(int at, Index steps) const {
    return {plan_, block_, steps, context_.first_place + at};
  }

  Index max_over_places(const auto& value_at) {
    Index most = 0;
    for (int at = 0; at < std::ssize(context_.devices); ++at) most = std::max(most, value_at(at));
    return context_.max_over_ranks(most);
  }

  const Plan& plan_;
  int block_;
  const DepthContext& context_;
  Tunables tunables_;
};

}  // namespace

Depths choose_depths(const Plan& plan, const std::set<int>& blocks, const DepthContext& context) {
  Depths depths;
  for (const int block : blocks) {
    const Index depth = DepthChooser(plan, block, context).choose();
    if (depth > 1) depths[block] = depth;
  }
  return depths;
}

}  // namespace tilewright::detail
