#include "mapping/cost/chip_traffic.hpp"

#include <algorithm>
#include <vector>

namespace tilewright::detail {
namespace {

std::vector<Shape> neighbours_of_chips(const ChipLinks& wiring, Index chips) {
  std::vector<Shape> neighbours(chips);
  const auto join = [&](Index one, Index other) {
    if (other >= chips) return;
    neighbours[one].push_back(other);
    neighbours[other].push_back(one);
  };
  for (const auto& [one, other] : wiring.links) join(one, other);
  for (Index chip = 0; chip < chips && wiring.links.empty(); ++chip) {
    if ((chip + 1) % wiring.columns != 0) join(chip, chip + 1);
    join(chip, chip + wiring.columns);
  }
  return neighbours;
}

// [chip]: the one before it on a shortest way from `source`, which counts as next to any chip that
// no way reaches.
Shape ways_from(Index source, const std::vector<Shape>& neighbours) {
  Shape before(neighbours.size(), -1), reached = {source};
  for (std::size_t at = 0; at < reached.size(); ++at) {
    for (const Index next : neighbours[reached[at]]) {
      if (next == source || before[next] >= 0) continue;
      before[next] = reached[at];
      reached.push_back(next);
    }
  }
  std::ranges::replace(before, Index{-1}, source);
  return before;
}

}  // namespace

void ChipTraffic::send(Index from, Index to, double bytes, double runs) {
  Load& load = between_[{from, to}];
  load.bytes += bytes;
  load.runs += runs;
}

ExchangeCycles ChipTraffic::time() const {
  if (between_.empty()) return {};
  const ChipLinks& links = hardware_.chip_links;
  const std::vector<Shape> neighbours =
      links.is_wired() ? neighbours_of_chips(links, hardware_.devices) : std::vector<Shape>();
  std::vector<double> into(hardware_.devices), out_of(hardware_.devices);
  std::map<std::pair<Index, Index>, double> on_link;
  double busiest = 0;
  Index longest = 1, source = -1;
  Shape before;
  for (const auto& entry : between_) {
    const auto [from, to] = entry.first;
    const Load& load = entry.second;
    const auto cycles = [&](double bytes_per_cycle) {
      return std::max(load.bytes / bytes_per_cycle, load.runs * links.message_cycles);
    };
    busiest = std::max({busiest, out_of[from] += cycles(links.bytes_per_cycle),
                        into[to] += cycles(links.bytes_per_cycle)});
    if (!links.is_wired()) continue;
    if (std::exchange(source, from) != from) before = ways_from(from, neighbours);
    Index hops = 0;
    for (Index chip = to; chip != from; chip = before[chip], ++hops) {
      busiest = std::max(busiest,
                         on_link[{before[chip], chip}] += load.bytes / links.link_bytes_per_cycle);
    }
    longest = std::max(longest, hops);
  }
  return {links.sync_cycles,
          links.latency_cycles + static_cast<double>(longest - 1) * links.hop_cycles + busiest};
}

}  // namespace tilewright::detail
