#include "graph/lower/scopes.hpp"

#include <algorithm>
#include <ranges>

namespace tilewright::detail {

void annotate(Formula& formula, const Annotation& annotation) {
  if (formula.node->inputs.empty()) return;
  if (formula.name.empty()) formula.name = annotation.name;
  if (annotation.tiles || annotation.layout) formula.placements.push_back(annotation);
}

void spread_names(Formulas& formulas) {
  std::vector<bool> has_own(formulas.size());
  for (std::size_t at = 0; at < formulas.size(); ++at) has_own[at] = !formulas[at].name.empty();
  for (const Formula& user : std::views::reverse(formulas)) {
    if (user.name.empty()) continue;
    for (const int input : user.inputs) {
      if (!has_own[input] && !formulas[input].node->inputs.empty())
        formulas[input].name = user.name;
    }
  }
}

std::vector<std::string> names_in_stage(const Formulas& formulas, int root) {
  std::vector<std::string> names;
  const std::vector<int> needed = needed_by(formulas, root);
  for (const int at : std::views::reverse(needed)) {
    const Formula& formula = formulas[at];
    if (formula.name.empty() || (at != root && formula.buffer >= 0)) continue;
    if (std::ranges::count(names, formula.name) == 0) names.push_back(formula.name);
  }
  return names;
}

}  // namespace tilewright::detail
