#include "mapping/cost/packet_switching.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <queue>
#include <utility>

namespace tilewright::detail {

// A long flow is played as a few trains of packets, so that the work does not grow with its bytes.
class PacketSwitching::Player {
 public:
  explicit Player(const PacketSwitching& fabric)
      : lanes_(fabric.lanes_),
        backoff_cycles_(fabric.hardware_.fabric.packets.value().backoff_cycles),
        queues_(2 * fabric.resources_),
        free_at_(fabric.resources_),
        channel_free_at_(fabric.hardware_.devices * fabric.hardware_.dram.channels) {
    constexpr Index most_trains_of_a_flow = 4, most_trains = 1 << 14;
    const Index each = std::clamp<Index>(
        most_trains / std::max<Index>(std::ssize(fabric.flows_), 1), 1, most_trains_of_a_flow);
    const Index in_flight = fabric.hardware_.fabric.packets.value().reads_in_flight;
    for (const Flow& flow : fabric.flows_) {
      cut_into_trains(flow, flow.is_divisible ? std::min(flow.packets, each) : 1, in_flight);
    }
  }

  std::vector<double> finishing_times() && {
    while (!events_.empty()) {
      const auto [now, number] = events_.top();
      events_.pop();
      trains_[number].is_moving ? leave(number, now) : advance(number, now);
    }
    std::vector<double> times;
    for (const auto& [port, initiator] : initiators_) times.push_back(initiator.done_at);
    std::ranges::sort(times);
    return times;
  }

 private:
  static constexpr int none = -1;

  struct Initiator {
    std::vector<std::pair<double, int>> reads;  // the packets before each train, and its number
    double packets = 0, done_at = 0;
  };
  struct Train {
    const Flow* flow;
    Initiator* initiator;
    double share;  // of the flow
    double ready_at;
    std::int32_t next_lane;
    int behind = none;    // in the queue that it stands in
    int follower = none;  // the first that is asked for only when this has arrived
    int sibling = none;   // the next that waits for the same
    bool is_moving = false;
    std::optional<double> refused_at = {};
  };
  struct Queue {
    int holders = 0;
    bool is_reserved = false;
    int first = none, last = none;
  };

  void cut_into_trains(const Flow& flow, Index count, Index in_flight) {
    Initiator& initiator = initiators_[flow.initiator];
    const double share = 1 / static_cast<double>(count);
    const double packets = share * static_cast<double>(flow.packets);
    const double issuing = share * flow.issue_cycles;
    // A train that is issued more slowly than it travels leaves so late that it need not stop.
    const double lead = std::max(issuing - share * flow.link_cycles, 0.0) * (1 - 1 / packets);
    for (Index at = 0; at < count; ++at) {
      const int number = static_cast<int>(trains_.size());
      const double ready_at = flow.issue_begins + static_cast<double>(at) * issuing + lead;
      trains_.push_back({&flow, &initiator, share, ready_at, flow.route.begin});
      const int awaited = flow.reads_a_tile ? awaited_by(number, packets, in_flight) : none;
      if (awaited == none) {
        events_.emplace(ready_at, number);
      } else {
        trains_[number].sibling = std::exchange(trains_[awaited].follower, number);
      }
    }
  }

  // The earlier read that must have arrived before this one is asked for.
  int awaited_by(int number, double packets, Index in_flight) {
    Initiator& initiator = *trains_[number].initiator;
    const auto after = std::ranges::upper_bound(initiator.reads,
                                                initiator.packets - static_cast<double>(in_flight),
                                                {}, &std::pair<double, int>::first);
    const int awaited = after == initiator.reads.begin() ? none : std::prev(after)->second;
    initiator.reads.emplace_back(initiator.packets, number);
    initiator.packets += packets;
    return awaited;
  }

  void advance(int number, double now) {
    Train& train = trains_[number];
    for (; train.next_lane < train.flow->route.end; ++train.next_lane) {
      Queue& queue = queues_[lanes_[train.next_lane].number];
      if (queue.first == none && take(queue, train)) continue;
      (queue.first == none ? queue.first : trains_[queue.last].behind) = number;
      queue.last = number;
      if (train.flow->is_reserved && queue.is_reserved && !train.refused_at) {
        train.refused_at = now;
        ++refused_;
      }
      return;
    }
    move(number, train.refused_at ? now + end_pause(now - *train.refused_at) : now);
  }

