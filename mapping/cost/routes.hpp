// The ports and links of a fabric, and those that a message takes.
#pragma once

#include <compare>
#include <span>
#include <tuple>
#include <vector>

#include "mapping/target/hardware.hpp"

namespace tilewright::detail {

// A router of a mesh or torus. On any other fabric, x is the tile's number within its device.
struct Endpoint {
  Index device = 0;
  Coordinates at;

  bool operator==(const Endpoint&) const = default;
  // In order of tile.
  std::strong_ordering operator<=>(const Endpoint& other) const {
    return std::tie(device, at.y, at.x) <=> std::tie(other.device, other.at.y, other.at.x);
  }
};
Endpoint endpoint_of(const Hardware&, Index tile);

// Links that follow each other along one axis. They have consecutive numbers.
struct LinkRun {
  Index first, count;
  bool is_rising;
  bool has_wrapped;  // the message has passed the end of its ring
};

// The routes to a message's receivers form a tree, on each link of which it travels once:
//
//     from ──┬─────┬──┐     the trunk, along the network's first axis
//            │     r  │
//            r        r     the branches
struct RouteTree {
  std::vector<LinkRun> trunk, branches;  // in an order that all trees agree on
  Index depth = 0;                       // hops to the farthest receiver
  bool has_own_branch = false;           // one that starts at the sender
};

// Numbers every port and link, and finds routes.
class Routes {
 public:
  enum class Port { in, out };

  explicit Routes(const Hardware&);

  [[nodiscard]] Index resources() const { return resources_; }
  [[nodiscard]] Index routers() const { return routers_; }  // over all devices
  [[nodiscard]] Index port(const Endpoint&, int network, Port) const;
  [[nodiscard]] Index link(const Endpoint& from, int network, int axis, bool rising) const;

  [[nodiscard]] Index hops(const Endpoint& from, const Endpoint& to, int network) const;
  [[nodiscard]] int nearest_network(const Endpoint& from, std::span<const Endpoint>) const;
  // To the receivers on the sender's device. Valid until the next is asked for.
  const RouteTree& tree(const Endpoint& from, std::span<const Endpoint> receivers, int network);

 private:
  // The hops that a tree makes along one line of routers.
  struct Reach {
    Index rising = 0, falling = 0;
    void include(Index hops);
  };

  [[nodiscard]] Index hops(const Endpoint& from, const Endpoint& to, int network, int axis) const;
  void add_line(const Endpoint& from, int network, int axis, Reach, std::vector<LinkRun>&) const;

  const Fabric& fabric_;
  Index width_, routers_, resources_;
  RouteTree tree_;
  std::vector<Reach> branches_;
  Shape turns_;
};

}  // namespace tilewright::detail
