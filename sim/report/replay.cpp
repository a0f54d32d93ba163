// Costs lists of transfers that come from a file, not from a plan.
#include <algorithm>
#include <cmath>

#include "graph/base/error.hpp"
#include "graph/base/json.hpp"
#include "sim/report/profile.hpp"

namespace tilewright {
namespace detail {
namespace {

// A tile's number, or a router's [x, y].
Endpoint read_endpoint(const JsonField& field, const Hardware& hardware) {
  if (!field.is_array()) return endpoint_of(hardware, field.integer(0, hardware.tiles() - 1));
  if (!hardware.fabric.has_routes()) {
    field.refuse(fmt::format("'{}' has no grid of routers; give a tile's number", hardware.name));
  }
  return {0, read_router(field, hardware.fabric)};
}

// One endpoint, or {"each": [...]}, or {"all": [...]}.
std::vector<Endpoint> read_endpoints(const JsonField& field, const Hardware& hardware) {
  if (!field.is_object()) return {read_endpoint(field, hardware)};
  field.allow_only({"each", "all"});
  std::vector<Endpoint> ends;
  for (const JsonField& item : field[field.find("all") ? "all" : "each"].items())
    ends.push_back(read_endpoint(item, hardware));
  return ends;
}

bool is_dram(const JsonField& end) { return end.is_object() && end.find("dram"); }

Payload read_message(const JsonField& transfer, const Hardware& hardware) {
  constexpr Index most_bytes = Index{1} << 40, most_messages = 1 << 22;
  Payload message{.bytes = transfer["bytes"].integer(0, most_bytes), .is_read = true};
  if (const auto count = transfer.find("count")) message.count = count->integer(1, most_messages);
  if (const auto noc = transfer.find("noc")) {
    message.network = static_cast<int>(noc->integer(0, std::ssize(hardware.fabric.networks) - 1));
  }
  if (const auto by = transfer.find("by"))
    message.is_read = by->one_of({"sender", "receiver"}) == 1;
  if (const auto linked = transfer.find("linked")) message.is_linked = linked->boolean();
  if (const auto start = transfer.find("start"))
    message.start = static_cast<double>(start->integer(0));
  return message;
}

void add_transfer(const JsonField& transfer, const Hardware& hardware, FabricTraffic& traffic) {
  transfer.allow_only({"from", "to", "noc", "bytes", "count", "by", "linked", "start"});
  const JsonField from = transfer["from"], to = transfer["to"];
  if (is_dram(from) || is_dram(to)) {
    const JsonField memory = is_dram(from) ? from : to;
    memory.allow_only({"dram"});
    if (!hardware.has_dram()) memory.refuse(fmt::format("'{}' has no DRAM", hardware.name));
    Payload message = read_message(transfer, hardware);
    message.is_read = is_dram(from);
    traffic.use_dram(read_endpoint(is_dram(from) ? to : from, hardware), message,
                     memory["dram"].integers(0, hardware.dram.channels - 1));
    return;
  }
  const std::vector<Endpoint> senders = read_endpoints(from, hardware);
  std::vector<Endpoint> receivers = read_endpoints(to, hardware);
  Payload message = read_message(transfer, hardware);
  const bool is_multicast = to.is_object() && to.find("all");
  if (is_multicast) {
    message.is_read = false;
    message.races = true;
    std::ranges::sort(receivers);
    receivers.erase(std::unique(receivers.begin(), receivers.end()), receivers.end());
  }
  for (const Endpoint& sender : senders) {
    if (is_multicast) {
      traffic.multicast({{Sender{sender, message}}}, receivers);
    } else {
      for (const Endpoint& receiver : receivers) traffic.send(sender, receiver, message);
    }
  }
}

// A list of transfers, or one with the "timer" that says whose end counts.
Index cycles_of(const JsonField& field, const Hardware& hardware) {
  if (field.is_object()) field.allow_only({"transfers", "timer"});
  const bool is_median = field.is_object() && field["timer"].one_of({"last", "median"}) == 1;
  FabricTraffic traffic(hardware);
  for (const JsonField& transfer : (field.is_object() ? field["transfers"] : field).items())
    add_transfer(transfer, hardware, traffic);
  const ExchangeTime time = traffic.time();
  return saturated(std::round(is_median ? time.of_median_tile : time.on_chip) +
                   std::round(time.between_chips));
}

}  // namespace
}  // namespace detail

std::vector<std::pair<std::string, Index>> replay(const Target& target,
                                                  const std::filesystem::path& json) {
  const auto document = detail::JsonDocument::load("replay", json);
  std::vector<std::pair<std::string, Index>> cycles;
  for (const auto& [name, transfers] : document.root().members()) {
    cycles.emplace_back(name, detail::cycles_of(transfers, detail::hardware_of(target)));
  }
  return cycles;
}

}  // namespace tilewright
