#include "mapping/cost/routes.hpp"

#include <algorithm>
#include <utility>

#include "graph/base/box.hpp"

namespace tilewright::detail {
namespace {

Index& along(Coordinates& at, int axis) { return axis == 0 ? at.x : at.y; }
Index along(const Coordinates& at, int axis) { return axis == 0 ? at.x : at.y; }
Index side(const Fabric& fabric, int axis) { return axis == 0 ? fabric.width : fabric.height; }

}  // namespace

Endpoint endpoint_of(const Hardware& hardware, Index tile) {
  const Index local = tile % hardware.tiles_per_device;
  return {tile / hardware.tiles_per_device,
          hardware.fabric.has_routes() ? hardware.fabric.position(local) : Coordinates{local, 0}};
}

Routes::Routes(const Hardware& hardware)
    : fabric_(hardware.fabric),
      width_(fabric_.has_routes() ? fabric_.width : hardware.tiles_per_device),
      routers_(hardware.devices * width_ * std::max<Index>(fabric_.height, 1)),
      resources_(routers_ * std::ssize(fabric_.networks) * (fabric_.has_routes() ? 6 : 2)),
      branches_(std::max(fabric_.width, fabric_.height)) {}

void Routes::Reach::include(Index hops) {
  rising = std::max(rising, hops);
  falling = std::max(falling, -hops);
}

Index Routes::port(const Endpoint& end, int network, Port which) const {
  const Index router = (end.device * std::max<Index>(fabric_.height, 1) + end.at.y) * width_;
  return (router + end.at.x + network * routers_) * 2 + static_cast<Index>(which);
}

Index Routes::link(const Endpoint& from, int network, int axis, bool rising) const {
  const Index group = 2 * std::ssize(fabric_.networks) + network * 4 + axis * 2 + (rising ? 1 : 0);
  const Index line = from.device * side(fabric_, 1 - axis) + along(from.at, 1 - axis);
  return group * routers_ + line * side(fabric_, axis) + along(from.at, axis);
}

// Negative in the falling direction.
Index Routes::hops(const Endpoint& from, const Endpoint& to, int network, int axis) const {
  const Index distance = along(to.at, axis) - along(from.at, axis);
  if (fabric_.topology == Fabric::Topology::mesh || distance == 0) return distance;
  const Index ring = side(fabric_, axis), rising = floor_mod(distance, ring);
  const int direction = fabric_.networks[network].direction;
  return direction > 0 || (direction == 0 && 2 * rising <= ring) ? rising : rising - ring;
}

Index Routes::hops(const Endpoint& from, const Endpoint& to, int network) const {
  if (!fabric_.has_routes() || from.device != to.device) return 0;
  return std::abs(hops(from, to, network, 0)) + std::abs(hops(from, to, network, 1));
}

int Routes::nearest_network(const Endpoint& from, std::span<const Endpoint> receivers) const {
  if (fabric_.networks.size() == 1) return 0;
  Few<Index> total(fabric_.networks.size());
  for (int network = 0; network < std::ssize(total); ++network) {
    for (const Endpoint& to : receivers) total[network] += hops(from, to, network);
  }
  return static_cast<int>(std::ranges::min_element(total) - total.begin());
}

const RouteTree& Routes::tree(const Endpoint& from, std::span<const Endpoint> receivers,
                              int network) {
  tree_.trunk.clear();
  tree_.branches.clear();
  tree_.depth = 0;
  tree_.has_own_branch = false;
  if (!fabric_.has_routes()) return tree_;
  const int first = fabric_.networks[network].x_first ? 0 : 1, second = 1 - first;
  Reach trunk;
  turns_.clear();
  for (const Endpoint& to : receivers) {
    if (to.device != from.device) continue;
    const Index out = hops(from, to, network, first), across = hops(from, to, network, second);
    tree_.depth = std::max(tree_.depth, std::abs(out) + std::abs(across));
    trunk.include(out);
    if (across == 0) continue;
    tree_.has_own_branch = tree_.has_own_branch || out == 0;
    turns_.push_back(along(to.at, first));
    branches_[turns_.back()].include(across);
  }
  add_line(from, network, first, trunk, tree_.trunk);
  if (fabric_.packets) std::ranges::sort(turns_);
  for (const Index turn : turns_) {
    Endpoint corner = from;
    along(corner.at, first) = turn;
    add_line(corner, network, second, std::exchange(branches_[turn], {}), tree_.branches);
  }
  return tree_;
}

void Routes::add_line(const Endpoint& from, int network, int axis, Reach reach,
                      std::vector<LinkRun>& runs) const {
  const Index ring = side(fabric_, axis), here = along(from.at, axis);
  for (const bool rising : {true, false}) {
    const Index count = rising ? reach.rising : reach.falling;
    if (count == 0) continue;
    const Index line = link(from, network, axis, rising) - here;
    const Index before = std::min(count, rising ? ring - here : here + 1), after = count - before;
    runs.push_back({line + (rising ? here : here - before + 1), before, rising, false});
    if (after > 0) runs.push_back({line + (rising ? 0 : ring - after), after, rising, true});
  }
}

}  // namespace tilewright::detail
