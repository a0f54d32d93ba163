// The mapping dump: where every variable, constant and temporary lies. docs/files.md has its
// format.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/base/error.hpp"
#include "graph/base/json_text.hpp"
#include "graph/io/dataflow_file.hpp"
#include "graph/io/element_json.hpp"
#include "mapping/api/mapped_graph.hpp"
#include "mapping/layout/layout_json.hpp"
#include "mapping/network/spill.hpp"
#include "mapping/planner/explain.hpp"

namespace tilewright {

using namespace detail;

namespace {

constexpr std::string_view dump_format = "tilewright-mapping";
constexpr Index dump_version = 1;

enum class Role { variable, constant, temporary };
const std::vector<std::string_view>& role_names() {
  static const std::vector<std::string_view> names = {"variable", "constant", "temporary"};
  return names;
}

Role role_of(const Buffer& buffer) {
  if (!buffer.storage) return Role::temporary;
  return buffer.storage->as<Variable>() ? Role::variable : Role::constant;
}

std::map<Index, Intervals> intervals_of(const Distribution& distribution) {
  std::map<Index, Intervals> on_tile;
  for (Index offset = 0, size = product(distribution.shape()); offset < size;) {
    const auto [tile, end] = distribution.run_at(offset);
    Intervals& intervals = on_tile[tile];
    if (intervals.empty() || intervals.back().end != offset) intervals.push_back({offset, end});
    offset = intervals.back().end = end;
  }
  return on_tile;
}

struct Totals {
  Shape stored_bytes, temporary_bytes;  // [tile]
};

// A whole number, which is written as a real only if no integer holds it.
Json cycle_count_json(double cycles) {
  constexpr double largest_integer = 9e18;
  return cycles < largest_integer ? Json(std::llrint(cycles)) : Json(cycles);
}

Json reason_json(const Reason& reason) {
  Json json = {{"reason", reason.why}};
  if (const auto& other = reason.runner_up) {
    json["cycles"] = cycle_count_json(other->chosen_cycles);
    json["cycles_of"] = other->of;
    json["runner_up"] = {{"layout", other->layout}, {"cycles", cycle_count_json(other->cycles)}};
  }
  return json;
}

std::string tensor_json(const Buffer& buffer, const Distribution& tiles, const Reason& reason,
                        Totals& totals) {
  std::string out = "{" + json_members({{"name", buffer.name},
                                        {"kind", role_names()[static_cast<int>(role_of(buffer))]},
                                        {"dtype", name_of(buffer.dtype)},
                                        {"shape", buffer.shape}});
  if (!buffer.annotation.name.empty())
    out += ", " + json_members({{"formula", buffer.annotation.name}});
  out += ",\n     \"why\": " + json_line(reason_json(reason)) + ",";
  if (buffer.is_off_chip()) return out + "\n     \"layout\": " + layout_json(tiles) + "}";
  if (tiles.grid() || tiles.linear_rule()) out += "\n     \"layout\": " + layout_json(tiles) + ",";
  // There may be millions of intervals, which hold only integers, so they go straight to text.
  out += "\n     \"tiles\": [";
  Shape& bytes = buffer.storage ? totals.stored_bytes : totals.temporary_bytes;
  std::string_view comma;
  for (const auto& [tile, intervals] : intervals_of(tiles)) {
    out +=
        fmt::format("{}\n       {{\"tile\": {}, \"intervals\": [", std::exchange(comma, ","), tile);
    for (const auto& [begin, end] : intervals) {
      fmt::format_to(std::back_inserter(out), "{}[{}, {}]", begin == intervals[0].begin ? "" : ", ",
                     begin, end);
      bytes[tile] += (end - begin) * size_of(buffer.dtype);
    }
    out += "]}";
  }
  return out + "]}";
}

Distribution read_tiles(const JsonField& tiles, const LayoutSubject& subject) {
  Pins pins(subject.shape);
  const Index size = product(subject.shape);
  for (const JsonField& row : tiles.items()) {
    row.allow_only({"tile", "intervals"});
    const Index tile = row["tile"].integer();
    subject.check_tile(row["tile"], tile);
    for (const JsonField& interval : row["intervals"].items()) {
      const Index begin = interval.items(2)[0].integer(), end = interval.items(2)[1].integer();
      if (begin < 0 || begin > end || end > size) {
        subject.refuse(interval,
                       fmt::format("[{}, {}) is not within its {} elements", begin, end, size));
      }
      for (Index offset = begin; offset < end;) {
        const OwnedRun run = pins.run_at(offset);
        if (run.place != unmapped) {
          subject.refuse(interval,
                         fmt::format("element {} is on tile {} already", offset, run.place));
        }
        offset = run.end;
      }
      if (begin < end) pins.set(begin, end, tile);
    }
  }
  return pins.distribution();
}

// The rule and the intervals say the same thing twice, so an edit to one alone must not be lost.
Distribution read_placement(const JsonField& row, const LayoutSubject& subject) {
  const auto layout = row.find("layout"), tiles = row.find("tiles");
  if (!layout && !tiles) subject.refuse(row, "give it a layout or tiles, or leave it out");
  if (!layout) return read_tiles(*tiles, subject);
  Distribution by_rule = read_layout(*layout, subject);
  if (!tiles) return by_rule;
  const Distribution listed = read_tiles(*tiles, subject);
  for (Index offset = 0; offset < product(subject.shape);) {
    const OwnedRun ruled = by_rule.run_at(offset), given = listed.run_at(offset);
    if (ruled.place != given.place) {
      subject.refuse(row, fmt::format("its layout and its tiles disagree about element {}; delete "
                                      "whichever of the two you did not edit",
                                      offset));
    }
    offset = std::min(ruled.end, given.end);
  }
  return by_rule;
}

// What lay on tiles that the target no longer has goes to its first ones.
Distribution wrapped(Distribution placement, Index tiles) {
  const std::vector<Index> places = placement.places();
  if (places.empty() || places.back() < tiles) return placement;
  std::vector<OwnedBox> boxes = placement.boxes();
  for (OwnedBox& owned : boxes)
    owned.place = is_on_a_tile(owned.place) ? owned.place % tiles : owned.place;
  return Distribution::listed(placement.shape(), std::move(boxes));
}

// [name in the dump]. A constant's name counts the temporaries before it, and they change from one
// version of the compiler to the next. So a dump that lists them all is matched by their order.
std::map<std::string, NodePtr> constants_named(const JsonField& rows,
                                               const std::vector<Buffer>& buffers) {
  std::set<std::pair<std::size_t, std::string>> listed;  // by length first, to sort their numbers
  for (const JsonField& row : rows.items()) {
    if (row["kind"].string() != "constant") continue;
    const std::string& name = row["name"].string();
    if (name.starts_with("%constant")) listed.emplace(name.size(), name);
  }
  const bool lists_all = std::ranges::count(buffers, Role::constant, role_of) == std::ssize(listed);
  std::map<std::string, NodePtr> constants;
  auto next = listed.begin();
  for (const Buffer& buffer : buffers) {
    if (role_of(buffer) != Role::constant) continue;
    constants[lists_all ? (next++)->second : buffer.name] = buffer.storage;
  }
  return constants;
}

}  // namespace

std::string mapping_json(const Graph& graph) {
  const std::shared_ptr<const TilePlan> compiled = plan_on_tiles(graph);
  const TilePlan& found = *compiled;
  const Plan& plan = found.plan;
  Totals totals{Shape(plan.places, 0), Shape(plan.places, 0)};
  std::vector<std::string> rows;
  rows.reserve(plan.buffers.size());
  for (int at = 0; at < std::ssize(plan.buffers); ++at) {
    if (!plan.buffers[at].storage && product(plan.buffers[at].shape) == 0) continue;
    rows.push_back(
        tensor_json(plan.buffers[at], placement_of(plan, at), reason_for(found, at), totals));
  }
  const Json target = {{"name", hardware_of(graph.target()).name}, {"tiles", plan.places}};
  const Json heading = {{"format", dump_format}, {"version", dump_version}, {"target", target}};
  const Json sums = {{"stored_bytes", totals.stored_bytes},
                     {"temporary_bytes", totals.temporary_bytes}};
  std::string out = "{\n  " + json_members(heading, ",\n  ") + ",\n";
  append_table(out, "tensors", rows);
  return out + ",\n  \"totals\": {\n    " + json_members(sums, ",\n    ") + "\n  }\n}\n";
}

void load_mapping(Graph& graph, const std::filesystem::path& json) {
  const JsonDocument document = JsonDocument::load("load_mapping", json);
  const JsonField file = document.root();
  file.expect_format(dump_format, dump_version);
  file.allow_only({"format", "version", "target", "tensors", "totals"});
  std::map<std::pair<Role, std::string>, NodePtr> storages;
  const std::vector<Buffer> buffers = lower(dataflow_of(graph)).buffers;
  for (const Buffer& buffer : buffers) {
    if (role_of(buffer) == Role::variable) storages[{Role::variable, buffer.name}] = buffer.storage;
  }
  for (const auto& [name, constant] : constants_named(file["tensors"], buffers)) {
    storages[{Role::constant, name}] = constant;
  }
  const Hardware& hardware = hardware_of(graph.target());
  const Index tiles_of_dump =
      hardware.devices * std::max(hardware.tiles_per_device, hardware.former_tiles_per_device);
  std::map<NodePtr, Distribution> loaded;
  for (const JsonField& row : file["tensors"].items()) {
    row.allow_only({"name", "kind", "dtype", "shape", "formula", "why", "layout", "tiles"});
    const auto role = static_cast<Role>(row["kind"].one_of(role_names()));
    if (role == Role::temporary) continue;  // they follow from the others
    const LayoutSubject subject{row["name"].string(), row["shape"].integers(), tiles_of_dump};
    const auto found = storages.find({role, subject.name});
    if (found == storages.end())
      subject.refuse(row, "the graph has no such " + row["kind"].string());
    const NodePtr& storage = found->second;
    if (const DType dtype = read_dtype(row["dtype"]);
        dtype != storage->dtype || subject.shape != storage->shape) {
      subject.refuse(
          row, fmt::format("it is {} {} here, but {} {} in the graph", name_of(dtype),
                           text(subject.shape), name_of(storage->dtype), text(storage->shape)));
    }
    if (!loaded.emplace(storage, wrapped(read_placement(row, subject), hardware.tiles())).second)
      subject.refuse(row, "it is listed twice");
  }
  for (auto& [storage, tiles] : loaded) state_of(graph).edit(storage).set_all(std::move(tiles));
}

std::string plan_text(const Graph& graph) { return text(plan_on_tiles(graph)->plan); }

}  // namespace tilewright
