#include "codegen/kernel/replay.hpp"

#include <algorithm>

namespace tilewright::detail {
namespace {

// Choices are demanded in this order, as the later ones often follow from the earlier.
enum class Precedence : std::uint8_t { kernels, layout, sizes, unasked };

Precedence precedence_of(std::string_view parameter) {
  constexpr std::array of_kernels{
      "fuse",           "recompute", "join_loops", "passes_per_launch", "follow_tiles",
      "steps_per_pass", "attention", "winograd",   "channels_last"};
  constexpr std::array of_layout{"contraction", "sharing",    "sweep",      "register_blocks",
                                 "merge_loops", "sort_loops", "inner_loop", "vector_width"};
  if (std::ranges::count(of_kernels, parameter) > 0) return Precedence::kernels;
  return std::ranges::count(of_layout, parameter) > 0 ? Precedence::layout : Precedence::sizes;
}

std::optional<Index> choice_in(const Schedule& schedule, const std::string& name,
                               const std::string& parameter) {
  const auto kernel = schedule.kernels.find(name);
  if (kernel == schedule.kernels.end() || !kernel->second.contains(parameter)) return std::nullopt;
  return kernel->second.at(parameter);
}

}  // namespace

Replay::Replay(const Schedule& given) : given_(given), demands_(given) {
  if (given.revision != 0) demands_.kernels.clear();
}

bool Replay::demand_more(const Decisions& decisions) {
  if (demands_.kernels == given_.kernels) return false;
  if (!usual_) usual_ = schedule_taken({}, decisions);
  std::map<Precedence, std::vector<std::pair<std::string, std::string>>> missed;
  for (const auto& [name, choices] : given_.kernels) {
    const auto decision = decisions.find(name);
    for (const auto& [parameter, value] : choices) {
      if (decision == decisions.end() || choice_in(demands_, name, parameter)) continue;
      const auto& outcomes = decision->second.outcomes;
      if (const auto outcome = outcomes.find(parameter); outcome != outcomes.end()) {
        const std::vector<Index>& taken = outcome->second.values;
        if (std::ranges::count(taken, value) < std::ssize(taken))
          missed[precedence_of(parameter)].emplace_back(name, parameter);
      } else if (choice_in(*usual_, name, parameter) != value) {
        missed[Precedence::unasked].emplace_back(name, parameter);
      }
    }
  }
  if (missed.empty()) return false;
  for (const auto& [name, parameter] : missed.begin()->second)
    demands_.kernels[name][parameter] = given_.kernels.at(name).at(parameter);
  return true;
}

void Replay::excuse_usual_choices(Decisions& decisions) const {
  if (!usual_) return;
  for (const auto& [name, choices] : given_.kernels) {
    for (const auto& [parameter, value] : choices) {
      if (choice_in(*usual_, name, parameter) == value)
        decisions[name].outcomes[parameter].values.push_back(value);
    }
  }
}

}  // namespace tilewright::detail
