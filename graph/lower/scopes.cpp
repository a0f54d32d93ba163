#include "graph/lower/scopes.hpp"

#include <algorithm>
#include <ranges>

#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

std::optional<TileRange> common_tiles(const TileRange& a, const TileRange& b) {
  const Index first = std::max(a.first, b.first), end = std::min(a.end(), b.end());
  return first < end ? std::optional(TileRange{first, end - first}) : std::nullopt;
}

std::string subject_of(const Formula& formula) {
  return formula_text(formula.name, formula.node->dtype, formula.node->shape);
}

void take_own_placements(Formula& formula) {
  formula.tiles.reset();
  formula.layout.reset();
  for (const Annotation& said : formula.placements) {
    if (said.layout && formula.layout && *said.layout != *formula.layout) {
      fail("with_layout: {} is given both {} and {}; keep one", subject_of(formula),
           text(*formula.layout), text(*said.layout));
    }
    if (said.layout) formula.layout = said.layout;
    if (!said.tiles) continue;
    const TileRange before = formula.tiles.value_or(*said.tiles);
    formula.tiles = common_tiles(before, *said.tiles);
    if (!formula.tiles) {
      fail("on_tiles: {} is put on both {} and {}; keep one", subject_of(formula), text(before),
           text(*said.tiles));
    }
  }
  if (formula.layout) formula.stored = Stored::placed;
}

void store_beneath_views(Formulas& formulas, int at) {
  while (is_reindexing(*formulas[at].node) && !formulas[at].is_stored())
    at = formulas[at].inputs[0];
  if (!formulas[at].inputs.empty()) formulas[at].stored = Stored::placed;
}

}  // namespace

std::string formula_text(const std::string& name, DType dtype, const Shape& shape) {
  const std::string type = fmt::format("{} {}", name_of(dtype), text(shape));
  return name.empty() ? "the formula of " + type : fmt::format("the formula '{}' ({})", name, type);
}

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

void store_placed(Formulas& formulas) {
  std::vector<bool> has_own(formulas.size());
  for (std::size_t at = 0; at < formulas.size(); ++at) {
    take_own_placements(formulas[at]);
    has_own[at] = formulas[at].tiles.has_value();
  }
  // What two placed formulas share can be computed by each, unless it must be stored.
  std::vector<std::optional<TileRange>> also_on(formulas.size());
  for (std::size_t at = formulas.size(); at-- > 0;) {
    const Formula& user = formulas[at];
    if (user.users == 0) continue;
    if (also_on[at] && (user.node->as<Reduce>() || user.node->as<Scatter>())) {
      fail("on_tiles: {} is part of a formula on {} and of one on {}; give it tiles of its own",
           subject_of(user), text(user.tiles.value()), text(also_on[at].value()));
    }
    for (const int number : user.inputs) {
      Formula& input = formulas[number];
      if (has_own[number] && input.tiles != user.tiles) store_beneath_views(formulas, number);
      if (has_own[number] || !user.tiles || input.inputs.empty()) continue;
      const TileRange before = input.tiles.value_or(*user.tiles);
      const std::optional<TileRange> both = common_tiles(before, *user.tiles);
      input.tiles = both.value_or(*user.tiles);
      if (!also_on[number]) also_on[number] = both ? also_on[at] : before;
    }
  }
}

std::vector<std::string> names_in_stage(const Formulas& formulas, int root) {
  std::vector<std::string> names;
  const std::vector<int> needed = needed_by(formulas, root);
  for (const int at : std::views::reverse(needed)) {
    const Formula& formula = formulas[at];
    // Layers share the views and widening casts of their common input.
    const bool is_work = !is_reindexing(*formula.node) && !is_widening(*formula.node);
    if (formula.name.empty() || (at != root && (formula.buffer >= 0 || !is_work))) continue;
    if (std::ranges::count(names, formula.name) == 0) names.push_back(formula.name);
  }
  return names;
}

}  // namespace tilewright::detail
