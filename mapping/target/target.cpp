// Reads target files, presets among them.
#include <boost/pending/disjoint_sets.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

#include "graph/base/error.hpp"
#include "graph/base/json.hpp"
#include "graph/node/node.hpp"
#include "mapping/target/hardware.hpp"

namespace tilewright {
namespace detail {
namespace {

// Nineteen wafers. Reports hold figures for every tile and every router.
constexpr Index tile_limit = 1 << 24;
constexpr Index longest_side = 1 << 15;

constexpr std::string_view preset_texts[] = {
#include "presets.inc"
};

constexpr std::string_view uniform_text = R"({
  "format": "tilewright-target", "version": 1, "name": "uniform", "clock_ghz": 1,
  "description": "An ideal machine with no memory limit",
  "tile": {"bytes": "unlimited", "alignment": 1, "workers": 1, "vector_bytes": 1,
           "vector_ops": {"other": 1}, "matrix_ops": {}, "function_ops": 8, "efficiency": 1,
           "load_bytes_per_cycle": 16, "store_bytes_per_cycle": 8, "copy_bytes_per_cycle": 8,
           "stage_cycles": 10, "run_cycles": 2},
  "fabric": {"topology": "any_to_any", "port_bytes_per_cycle": 4, "latency_cycles": 10,
             "message_cycles": 1, "sync_cycles": 10, "multicast": true},
  "chip_links": {"bytes_per_cycle": 32, "latency_cycles": 100, "sync_cycles": 100}})";

// Rates and delays are bounded so that no count of cycles is infinite.
double rate(const JsonField& field) {
  if (field.number() < 1e-6) field.expected("a positive number, 0.000001 or more");
  return field.number();
}

double delay(const JsonField& field) {
  if (field.number() < 0 || field.number() > 1e9) field.expected("a number from 0 to 1e9");
  return field.number();
}

double fraction(const JsonField& field, double value) {
  if (value > 1) field.expected("a share of 1 or less, not a percentage");
  return value;
}

// A figure that may be left out keeps its default.
template <class Figure, class Read>
void read_optional(const JsonField& field, std::string_view key, Figure& figure, const Read& read) {
  if (const auto given = field.find(key)) figure = read(*given);
}

Index count(const JsonField& field) { return field.integer(1, 1 << 30); }
double share(const JsonField& field) { return fraction(field, rate(field)); }

Rates read_rates(const JsonField& field, double other) {
  Rates rates;
  rates.of_dtype.fill(other);
  for (const auto& [key, value] : field.members()) {
    if (key == "other") continue;
    const auto dtype = dtype_named(key);
    if (!dtype) value.refuse("this is not a dtype; use names such as \"f32\", or \"other\"");
    rates[*dtype] = rate(value);
  }
  return rates;
}

MatrixUnit read_matrix_unit(const JsonField& field) {
  field.allow_only({"shape", "fidelity", "step_cycles", "weights_cycles", "feed_bytes_per_cycle"});
  const std::vector<JsonField> shape = field["shape"].items(3);
  constexpr Index longest = 1 << 16;
  MatrixUnit unit{shape[0].integer(1, longest), shape[1].integer(1, longest),
                  shape[2].integer(1, longest)};
  read_optional(field, "fidelity", unit.fidelity, share);
  read_optional(field, "step_cycles", unit.step_cycles, delay);
  read_optional(field, "weights_cycles", unit.weights_cycles, delay);
  read_optional(field, "feed_bytes_per_cycle", unit.feed_bytes_per_cycle, rate);
  return unit;
}

Core read_core(const JsonField& field) {
  field.allow_only({"bytes", "alignment", "workers", "vector_bytes", "vector_ops", "matrix_ops",
                    "function_ops", "efficiency", "load_bytes_per_cycle", "store_bytes_per_cycle",
                    "copy_bytes_per_cycle", "stage_cycles", "run_cycles", "address_cycles",
                    "matrix_unit"});
  const JsonField bytes = field["bytes"];
  const auto other_matrix_ops = field["matrix_ops"].find("other");
  const auto unit = field.find("matrix_unit");
  const auto address_cycles = field.find("address_cycles");
  return {
      .bytes = bytes.value() == "unlimited" ? Core::unlimited : bytes.integer(1),
      .alignment = field["alignment"].integer(1, 1 << 20),
      .workers = field["workers"].integer(1, 1 << 16),
      .vector_bytes = field["vector_bytes"].integer(1, 1 << 20),
      .vector_ops = read_rates(field["vector_ops"], rate(field["vector_ops"]["other"])),
      .matrix_ops = read_rates(field["matrix_ops"], other_matrix_ops ? rate(*other_matrix_ops) : 0),
      .matrix = unit ? read_matrix_unit(*unit) : MatrixUnit(),
      .function_ops = rate(field["function_ops"]),
      .efficiency = share(field["efficiency"]),
      .load_bytes_per_cycle = rate(field["load_bytes_per_cycle"]),
      .store_bytes_per_cycle = rate(field["store_bytes_per_cycle"]),
      .copy_bytes_per_cycle = rate(field["copy_bytes_per_cycle"]),
      .stage_cycles = delay(field["stage_cycles"]),
      .run_cycles = delay(field["run_cycles"]),
      .address_cycles = address_cycles ? delay(*address_cycles) : 0};
}

// The coordinates along one axis that hold tiles: all of them unless they are listed.
Shape read_occupied(const std::optional<JsonField>& field, Index side) {
  if (!field) {
    Shape all(side);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  Shape listed = field->integers(0, side - 1);
  if (listed.empty() || std::ranges::adjacent_find(listed, std::greater_equal()) != listed.end()) {
    field->expected("one or more coordinates in rising order");
  }
  return listed;
}

std::vector<Network> read_networks(const JsonField& field, Fabric::Topology topology) {
  std::vector<Network> networks;
  for (const JsonField& item : field.items()) {
    item.allow_only({"first", "direction", "send_bytes_per_cycle"});
    const auto way = item["direction"].one_of({"falling", "shortest", "rising"});
    networks.push_back({item["first"].one_of({"x", "y"}) == 0, static_cast<int>(way) - 1});
    read_optional(item, "send_bytes_per_cycle", networks.back().send_bytes_per_cycle, rate);
    if (topology == Fabric::Topology::mesh && networks.back().direction != 0) {
      item["direction"].expected("\"shortest\", since a mesh does not wrap");
    }
  }
  if (networks.empty()) field.expected("at least one network");
  return networks;
}

Packets read_packets(const JsonField& field) {
  field.allow_only({"bytes", "header_bytes", "peer_cycles", "read_cycles", "acknowledgement_cycles",
                    "read_bytes_per_cycle", "reads_in_flight", "backoff_cycles"});
  Packets packets{count(field["bytes"])};
  if (const auto header = field.find("header_bytes"))
    packets.header_bytes = header->integer(0, 1 << 20);
  read_optional(field, "peer_cycles", packets.peer_cycles, delay);
  read_optional(field, "read_cycles", packets.read_cycles, delay);
  read_optional(field, "acknowledgement_cycles", packets.acknowledgement_cycles, delay);
  read_optional(field, "read_bytes_per_cycle", packets.read_bytes_per_cycle, rate);
  read_optional(field, "reads_in_flight", packets.reads_in_flight, count);
  read_optional(field, "backoff_cycles", packets.backoff_cycles, delay);
  return packets;
}

Fabric read_fabric(const JsonField& field, Index tiles, Index devices) {
  Fabric fabric{.topology = static_cast<Fabric::Topology>(
                    field["topology"].one_of({"any_to_any", "mesh", "torus"}))};
  std::vector<std::string_view> keys = {"topology",       "port_bytes_per_cycle", "latency_cycles",
                                        "message_cycles", "sync_cycles",          "multicast",
                                        "launch_cycles",  "route_cycles",         "overlaps"};
  if (fabric.has_routes()) {
    keys.insert(keys.end(),
                {"width", "height", "columns", "rows", "networks", "link_bytes_per_cycle",
                 "hop_cycles", "lockstep", "packets", "combining_cycles"});
  }
  field.allow_only(keys);
  fabric.port_bytes_per_cycle = rate(field["port_bytes_per_cycle"]);
  fabric.latency_cycles = delay(field["latency_cycles"]);
  fabric.message_cycles = delay(field["message_cycles"]);
  fabric.sync_cycles = delay(field["sync_cycles"]);
  fabric.multicast = field["multicast"].boolean();
  read_optional(field, "launch_cycles", fabric.launch_cycles, delay);
  read_optional(field, "route_cycles", fabric.route_cycles, delay);
  if (const auto overlaps = field.find("overlaps")) fabric.overlaps = overlaps->boolean();
  if (!fabric.has_routes()) return fabric;

  fabric.width = field["width"].integer(1, longest_side);
  fabric.height = field["height"].integer(1, longest_side);
  if (fabric.width * fabric.height > tile_limit / devices) {
    field.refuse(fmt::format("{} devices of {} by {} routers are more than the limit of {} routers",
                             devices, fabric.width, fabric.height, tile_limit));
  }
  fabric.columns = read_occupied(field.find("columns"), fabric.width);
  fabric.rows = read_occupied(field.find("rows"), fabric.height);
  fabric.link_bytes_per_cycle = rate(field["link_bytes_per_cycle"]);
  fabric.hop_cycles = delay(field["hop_cycles"]);
  // Release 0.1.0 stood for the queues that packets form by one fitted share.
  if (const auto lockstep = field.find("lockstep");
      lockstep && fraction(*lockstep, delay(*lockstep)) > 0) {
    fabric.packets = Packets();
  }
  read_optional(field, "packets", fabric.packets, read_packets);
  read_optional(field, "combining_cycles", fabric.combining_cycles, delay);
  if (const auto networks = field.find("networks")) {
    fabric.networks = read_networks(*networks, fabric.topology);
  }
  if (std::ssize(fabric.columns) * std::ssize(fabric.rows) != tiles) {
    field.refuse(fmt::format("{} columns and {} rows do not make the {} of tiles_per_device",
                             fabric.columns.size(), fabric.rows.size(), tiles));
  }
  return fabric;
}

std::vector<std::array<Index, 2>> read_wiring(const JsonField& field, Index devices) {
  std::vector<std::array<Index, 2>> links;
  boost::disjoint_sets_with_storage<> joined(devices);
  for (const JsonField& item : field.items()) {
    const std::vector<JsonField> ends = item.items(2);
    const auto [one, other] = links.emplace_back(std::array{ends[0].integer(), ends[1].integer()});
    if (std::min(one, other) < 0 || std::max(one, other) >= devices || one == other) {
      item.refuse(fmt::format("a link joins two of the chips 0 to {}, not {} and {}", devices - 1,
                              one, other));
    }
    joined.union_set(one, other);
  }
  for (Index chip = 1; chip < devices; ++chip) {
    if (joined.find_set(chip) != joined.find_set(0))
      field.refuse(fmt::format("no links lead from chip 0 to chip {}; add one", chip));
  }
  return links;
}

ChipLinks read_chip_links(const JsonField& field, Index devices) {
  field.allow_only({"bytes_per_cycle", "latency_cycles", "sync_cycles", "message_cycles", "links",
                    "columns", "link_bytes_per_cycle", "hop_cycles"});
  ChipLinks chips{rate(field["bytes_per_cycle"]), delay(field["latency_cycles"]),
                  delay(field["sync_cycles"])};
  chips.link_bytes_per_cycle = chips.bytes_per_cycle;
  read_optional(field, "message_cycles", chips.message_cycles, delay);
  read_optional(field, "columns", chips.columns, count);
  read_optional(field, "link_bytes_per_cycle", chips.link_bytes_per_cycle, rate);
  read_optional(field, "hop_cycles", chips.hop_cycles, delay);
  if (const auto links = field.find("links")) chips.links = read_wiring(*links, devices);
  return chips;
}

Dram read_dram(const JsonField& field, const Fabric& fabric) {
  field.allow_only({"channels", "channel_bytes", "page_bytes", "read_bytes_per_cycle",
                    "write_bytes_per_cycle", "read_latency_cycles", "write_latency_cycles",
                    "read_network", "write_network", "read_cycles", "read_lanes"});
  constexpr Index most_channels = 1 << 12, most_bytes = Index{1} << 44;
  Dram dram{.channel_bytes = field["channel_bytes"].integer(1, most_bytes),
            .read_bytes_per_cycle = rate(field["read_bytes_per_cycle"]),
            .write_bytes_per_cycle = rate(field["write_bytes_per_cycle"]),
            .read_latency_cycles = delay(field["read_latency_cycles"]),
            .write_latency_cycles = delay(field["write_latency_cycles"])};
  const JsonField channels = field["channels"];
  if (fabric.has_routes()) {
    for (const JsonField& router : channels.items())
      dram.routers.push_back(read_router(router, fabric));
    dram.channels = std::ssize(dram.routers);
    if (dram.channels == 0 || dram.channels > most_channels) {
      channels.expected(fmt::format("the [x, y] of each of 1 to {} channels", most_channels));
    }
  } else {
    dram.channels = channels.integer(1, most_channels);
  }
  const auto network = [&](const JsonField& number) {
    return static_cast<int>(number.integer(0, std::ssize(fabric.networks) - 1));
  };
  read_optional(field, "page_bytes", dram.page_bytes, count);
  read_optional(field, "read_network", dram.read_network, network);
  read_optional(field, "write_network", dram.write_network, network);
  read_optional(field, "read_cycles", dram.read_cycles, delay);
  read_optional(field, "read_lanes", dram.read_lanes, count);
  return dram;
}

std::map<std::string, double> read_errors(const JsonField& field) {
  field.allow_only({mechanisms.begin(), mechanisms.end()});
  std::map<std::string, double> errors;
  for (const auto& [mechanism, error] : field.members())
    errors[mechanism] = fraction(error, delay(error));
  return errors;
}

Target with_devices(std::string_view op, nlohmann::json description, Index devices) {
  const Index tiles = description["tiles_per_device"];
  if (tiles < 1 || devices < 1 || devices > tile_limit / tiles) {
    fail("{}: cannot have {} devices of {} tiles; both must be positive, with at most {} tiles", op,
         devices, tiles, tile_limit);
  }
  description["devices"] = devices;
  const JsonDocument document(std::string(op), description.dump());
  return target_from_json(document.root());
}

}  // namespace

const Hardware& hardware_of(const Target& target) { return *Internals::node(target); }

Coordinates read_router(const JsonField& field, const Fabric& fabric) {
  const std::vector<JsonField> items = field.items(2);
  const Coordinates at{items[0].integer(), items[1].integer()};
  if (at.x < 0 || at.x >= fabric.width || at.y < 0 || at.y >= fabric.height) {
    field.refuse(fmt::format("[{}, {}] is off the grid, where x is 0 to {} and y 0 to {}", at.x,
                             at.y, fabric.width - 1, fabric.height - 1));
  }
  return at;
}

void require_dram(std::string_view op, std::string_view what, const Hardware& hardware) {
  if (hardware.has_dram()) return;
  fail(
      "{}: {} is to lie in DRAM, but the target '{}' has none; give it a layout on tiles, leave it "
      "unmapped, or add \"dram\" to the target's file",
      op, what, hardware.name);
}

Target target_from_json(const JsonField& field) {
  field.expect_format("tilewright-target", 1);
  field.allow_only({"format", "version", "name", "description", "devices", "tiles_per_device",
                    "clock_ghz", "tile", "fabric", "chip_links", "former_tiles_per_device", "dram",
                    "assumed", "checked", "errors"});
  auto hardware = std::make_shared<Hardware>();
  hardware->name = field["name"].string();
  hardware->tiles_per_device = field["tiles_per_device"].integer(1, tile_limit);
  if (const auto devices = field.find("devices")) {
    hardware->devices = devices->integer(1, tile_limit / hardware->tiles_per_device);
  }
  read_optional(field, "former_tiles_per_device", hardware->former_tiles_per_device, count);
  hardware->clock_ghz = rate(field["clock_ghz"]);
  hardware->core = read_core(field["tile"]);
  hardware->fabric = read_fabric(field["fabric"], hardware->tiles_per_device, hardware->devices);
  hardware->chip_links = read_chip_links(field["chip_links"], hardware->devices);
  if (const auto dram = field.find("dram")) hardware->dram = read_dram(*dram, hardware->fabric);
  read_optional(field, "errors", hardware->errors, read_errors);
  if (const auto description = field.find("description")) {
    hardware->description = description->string();
  }
  if (const auto checked = field.find("checked")) hardware->checked = checked->string();
  if (const auto assumed = field.find("assumed")) {
    for (const JsonField& item : assumed->items()) hardware->assumed.push_back(item.string());
  }
  hardware->json = field.value().dump(2) + "\n";
  return Internals::wrap<Target>(std::move(hardware));
}

}  // namespace detail

