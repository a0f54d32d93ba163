#include "graph/io/annotation_json.hpp"

#include <nlohmann/json.hpp>

namespace tilewright::detail {
namespace {

using RuleKind = LayoutRule::Kind;

nlohmann::ordered_json rule_json(const LayoutRule& rule) {
  nlohmann::ordered_json field = {{"kind", name_of(rule.kind)}};
  if (rule.kind == RuleKind::dram) return field;
  field["first_tile"] = rule.first_tile;
  if (rule.kind == RuleKind::linear) {
    field["grain"] = rule.grain;
    field["min_per_tile"] = rule.min_per_tile;
  } else {
    field["grid"] = rule.grid;
  }
  if (rule.kind == RuleKind::block_cyclic) field["block"] = rule.block;
  return field;
}

LayoutRule read_rule(const JsonField& field, const Shape& shape) {
  LayoutRule rule{
      static_cast<RuleKind>(field["kind"].one_of({"linear", "blocks", "block_cyclic", "dram"}))};
  std::vector<std::string_view> keys = {"kind"};
  const auto member = [&](std::string_view key) { return field[keys.emplace_back(key)]; };
  const auto one_per_axis = [&](std::string_view key) {
    const JsonField list = member(key);
    (void)list.items(shape.size());
    return list.integers(1);
  };
  if (rule.kind != RuleKind::dram) rule.first_tile = member("first_tile").integer(0);
  if (rule.kind == RuleKind::linear) {
    rule.grain = member("grain").integer(1);
    rule.min_per_tile = member("min_per_tile").integer(0);
  } else if (rule.kind != RuleKind::dram) {
    rule.grid = one_per_axis("grid");
  }
  if (rule.kind == RuleKind::block_cyclic) rule.block = one_per_axis("block");
  field.allow_only(keys);
  return rule;
}

}  // namespace

void write_annotation(const Annotation& annotation, nlohmann::ordered_json& row) {
  row["op"] = "annotate";
  if (!annotation.name.empty()) row["name"] = annotation.name;
  if (const auto& tiles = annotation.tiles)
    row["tiles"] = {{"first", tiles->first}, {"count", tiles->count}};
  if (annotation.layout) row["layout"] = rule_json(*annotation.layout);
  if (annotation.stops_gradient) row["stops_gradient"] = true;
}

Annotation read_annotation(const JsonField& row, const Shape& shape) {
  Annotation annotation;
  if (const auto name = row.find("name")) annotation.name = name->string();
  if (const auto tiles = row.find("tiles")) {
    tiles->allow_only({"first", "count"});
    const Index first = (*tiles)["first"].integer(0);
    annotation.tiles = {first, (*tiles)["count"].integer(1, JsonField::highest - first)};
  }
  if (const auto layout = row.find("layout")) annotation.layout = read_rule(*layout, shape);
  if (const auto stops = row.find("stops_gradient")) annotation.stops_gradient = stops->boolean();
  return annotation;
}

}  // namespace tilewright::detail
