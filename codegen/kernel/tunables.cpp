#include "codegen/kernel/tunables.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/exec/executor.hpp"

namespace tilewright::detail {
namespace {

std::optional<Index> find(const Choices& choices, std::string_view parameter) {
  const auto found = choices.find(parameter);
  return found == choices.end() ? std::nullopt : std::optional(found->second);
}

template <class T>
void append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

Tunables::Tunables(const Schedule& schedule, Decisions& decisions, std::vector<std::string> names)
    : schedule_(schedule), decisions_(decisions), names_(std::move(names)) {
  if (names_.empty()) names_.emplace_back("%check");  // it only checks indices
}

std::optional<Index> Tunables::given(std::string_view parameter) const {
  for (const std::string& name : names_) {
    const auto kernel = schedule_.kernels.find(name);
    if (kernel == schedule_.kernels.end()) continue;
    if (const auto value = find(kernel->second, parameter)) return value;
  }
  return find(schedule_.all, parameter);
}

bool Tunables::was_chosen(std::string_view parameter) const {
  return std::ranges::any_of(names_, [&](const std::string& name) {
    const auto decision = decisions_.find(name);
    return decision != decisions_.end() && decision->second.outcomes.contains(parameter);
  });
}

Index Tunables::choose(std::string_view parameter, Index by_default,
                       const std::vector<Index>& others) {
  const Index value = given(parameter).value_or(by_default);
  for (const std::string& name : names_) {
    decisions_[name].outcomes[std::string(parameter)].values.push_back(value);
  }
  for (const Index other : others) {
    if (other != value) offer({{std::string(parameter), other}});
  }
  if (by_default != value) offer({{std::string(parameter), by_default}});
  return value;
}

Index Tunables::choose_within(std::string_view parameter, Index by_default,
                              const std::vector<Index>& others, Index least, Index most,
                              std::string_view reason) {
  std::vector<Index> possible;
  for (const Index other : others) possible.push_back(std::clamp(other, least, most));
  const Index value = choose(parameter, std::clamp(by_default, least, most), possible);
  if (least <= value && value <= most) return value;
  return refuse(parameter, reason, std::clamp(value, least, most));
}

void Tunables::offer(Choices candidate) {
  std::vector<Choices>& candidates = decisions_[name()].candidates;
  if (std::ranges::count(candidates, candidate) == 0) candidates.push_back(std::move(candidate));
}

Index Tunables::refuse(std::string_view parameter, std::string_view reason, Index instead) {
  for (const std::string& name : names_) {
    Decision::Outcome& outcome = decisions_[name].outcomes[std::string(parameter)];
    if (!outcome.values.empty()) outcome.values.pop_back();
    outcome.values.push_back(instead);
    outcome.refusals.push_back(fmt::format("{}; leave it out, or choose {}", reason, instead));
  }
  return instead;
}

std::string unused_choice(const Schedule& schedule, const Decisions& decisions) {
  for (const auto& [name, choices] : schedule.kernels) {
    // Temporaries are numbered by the compiler, and a saved schedule outlives its numbering.
    if (name.starts_with('%')) continue;
    const auto decision = decisions.find(name);
    if (decision == decisions.end()) {
      return fmt::format("no kernel writes '{}'; the kernels write {}", name,
                         quoted_keys(decisions));
    }
    const auto& outcomes = decision->second.outcomes;
    for (const auto& [parameter, value] : choices) {
      const auto outcome = outcomes.find(parameter);
      if (outcome == outcomes.end()) {
        return fmt::format("kernel '{}' has no use for {}; leave it out, or choose among {}", name,
                           parameter, quoted_keys(outcomes));
      }
      const auto& [values, refusals] = outcome->second;
      if (std::ranges::count(values, value) > 0) continue;
      return fmt::format("kernel '{}': {} {} cannot apply: {}", name, parameter, value,
                         refusals.empty()
                             ? "another array of the same kernel has a different choice; give one"
                             : refusals.back());
    }
  }
  return "";
}

Schedule schedule_taken(const Schedule& given, const Decisions& decisions) {
  Schedule taken = given;
  if (is_from_another_compiler(given)) taken.kernels.clear();
  taken.revision = compiler_revision;
  for (const auto& [name, decision] : decisions) {
    for (const auto& [parameter, outcome] : decision.outcomes) {
      const auto [least, most] = std::ranges::minmax(outcome.values);
      if (least == most && is_in_range(parameter, least)) {
        taken.kernels[name].try_emplace(parameter, least);
      }
    }
  }
  return taken;
}

void merge(Decisions& into, const Decisions& more) {
  for (const auto& [name, decision] : more) {
    for (const auto& [parameter, outcome] : decision.outcomes) {
      Decision::Outcome& sum = into[name].outcomes[parameter];
      append(sum.values, outcome.values);
      append(sum.refusals, outcome.refusals);
    }
  }
}

}  // namespace tilewright::detail
