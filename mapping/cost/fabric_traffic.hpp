// The time that a set of messages takes on a fabric.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>

#include "mapping/cost/chip_traffic.hpp"
#include "mapping/cost/packet_switching.hpp"

namespace tilewright::detail {

// `count` alike, which follow each other.
struct Payload {
  Index bytes = 0, count = 1;
  std::optional<int> network = {};  // by default, the one with the fewest hops
  Index runs = 1;                   // contiguous ones, in each
  bool is_read = false;             // the receiver asks for it; otherwise the sender starts it
  bool is_linked = true;            // a multicast reserves its route once, not for each packet
  double start = 0;                 // when its core begins, at the earliest
  bool races = false;  // for its tree; a plan's multicasts know their order, and take turns
};

struct Sender {
  Endpoint at;
  Payload message;
};

struct ExchangeTime {
  double sync = 0, on_chip = 0;
  double between_chips = 0;   // comes on top
  double latency = 0;         // the part of `on_chip` that a next exchange could overlap
  double of_median_tile = 0;  // in place of `on_chip`
};

// Where an exchange is heavy.
struct FabricLoad {
  std::vector<float> port_cycles;  // [tile]: of its busiest port
  // [device][y][x][axis]: of the busiest link between a router and the next along x or y.
  std::vector<float> link_cycles;
};

// Every port, link and channel is busy for the sum of its messages' times, and the busiest decides.
// On a fabric with packets, they are played through it. A core's messages are added in its order.
class FabricTraffic {
 public:
  explicit FabricTraffic(const Hardware&);

  void send(const Endpoint& from, const Endpoint& to, const Payload&);
  // From each sender to every receiver but itself. The receivers are in rising order.
  void multicast(std::span<const Sender>, std::span<const Endpoint> receivers);
  // Reads or writes pages, which go round these channels of the tile's device, or else round all.
  void use_dram(const Endpoint& tile, const Payload&, std::span<const Index> channels = {});
  ChipTraffic& between_chips() { return chips_; }

  [[nodiscard]] ExchangeTime time() const;
  [[nodiscard]] FabricLoad load() const;

 private:
  using Port = Routes::Port;
  struct Issuer {
    double free_at = 0;
    Index peer = -1;
  };
  struct Gather {
    std::vector<Sender> senders;
    std::vector<Endpoint> receivers;
  };

  void occupy(Index first, Index count, double cycles);
  void occupy(std::span<const LinkRun>, double cycles);
  const RouteTree& carry(const Endpoint& from, const Endpoint& to, int network, double at_port,
                         double on_link);
  void cross(Index from, Index to, const Payload&);
  void multicast_each(std::span<const Sender>, std::span<const Endpoint> receivers);
  [[nodiscard]] std::pair<FabricTraffic, ExchangeTime> with_gathers() const;
  bool relay(std::span<const Sender>, std::span<const Endpoint> receivers);
  [[nodiscard]] double reserving_cycles(const RouteTree&) const;
  void multicast_packets(const Sender&, std::span<const Endpoint> receivers);
  void occupy_trees(std::span<const Sender>, std::span<const Endpoint> receivers, int network);
  [[nodiscard]] Flow flow_of(const Payload&, int network) const;
  [[nodiscard]] double latency_of(const Endpoint& from, const Endpoint& to, int network) const;
  void issue(Flow&, const Payload&, Index new_peers);
  void wait_for_request(Flow&, Index hops) const;

  const Hardware& hardware_;
  const Fabric& fabric_;
  Routes routes_;
  ChipTraffic chips_;
  PacketSwitching switching_;
  std::vector<double> steps_;  // [port or link]: how much busier it is than the one before
  std::vector<double> channel_cycles_;
  Index longest_route_ = 0, pages_ = 0;
  std::vector<Gather> gathers_;  // multicasts from several senders, which may yet be relayed
  std::size_t relays_ = 0;
  double dram_latency_ = 0, longest_latency_ = 0;
  std::unordered_map<Index, Issuer> issuers_;  // [out port]
};

}  // namespace tilewright::detail
