#include "graph/node/annotation.hpp"

#include <fmt/format.h>

#include <array>
#include <vector>

#include "graph/base/box.hpp"
#include "graph/base/json.hpp"

namespace tilewright::detail {

std::string_view name_of(LayoutRule::Kind kind) {
  return std::array{"linear", "blocks", "block_cyclic", "dram"}[static_cast<std::size_t>(kind)];
}

std::string text(const TileRange& tiles) {
  return fmt::format("tiles {} to {}", tiles.first, tiles.end() - 1);
}

std::string text(const LayoutRule& rule) {
  using enum LayoutRule::Kind;
  const std::string arguments = rule.kind == linear
                                    ? fmt::format("{}, {}", rule.grain, rule.min_per_tile)
                                : rule.kind == blocks ? text(rule.grid)
                                                      : text(rule.block) + ", " + text(rule.grid);
  return rule.kind == dram
             ? "dram()"
             : fmt::format("{}({}, {})", name_of(rule.kind), arguments, rule.first_tile);
}

std::string text(const Annotation& annotation) {
  std::vector<std::string> parts;
  if (!annotation.name.empty()) parts.push_back(json_string(annotation.name));
  if (annotation.tiles) parts.push_back(text(*annotation.tiles));
  if (annotation.layout) parts.push_back(text(*annotation.layout));
  if (annotation.stops_gradient) parts.emplace_back("no gradient");
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace tilewright::detail
