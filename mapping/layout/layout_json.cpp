#include "mapping/layout/layout_json.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "graph/base/json_text.hpp"
#include "mapping/layout/box_list.hpp"
#include "mapping/layout/pins.hpp"

namespace tilewright::detail {
namespace {

Json axis_json(const GridAxis& axis, Index extent) {
  Json json = {{"parts", axis.parts}};
  if (axis.parts > 1) json["tile_stride"] = axis.place_stride;
  if (axis.group > 0) {
    json["group"] = axis.group;
    json["group_stride"] = axis.group_stride;
  }
  if (axis.block > 0) {
    json["block"] = axis.block;
  } else if (axis.cuts != even_axis(extent, axis.parts, 0).cuts) {
    if (axis.has_equal_blocks()) {
      json["block"] = axis.cuts[1];
    } else {
      json["cuts"] = axis.cuts;
    }
  }
  return json;
}

constexpr Index largest_count = Index{1} << 28;  // keeps a product of two of them from overflowing

GridAxis read_axis(const JsonField& field, Index extent, Index default_stride,
                   const LayoutSubject& subject) {
  field.allow_only({"parts", "tile_stride", "group", "group_stride", "block", "cuts"});
  GridAxis axis = even_axis(extent, field["parts"].integer(), default_stride);
  if (const auto stride = field.find("tile_stride"))
    axis.place_stride = stride->integer(-largest_count, largest_count);
  if (const auto group = field.find("group")) {
    axis.group = group->integer(1, axis.parts);
    axis.group_stride = field["group_stride"].integer(-largest_count, largest_count);
    if (axis.parts % axis.group != 0) group->expected(fmt::format("a divisor of {}", axis.parts));
  }
  if (const auto block = field.find("block")) axis.block = block->integer(1);
  if (const auto cuts = field.find("cuts")) {
    if (axis.block > 0) subject.refuse(field, "an axis has either a block or cuts");
    axis.cuts = cuts->integers();
    if (std::ssize(axis.cuts) != axis.parts + 1 || axis.cuts.front() != 0 ||
        axis.cuts.back() != extent || !std::ranges::is_sorted(axis.cuts)) {
      subject.refuse(*cuts, fmt::format("{} parts need {} cuts that rise from 0 to {}", axis.parts,
                                        axis.parts + 1, extent));
    }
  }
  return axis;
}

Index first_tile_of(const JsonField& field) {
  const auto first = field.find("first_tile");
  return first ? first->integer(0, largest_count) : 0;
}

Distribution read_grid(const JsonField& field, const LayoutSubject& subject) {
  field.allow_only({"rule", "first_tile", "axes"});
  const std::vector<JsonField> axes = field["axes"].items();
  if (axes.size() != subject.shape.size()) {
    subject.refuse(field["axes"], fmt::format("{} axes do not suit the shape {}", axes.size(),
                                              text(subject.shape)));
  }
  Grid grid{std::vector<GridAxis>(axes.size()), first_tile_of(field)};
  Index cells = 1;
  for (std::size_t axis = axes.size(); axis-- > 0;) {
    const Index parts = axes[axis]["parts"].integer(1, largest_count);
    subject.check_tile(axes[axis], cells * parts - 1);
    grid.axes[axis] = read_axis(axes[axis], subject.shape[axis], cells, subject);
    cells *= parts;
  }
  if (!strides_nest(grid)) {
    subject.refuse(field["axes"],
                   "each tile_stride must exceed all that the smaller ones span; leave them out "
                   "for row-major tiles");
  }
  const auto [low, high] = grid.place_bounds();
  subject.check_tile(field, low);
  subject.check_tile(field, high);
  return Distribution::of_grid(subject.shape, std::move(grid));
}

Distribution read_linear(const JsonField& field, const LayoutSubject& subject) {
  field.allow_only({"rule", "first_tile", "tiles", "grain"});
  const Index first = first_tile_of(field), tiles = field["tiles"].integer(1, largest_count);
  subject.check_tile(field, first + tiles - 1);
  const auto grain = field.find("grain");
  return Distribution::linear(subject.shape, grain ? grain->integer(1) : 1, tiles, first);
}

Distribution read_boxes(const JsonField& field, const LayoutSubject& subject) {
  field.allow_only({"rule", "boxes"});
  std::vector<OwnedBox> layers = {{unmapped, Box::whole(subject.shape)}};
  for (const JsonField& item : field["boxes"].items()) {
    item.allow_only({"tile", "begin", "end"});
    const bool is_off_chip = item["tile"].value() == "dram";
    OwnedBox owned{is_off_chip ? in_dram : item["tile"].integer(),
                   {item["begin"].integers(), item["end"].integers()}};
    if (!is_off_chip) subject.check_tile(item["tile"], owned.place);
    const std::size_t rank = subject.shape.size();
    if (owned.box.begin.size() != rank || owned.box.end.size() != rank || owned.box.empty() ||
        !layers[0].box.contains(owned.box)) {
      subject.refuse(
          item, fmt::format("from {} to {} is not a box within the shape {}", text(owned.box.begin),
                            text(owned.box.end), text(subject.shape)));
    }
    layers.push_back(std::move(owned));
  }
  return Distribution::listed(subject.shape, paint(layers));
}

}  // namespace

void LayoutSubject::refuse(const JsonField& field, std::string_view problem) const {
  field.refuse(fmt::format("'{}': {}", name, problem));
}

void LayoutSubject::check_tile(const JsonField& field, Index tile) const {
  if (tile >= 0 && tile < tiles) return;
  refuse(field, fmt::format("tile {} is not on the target, which has {} tiles", tile, tiles));
}

std::string layout_json(const Distribution& distribution) {
  if (distribution == Distribution::on_one_place(distribution.shape(), in_dram)) {
    return json_line({{"rule", "dram"}});
  }
  if (const Linear* rule = distribution.linear_rule()) {
    return json_line({{"rule", "linear"},
                      {"first_tile", rule->first_place},
                      {"tiles", rule->places},
                      {"grain", rule->grain}});
  }
  if (const Grid* grid = distribution.grid(); grid && grid->place_bounds().first >= 0) {
    Json axes = Json::array();
    for (const GridAxis& axis : grid->axes)
      axes.push_back(axis_json(axis, distribution.shape()[axes.size()]));
    return json_line({{"rule", "grid"}, {"first_tile", grid->first_place}, {"axes", axes}});
  }
  // There may be millions of boxes, which hold only integers, so they go straight to text.
  std::vector<std::string> rows;
  for (const auto& [tile, box] : distribution.boxes()) {
    if (tile == unmapped) continue;
    rows.push_back(fmt::format(R"({{"tile": {}, "begin": {}, "end": {}}})",
                               tile == in_dram ? R"("dram")" : std::to_string(tile),
                               text(box.begin), text(box.end)));
  }
  return fmt::format(R"({{"rule": "boxes", "boxes": [{}]}})", fmt::join(rows, ", "));
}

Distribution read_layout(const JsonField& field, const LayoutSubject& subject) {
  const std::size_t rule = field["rule"].one_of({"grid", "linear", "boxes", "dram"});
  if (rule == 3) {
    field.allow_only({"rule"});
    return Distribution::on_one_place(subject.shape, in_dram);
  }
  return (rule == 0 ? read_grid : rule == 1 ? read_linear : read_boxes)(field, subject);
}

}  // namespace tilewright::detail
