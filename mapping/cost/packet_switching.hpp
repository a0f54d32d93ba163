// Plays packets through a fabric with wormhole switching. A packet takes the ports and links of its
// route one by one, and keeps those that it has while it queues for the next. So one busy link
// stalls traffic that never needs it, which the loads alone do not show.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "mapping/cost/routes.hpp"

namespace tilewright::detail {

// Packets that follow each other along one route. Cycles are for all of them.
struct Flow {
  struct Route {
    std::int32_t begin = 0, end = 0;  // among PacketSwitching's lanes
  };

  Route route;
  Index initiator = 0;  // the port whose core asks for it
  Index packets = 1;
  bool is_divisible = true;   // others may pass between its packets
  bool reads_a_tile = false;  // of which its initiator can have only so many in flight
  bool is_reserved = false;   // it takes its whole tree at once, or tries again later
  Index lanes = 1;            // so many like it can hold a link together
  double issue_begins = 0, issue_cycles = 0;
  double send_cycles = 0, link_cycles = 0, receive_cycles = 0;
  Index channel = -1;  // of DRAM, counting over all devices
  double channel_cycles = 0;
  double latency = 0;  // from its last byte's start to when it is known to have arrived
};

class PacketSwitching {
 public:
  explicit PacketSwitching(const Hardware&, Index resources);

  Flow::Route add_route(Index out_port, const RouteTree&, std::span<const Index> in_ports);
  void add(const Flow& flow) { flows_.push_back(flow); }

  // When each initiator is done, in rising order.
  [[nodiscard]] std::vector<double> finishing_times() const;

 private:
  // Each link has two lanes. A packet changes to the second at the end of a ring, so that packets
  // cannot wait for each other in a circle.
  struct Lane {
    enum class Kind : char { out_port, link, in_port };
    std::int32_t number;
    Kind kind;

    [[nodiscard]] std::int32_t resource() const { return number / 2; }
  };
  class Player;

  const Hardware& hardware_;
  Index resources_;
  std::vector<Lane> lanes_;
  std::vector<Flow> flows_;
};

}  // namespace tilewright::detail