  static bool take(Queue& queue, const Train& train) {
    if (queue.holders >= train.flow->lanes) return false;
    ++queue.holders;
    queue.is_reserved = train.flow->is_reserved;
    return true;
  }

  // A refused multicast pauses for a random time, whose bound doubles with each try and so is about
  // as long as it has waited. A free tree stays idle until the first of n such pauses ends, which
  // is at 1 / (n + 1) of the bound on average.
  double end_pause(double waited) {
    const int contenders = refused_--;
    return std::min(waited, backoff_cycles_) / (contenders + 1);
  }

  // It has every lane, but shares each link's time with the other lane.
  void move(int number, double now) {
    Train& train = trains_[number];
    const Flow& flow = *train.flow;
    double start = now, longest = 0;
    const auto use = [&](double& free_at, double cycles) {
      start = std::max(start, free_at);
      free_at = std::max(free_at, now) + train.share * cycles;
      longest = std::max(longest, train.share * cycles);
    };
    for (const Lane& lane : route_of(flow)) {
      use(free_at_[lane.resource()], lane.kind == Lane::Kind::link       ? flow.link_cycles
                                     : lane.kind == Lane::Kind::out_port ? flow.send_cycles
                                                                         : flow.receive_cycles);
    }
    if (flow.channel >= 0) use(channel_free_at_[flow.channel], flow.channel_cycles);
    train.initiator->done_at = std::max(train.initiator->done_at, start + longest + flow.latency);
    train.is_moving = true;
    // Buffers at either end take up the difference between a slow end and the links.
    events_.emplace(start + train.share * flow.link_cycles, number);
  }

  void leave(int number, double now) {
    for (const Lane& lane : route_of(*trains_[number].flow)) {
      Queue& queue = queues_[lane.number];
      --queue.holders;
      while (queue.first != none && take(queue, trains_[queue.first])) {
        Train& next = trains_[queue.first];
        ++next.next_lane;
        events_.emplace(now, std::exchange(queue.first, std::exchange(next.behind, none)));
      }
    }
    for (int next = trains_[number].follower; next != none; next = trains_[next].sibling) {
      events_.emplace(std::max(now, trains_[next].ready_at), next);
    }
  }

  [[nodiscard]] std::span<const Lane> route_of(const Flow& flow) const {
    return std::span(lanes_).subspan(flow.route.begin, flow.route.end - flow.route.begin);
  }

  using Event = std::pair<double, int>;  // when, and which train

  const std::vector<Lane>& lanes_;
  double backoff_cycles_;
  int refused_ = 0;  // multicasts that are waiting for another
  std::vector<Train> trains_;
  std::map<Index, Initiator> initiators_;
  std::vector<Queue> queues_;                      // [lane]
  std::vector<double> free_at_, channel_free_at_;  // [port or link], [channel]
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
};

PacketSwitching::PacketSwitching(const Hardware& hardware, Index resources)
    : hardware_(hardware), resources_(resources) {}

Flow::Route PacketSwitching::add_route(Index out_port, const RouteTree& tree,
                                       std::span<const Index> in_ports) {
  const auto begin = static_cast<std::int32_t>(lanes_.size());
  const auto take = [&](Index resource, bool second_lane, Lane::Kind kind) {
    lanes_.push_back({static_cast<std::int32_t>(2 * resource + (second_lane ? 1 : 0)), kind});
  };
  take(out_port, false, Lane::Kind::out_port);
  for (const std::vector<LinkRun>* runs : {&tree.trunk, &tree.branches}) {
    for (const auto& [first, count, is_rising, has_wrapped] : *runs) {
      for (Index hop = 0; hop < count; ++hop) {
        take(first + (is_rising ? hop : count - 1 - hop), has_wrapped, Lane::Kind::link);
      }
    }
  }
  for (const Index port : in_ports) take(port, false, Lane::Kind::in_port);
  return {begin, static_cast<std::int32_t>(lanes_.size())};
}

std::vector<double> PacketSwitching::finishing_times() const {
  return Player(*this).finishing_times();
}

}  // namespace tilewright::detail
