#include "codegen/chooser.hpp"

#include <algorithm>

#include "graph/error.hpp"
#include "graph/machine.hpp"

namespace tilewright::detail {
namespace {

std::optional<Index> find(const Choices& choices, std::string_view parameter) {
  const auto found = choices.find(parameter);
  return found == choices.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

Chooser::Chooser(const Schedule& schedule, Decisions& decisions, std::vector<std::string> names)
    : schedule_(schedule), decisions_(decisions), names_(std::move(names)) {
  if (names_.empty()) names_.emplace_back("%check");  // it only checks indices
}

std::optional<Index> Chooser::given_by_name(std::string_view parameter) const {
  for (const std::string& name : names_) {
    const auto kernel = schedule_.kernels.find(name);
    if (kernel == schedule_.kernels.end()) continue;
    if (const auto value = find(kernel->second, parameter)) return value;
  }
  return std::nullopt;
}

std::optional<Index> Chooser::given(std::string_view parameter) const {
  const std::optional<Index> value = given_by_name(parameter);
  return value ? value : find(schedule_.all, parameter);
}

void Chooser::note(std::string_view parameter, Index value) {
  for (const std::string& name : names_) decisions_[name].taken[std::string(parameter)] = value;
}

Index Chooser::choose(std::string_view parameter, Index usual, const std::vector<Index>& others) {
  const Index value = given(parameter).value_or(usual);
  note(parameter, value);
  for (const Index other : others) {
    if (other != value) offer({{std::string(parameter), other}});
  }
  if (usual != value) offer({{std::string(parameter), usual}});
  return value;
}

void Chooser::offer(Choices candidate) {
  std::vector<Choices>& candidates = decisions_[name()].candidates;
  if (std::ranges::count(candidates, candidate) == 0) candidates.push_back(std::move(candidate));
}

Index Chooser::refuse(std::string_view parameter, std::string_view reason, Index instead) {
  if (const std::optional<Index> value = given_by_name(parameter)) {
    fail("schedule: kernel '{}': {} {} cannot apply: {}; leave it out, or choose {}", name(),
         parameter, *value, reason, instead);
  }
  note(parameter, instead);
  return instead;
}

void check_all_used(const Schedule& schedule, const Decisions& decisions) {
  for (const auto& [name, choices] : schedule.kernels) {
    const auto decision = decisions.find(name);
    if (decision == decisions.end()) {
      fail("schedule: no kernel writes '{}'; the kernels write {}", name, quoted_keys(decisions));
    }
    for (const auto& [parameter, value] : choices) {
      if (decision->second.taken.contains(parameter)) continue;
      fail("schedule: kernel '{}' has no use for {}; leave it out, or choose among {}", name,
           parameter, quoted_keys(decision->second.taken));
    }
  }
}

}  // namespace tilewright::detail
