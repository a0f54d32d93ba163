#include "mapping/cost/fabric_traffic.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "graph/base/box.hpp"

namespace tilewright::detail {
namespace {

double busiest(const std::vector<double>& steps) {
  double cycles = 0, most = 0;
  for (const double step : steps) most = std::max(most, cycles += step);
  return most;
}

double bytes_in_all(const Payload& message) {
  return static_cast<double>(message.bytes) * static_cast<double>(message.count);
}

double port_cycles(const Fabric& fabric, const Payload& message) {
  return port_cycles(fabric, bytes_in_all(message), static_cast<double>(message.count));
}

double channel_cycles(const Dram& dram, const Payload& pages) {
  if (!pages.is_read) return bytes_in_all(pages) / dram.write_bytes_per_cycle;
  return std::max(bytes_in_all(pages) / dram.read_bytes_per_cycle,
                  static_cast<double>(pages.count) * dram.read_cycles);
}

// On a mesh, a tree that reaches both ends of a line reaches all between them.
std::vector<Endpoint> ends_of_lines(std::span<const Endpoint> receivers, bool columns) {
  std::map<std::pair<Index, Index>, std::pair<Endpoint, Endpoint>> lines;
  for (const Endpoint& to : receivers) {
    const std::pair line(to.device, columns ? to.at.x : to.at.y);
    lines.try_emplace(lines.end(), line, to, to)->second.second = to;
  }
  std::vector<Endpoint> ends;
  for (const auto& [line, both] : lines) ends.insert(ends.end(), {both.first, both.second});
  return ends;
}

}  // namespace

FabricTraffic::FabricTraffic(const Hardware& hardware)
    : hardware_(hardware),
      fabric_(hardware.fabric),
      routes_(hardware),
      chips_(hardware),
      switching_(hardware, routes_.resources()),
      channel_cycles_(hardware.devices * hardware.dram.channels) {}

void FabricTraffic::occupy(Index first, Index count, double cycles) {
  if (steps_.empty()) steps_.resize(routes_.resources() + 1);
  steps_[first] += cycles;
  steps_[first + count] -= cycles;
}

void FabricTraffic::occupy(std::span<const LinkRun> runs, double cycles) {
  for (const LinkRun& run : runs) occupy(run.first, run.count, cycles);
}

const RouteTree& FabricTraffic::carry(const Endpoint& from, const Endpoint& to, int network,
                                      double at_port, double on_link) {
  occupy(routes_.port(from, network, Port::out), 1, at_port);
  occupy(routes_.port(to, network, Port::in), 1, at_port);
  const RouteTree& tree = routes_.tree(from, {&to, 1}, network);
  occupy(tree.trunk, on_link);
  occupy(tree.branches, on_link);
  longest_route_ = std::max(longest_route_, tree.depth);
  return tree;
}

void FabricTraffic::cross(Index from, Index to, const Payload& message) {
  if (from == to) return;
  chips_.send(from, to, bytes_in_all(message),
              static_cast<double>(message.count) * static_cast<double>(message.runs));
}

Flow FabricTraffic::flow_of(const Payload& message, int network) const {
  const Packets& packets = fabric_.packets.value();
  Flow flow{.packets = std::max<Index>(ceil_div(message.bytes, packets.bytes), 1) * message.count};
  const double bytes = bytes_in_all(message) + static_cast<double>(flow.packets) *
                                                   static_cast<double>(packets.header_bytes);
  flow.link_cycles = link_cycles(fabric_, bytes);
  flow.receive_cycles = bytes / fabric_.port_bytes_per_cycle;
  flow.send_cycles =
      bytes / fabric_.networks[network].send_bytes_per_cycle.value_or(fabric_.port_bytes_per_cycle);
  return flow;
}

// A read's request, or a write's acknowledgement, goes the other way on the same network.
double FabricTraffic::latency_of(const Endpoint& from, const Endpoint& to, int network) const {
  const Index back = fabric_.is_acknowledged() ? routes_.hops(to, from, network) : 0;
  return cycles_on_chip(fabric_, 0, routes_.hops(from, to, network) + back).transfer;
}

void FabricTraffic::issue(Flow& flow, const Payload& message, Index new_peers) {
  const Packets& packets = fabric_.packets.value();
  const auto count = static_cast<double>(message.count);
  flow.issue_cycles =
      count * fabric_.message_cycles + static_cast<double>(new_peers) * packets.peer_cycles;
  if (flow.reads_a_tile && packets.read_cycles) flow.issue_cycles = count * *packets.read_cycles;
  double& free_at = issuers_[flow.initiator].free_at;
  flow.issue_begins = std::max(free_at, message.start);
  free_at = flow.issue_begins + flow.issue_cycles;
  longest_latency_ = std::max(longest_latency_, flow.latency);
}

// A read's data starts only when its request has arrived.
void FabricTraffic::wait_for_request(Flow& flow, Index hops) const {
  const double cycles =
      fabric_.is_acknowledged() ? fabric_.hop_cycles * static_cast<double>(hops) : 0;
  flow.issue_begins += cycles;
  flow.latency -= cycles;
}

void FabricTraffic::send(const Endpoint& from, const Endpoint& to, const Payload& message) {
  const int network = message.network ? *message.network : routes_.nearest_network(from, {&to, 1});
  const RouteTree& tree = carry(from, to, network, port_cycles(fabric_, message),
                                link_cycles(fabric_, bytes_in_all(message)));
  cross(from.device, to.device, message);
  if (!fabric_.packets) return;

  const Index out = routes_.port(from, network, Port::out),
              in = routes_.port(to, network, Port::in);
  Flow flow = flow_of(message, network);
  flow.route = switching_.add_route(out, tree, {&in, 1});
  flow.initiator = message.is_read ? routes_.port(to, network, Port::out) : out;
  flow.latency = latency_of(from, to, network);
  flow.reads_a_tile = message.is_read;
  if (message.is_read) {
    flow.send_cycles =
        std::max(flow.send_cycles, bytes_in_all(message) / fabric_.packets->read_bytes_per_cycle);
  }
  const Index peer = message.is_read ? out : in;
  issue(flow, message, std::exchange(issuers_[flow.initiator].peer, peer) == peer ? 0 : 1);
  if (message.is_read) wait_for_request(flow, routes_.hops(to, from, network));
  switching_.add(flow);
}

void FabricTraffic::multicast(std::span<const Sender> senders,
                              std::span<const Endpoint> receivers) {
  if (!fabric_.multicast || receivers.size() == 1) {
    for (const auto& [from, message] : senders) {
      for (const Endpoint& to : receivers) {
        if (to != from) send(from, to, message);
      }
    }
    return;
  }
  const auto is_near = [&](const Sender& one) { return one.at.device == receivers.front().device; };
  if (fabric_.packets && senders.size() > 1 && std::ranges::all_of(senders, is_near)) {
    gathers_.push_back({{senders.begin(), senders.end()}, {receivers.begin(), receivers.end()}});
  } else {
    multicast_each(senders, receivers);
  }
}

void FabricTraffic::multicast_each(std::span<const Sender> senders,
                                   std::span<const Endpoint> receivers) {
  Shape devices;
  for (const Endpoint& to : receivers) {
    if (devices.empty() || devices.back() != to.device) devices.push_back(to.device);
  }
  std::vector<std::vector<Sender>> on_network(fabric_.networks.size());
  for (Sender sender : senders) {
    std::optional<int>& network = sender.message.network;
    if (!network) network = routes_.nearest_network(sender.at, receivers);
    on_network[*network].push_back(sender);
    for (const Index device : devices) cross(sender.at.device, device, sender.message);
    if (fabric_.packets) multicast_packets(sender, receivers);
  }
  for (int network = 0; network < std::ssize(on_network); ++network) {
    if (on_network[network].empty()) continue;
    double received = 0;
    for (const auto& [from, message] : on_network[network]) {
      const double cycles = port_cycles(fabric_, message);
      received += cycles;
      occupy(routes_.port(from, network, Port::out), 1, cycles);
      if (std::ranges::binary_search(receivers, from))
        occupy(routes_.port(from, network, Port::in), 1, -cycles);
    }
    for (const Endpoint& to : receivers) occupy(routes_.port(to, network, Port::in), 1, received);
    if (fabric_.has_routes()) occupy_trees(on_network[network], receivers, network);
  }
}

// Each multicast holds its whole tree while it reserves it. So small pieces go to one of the
// receivers first, which then sends them as one. Returns false where that cannot pay.
bool FabricTraffic::relay(std::span<const Sender> senders, std::span<const Endpoint> receivers) {
  const Endpoint& hub = receivers[relays_ % receivers.size()];
  const int network = routes_.nearest_network(hub, receivers);
  Payload whole{.network = network};
  double farthest = 0, messages = 0;
  for (const auto& [from, message] : senders) {
    whole.bytes += message.bytes * message.count;
    messages += static_cast<double>(message.count);
    farthest = std::max(farthest, latency_of(from, hub, routes_.nearest_network(from, {&hub, 1})));
  }
  whole.start = farthest + port_cycles(fabric_, bytes_in_all(whole), messages);
  const double reserving = reserving_cycles(routes_.tree(hub, receivers, network));
  if (whole.start >= static_cast<double>(senders.size() - 1) * reserving) return false;
  ++relays_;
  for (const auto& [from, message] : senders) {
    if (from != hub) send(from, hub, message);
  }
  multicast_each({{Sender{hub, whole}}}, receivers);
  return true;
}

double FabricTraffic::reserving_cycles(const RouteTree& tree) const {
  return 2 * fabric_.hop_cycles * static_cast<double>(tree.depth);
}

// Senders on one line share their branches, and their trunks differ only in where they start. So a
// wafer's row of senders costs little more than one.
void FabricTraffic::occupy_trees(std::span<const Sender> senders,
                                 std::span<const Endpoint> receivers, int network) {
  const bool x_first = fabric_.networks[network].x_first;
  const bool is_mesh = fabric_.topology == Fabric::Topology::mesh;
  const std::vector<Endpoint> tips =
      is_mesh ? ends_of_lines(receivers, x_first) : std::vector(receivers.begin(), receivers.end());
  std::map<std::pair<Index, Index>, std::vector<const Sender*>> lines;
  for (const Sender& sender : senders)
    lines[{sender.at.device, x_first ? sender.at.at.y : sender.at.at.x}].push_back(&sender);
  const auto place = [&](const Sender* sender) {
    return x_first ? sender->at.at.x : sender->at.at.y;
  };
  for (const auto& [line, on_line] : lines) {
    std::vector<Endpoint> turns = tips;
    for (Endpoint& turn : turns) (x_first ? turn.at.y : turn.at.x) = line.second;
    if (is_mesh) turns = ends_of_lines(turns, !x_first);
    double cycles_of_all = 0;
    for (const Sender* sender : on_line) {
      const double cycles = link_cycles(fabric_, bytes_in_all(sender->message));
      cycles_of_all += cycles;
      occupy(routes_.tree(sender->at, turns, network).trunk, cycles);
    }
    const auto [low, high] = std::ranges::minmax(on_line, {}, place);
    longest_route_ = std::max(longest_route_, routes_.tree(high->at, tips, network).depth);
    const RouteTree& tree = routes_.tree(low->at, tips, network);
    longest_route_ = std::max(longest_route_, tree.depth);
    occupy(tree.branches, cycles_of_all);
  }
}

void FabricTraffic::multicast_packets(const Sender& sender, std::span<const Endpoint> receivers) {
  const auto& [from, message] = sender;
  const int network = message.network.value();
  Flow flow = flow_of(message, network);
  Shape in_ports;
  for (const Endpoint& to : receivers) {
    if (to == from) continue;
    in_ports.push_back(routes_.port(to, network, Port::in));
    flow.latency = std::max(flow.latency, latency_of(from, to, network));
  }
  const RouteTree& tree = routes_.tree(from, receivers, network);
  flow.initiator = routes_.port(from, network, Port::out);
  flow.route = switching_.add_route(flow.initiator, tree, in_ports);
  flow.is_divisible = !message.is_linked;
  flow.is_reserved = message.is_linked && message.races;
  issue(flow, message, 0);

  // Nothing is sent until word of the reservation is back from the farthest receiver. Otherwise,
  // acknowledgements return along the sender's own line, and get in the way of a branch there.
  const auto packets = static_cast<double>(flow.packets);
  const double reserving = reserving_cycles(tree);
  flow.link_cycles = std::max({flow.link_cycles, flow.send_cycles, flow.receive_cycles});
  if (!message.is_linked) {
    flow.link_cycles += packets * reserving;
  } else {
    const double answers = tree.has_own_branch ? packets * static_cast<double>(in_ports.size()) : 0;
    flow.link_cycles += answers * fabric_.packets.value().acknowledgement_cycles.value_or(0);
    flow.link_cycles = std::max(flow.link_cycles, flow.issue_cycles) + reserving;
  }
  flow.send_cycles = flow.receive_cycles = flow.link_cycles;
  switching_.add(flow);
}

void FabricTraffic::use_dram(const Endpoint& tile, const Payload& message,
                             std::span<const Index> channels) {
  const Dram& dram = hardware_.dram;
  const bool reads = message.is_read;
  const int network = message.network.value_or(reads ? dram.read_network : dram.write_network);
  const double latency = reads ? dram.read_latency_cycles : dram.write_latency_cycles;
  dram_latency_ = std::max(dram_latency_, latency);
  // A long transfer is played as a few rounds of the channels, with more pages at each visit.
  constexpr Index most_rounds = 4;
  const Index round = channels.empty() ? dram.channels : std::ssize(channels);
  const Index visits = std::min(message.count, round * (fabric_.packets ? most_rounds : 1));
  for (Index visit = 0; visit < visits; ++visit) {
    const Index turn = (pages_ + visit) % round, channel = channels.empty() ? turn : channels[turn];
    Payload part = message;
    part.count = (message.count + visits - 1 - visit) / visits;
    const Index of_all = tile.device * dram.channels + channel;
    const double at_channel = channel_cycles(dram, part);
    channel_cycles_[of_all] += at_channel;
    if (!fabric_.has_routes()) {
      occupy(routes_.port(tile, network, reads ? Port::in : Port::out), 1,
             port_cycles(fabric_, part));
      continue;
    }
    const Endpoint router{tile.device, dram.routers[channel]};
    const Endpoint &from = reads ? router : tile, &to = reads ? tile : router;
    const RouteTree& tree = carry(from, to, network, port_cycles(fabric_, part),
                                  link_cycles(fabric_, bytes_in_all(part)));
    if (!fabric_.packets) continue;
    const Index in = routes_.port(to, network, Port::in);
    Flow flow = flow_of(part, network);
    flow.route = switching_.add_route(routes_.port(from, network, Port::out), tree, {&in, 1});
    flow.initiator = routes_.port(tile, network, Port::out);
    flow.is_divisible = false;
    flow.lanes = reads ? dram.read_lanes : 1;
    flow.channel = of_all;
    flow.channel_cycles = at_channel;
    flow.latency = latency_of(from, to, network) + latency;
    issue(flow, part, round > 1 ? part.count : 0);
    if (reads) wait_for_request(flow, routes_.hops(to, from, network));
    switching_.add(flow);
  }
  // Tiles that move whole rounds do not all start at one channel.
  pages_ += message.count + (message.count % round == 0 ? 1 : 0);
}

// Whether relays pay depends on all else that the links carry, so both ways are played.
std::pair<FabricTraffic, ExchangeTime> FabricTraffic::with_gathers() const {
  const auto played = [&](bool may_relay) {
    FabricTraffic all = *this;
    for (const auto& [senders, receivers] : std::exchange(all.gathers_, {})) {
      if (!may_relay || !all.relay(senders, receivers)) all.multicast_each(senders, receivers);
    }
    const ExchangeTime time = all.time();
    return std::pair(std::move(all), time);
  };
  auto relayed = played(true);
  if (relayed.first.relays_ == 0) return relayed;
  auto direct = played(false);
  return std::move(direct.second.on_chip <= relayed.second.on_chip ? direct : relayed);
}

ExchangeTime FabricTraffic::time() const {
  if (!gathers_.empty()) return with_gathers().second;
  if (steps_.empty()) return {};
  const ExchangeCycles between_chips = chips_.time();
  ExchangeTime time{.sync = fabric_.sync_cycles + between_chips.sync,
                    .between_chips = between_chips.transfer};
  if (fabric_.packets) {
    const std::vector<double> times = switching_.finishing_times();
    time.latency = longest_latency_;
    time.on_chip = times.back();
    time.of_median_tile = std::midpoint(times[times.size() / 2], times[(times.size() - 1) / 2]);
    return time;
  }
  const double at_channels = channel_cycles_.empty() ? 0 : std::ranges::max(channel_cycles_);
  time.latency = cycles_on_chip(fabric_, 0, longest_route_).transfer + dram_latency_;
  time.on_chip = time.of_median_tile = time.latency + std::max(busiest(steps_), at_channels);
  return time;
}

FabricLoad FabricTraffic::load() const {
  if (!gathers_.empty()) return with_gathers().first.load();
  if (steps_.empty()) return {};
  std::vector<double> cycles(steps_.size());
  std::partial_sum(steps_.begin(), steps_.end(), cycles.begin());
  const auto raise = [&](float& most, Index one, Index other) {
    most = std::max(most, static_cast<float>(std::max(cycles[one], cycles[other])));
  };
  FabricLoad load{std::vector<float>(hardware_.tiles()),
                  std::vector<float>(fabric_.has_routes() ? routes_.routers() * 2 : 0)};
  for (int network = 0; network < std::ssize(fabric_.networks); ++network) {
    for (Index tile = 0; tile < hardware_.tiles(); ++tile) {
      const Endpoint end = endpoint_of(hardware_, tile);
      raise(load.port_cycles[tile], routes_.port(end, network, Port::in),
            routes_.port(end, network, Port::out));
    }
    for (Index router = 0; 2 * router < std::ssize(load.link_cycles); ++router) {
      const Index row = router / fabric_.width, device = row / fabric_.height;
      const Index x = router % fabric_.width, y = row % fabric_.height;
      const Endpoint next[] = {{device, {(x + 1) % fabric_.width, y}},
                               {device, {x, (y + 1) % fabric_.height}}};
      for (const int axis : {0, 1}) {
        raise(load.link_cycles[2 * router + axis],
              routes_.link({device, {x, y}}, network, axis, true),
              routes_.link(next[axis], network, axis, false));
      }
    }
  }
  return load;
}

}  // namespace tilewright::detail