Target Target::uniform(Index tiles_per_device, Index devices) {
  auto description = nlohmann::json::parse(detail::uniform_text);
  description["tiles_per_device"] = tiles_per_device;
  return detail::with_devices("Target::uniform", std::move(description), devices);
}

Target Target::preset(std::string_view name, Index devices) {
  for (const std::string_view text : detail::preset_texts) {
    auto description = nlohmann::json::parse(text);
    if (description["name"].get<std::string>() == name) {
      return detail::with_devices("Target::preset", std::move(description), devices);
    }
  }
  std::string names;
  for (const std::string& known : preset_names()) names += (names.empty() ? "" : ", ") + known;
  detail::fail("Target::preset: there is no preset '{}'; choose one of {}", name, names);
}

std::vector<std::string> Target::preset_names() {
  std::vector<std::string> names;
  for (const std::string_view text : detail::preset_texts) {
    names.push_back(nlohmann::json::parse(text)["name"]);
  }
  return names;
}

Target Target::load(const std::filesystem::path& json) {
  const auto document = detail::JsonDocument::load("Target::load", json);
  return detail::target_from_json(document.root());
}

Index Target::tiles() const { return node_->tiles(); }
Index Target::bytes_per_tile() const { return node_->core.bytes; }
std::string Target::json() const { return node_->json; }

}  // namespace tilewright
