#include "mapping/network/chips.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <ranges>
#include <set>

#include "mapping/cost/block_weights.hpp"
#include "mapping/cost/exchange_cost.hpp"
#include "mapping/network/chain.hpp"
#include "mapping/network/rough_cost.hpp"

namespace tilewright::detail {
namespace {

using Homes = std::vector<std::optional<TileRange>>;  // [buffer]

// The operand that is dearest to move: weights, unless something larger lies on every chip.
std::optional<TileRange> chips_for(const Stage& stage, const Lowered& lowered, const Homes& homes,
                                   const std::set<int>& written, const Hardware& hardware) {
  std::optional<TileRange> of_largest, of_weights;
  double largest = 0, heaviest = 0;
  for_each_access(stage, [&](const Access& access) {
    const std::optional<TileRange>& home = homes[access.buffer];
    const double bytes = home ? bytes_of(lowered.buffers[access.buffer]) : 0;
    if (bytes > largest) std::tie(largest, of_largest) = std::pair(bytes, home);
    if (bytes > heaviest && sums_products(stage) && !written.contains(access.buffer))
      std::tie(heaviest, of_weights) = std::pair(bytes, home);
  });
  const bool is_everywhere = of_largest && of_largest->count == hardware.tiles();
  return of_weights && !is_everywhere ? of_weights : of_largest;
}

// Sums over the stages before each position of a block.
struct RunningTotals {
  std::vector<double> cycles = {0}, stored_bytes = {0};
  std::vector<double> crossing_cycles;  // of a cut at the position
};

RunningTotals totals_of(std::vector<Stage>& block, const Lowered& lowered,
                        const Hardware& hardware) {
  RunningTotals totals{.crossing_cycles = std::vector<double>(block.size() + 1)};
  std::set<int> seen;
  for (Stage& stage : block) {
    stage.tiles = {0, hardware.tiles_per_device};
    totals.cycles.push_back(totals.cycles.back() +
                            RoughCost(stage, lowered.buffers, hardware).cycles());
    totals.stored_bytes.push_back(totals.stored_bytes.back());
    for_each_access(stage, [&](const Access& access) {
      if (lowered.buffers[access.buffer].storage && seen.insert(access.buffer).second)
        totals.stored_bytes.back() += bytes_of(lowered.buffers[access.buffer]);
    });
  }
  std::vector<double>& crossing = totals.crossing_cycles;
  for (const auto& [buffer, uses] : BlockUses(block, shared_buffers(lowered)).of_buffer) {
    const double cycles =
        cycles_between_chips(hardware.chip_links, bytes_of(lowered.buffers[buffer])).total();
    crossing[uses.first() + 1] += cycles;
    crossing[uses.last() + 1] -= cycles;
  }
  std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
  return totals;
}

// Of the `places`, the first, the last and others between, so that the dearest run is cheapest.
std::vector<int> best_cuts(const std::vector<int>& places, Index runs, const auto& cost_of_run) {
  constexpr double never = std::numeric_limits<double>::infinity();
  std::vector<double> least(places.size(), never);  // [end], with the runs so far
  least[0] = 0;
  std::vector<std::vector<std::size_t>> starts;  // [run][end]
  for (Index run = 0; run < runs; ++run) {
    std::vector<std::size_t>& start_of = starts.emplace_back(places.size());
    for (std::size_t end = places.size(); end-- > 0;) {
      least[end] = never;
      for (std::size_t start = 0; start < end; ++start) {
        const double cost = std::max(least[start], cost_of_run(places[start], places[end]));
        if (cost < least[end]) std::tie(least[end], start_of[end]) = std::pair(cost, start);
      }
    }
  }
  std::vector<int> cuts = {places.back()};
  for (std::size_t end = places.size() - 1; const auto& start_of : std::views::reverse(starts))
    cuts.insert(cuts.begin(), places[end = start_of[end]]);
  return cuts;
}

}  // namespace

TileRange whole_chips(const TileRange& tiles, const Hardware& hardware) {
  const Index chip = hardware.tiles_per_device, first = tiles.first / chip * chip;
  return {first, ceil_div(tiles.end(), chip) * chip - first};
}

bool has_ranges(const Lowered& lowered) {
  return std::ranges::any_of(lowered.blocks | std::views::join,
                             [](const Stage& stage) { return stage.tiles.has_value(); });
}

double keep_near_operands(Lowered& lowered, const Layouts& pinned, const Hardware& hardware) {
  Homes homes;
  for (const Distribution& layout : pinned) {
    const std::optional<TileRange> tiles = tiles_under(layout);
    homes.push_back(tiles ? std::optional(whole_chips(*tiles, hardware)) : std::nullopt);
  }
  std::set<int> written;
  for (const Stage& stage : lowered.blocks | std::views::join) written.insert(stage.store.buffer);
  double all = 0, confined = 0;
  for (Stage& stage : lowered.blocks | std::views::join) {
    const double cycles = RoughCost(stage, lowered.buffers, hardware).cycles();
    const TileRange chips = stage.tiles ? whole_chips(*stage.tiles, hardware)
                                        : chips_for(stage, lowered, homes, written, hardware)
                                              .value_or(TileRange{0, hardware.tiles()});
    all += cycles;
    if (!stage.tiles && chips.count < hardware.tiles()) {
      stage.tiles = chips;
      confined += cycles;
    }
    if (!homes[stage.store.buffer]) homes[stage.store.buffer] = chips;
  }
  return confined > 0 ? confined / all : 0;
}

bool keep_to_part_of_wafer(Lowered& lowered, const Layouts& pinned, const Hardware& hardware) {
  constexpr Index fewest_tiles = 24'000, fewest_products = 4;
  // A tile's work in a product takes at least this long. Its operands take about as long to come.
  constexpr double busy_cycles = 8000, fullest = 0.3;
  if (hardware.tiles_per_device < 2 * fewest_tiles || !hardware.fabric.has_routes()) return false;
  double work = 0, largest = 0;
  Index products = 0;
  for (Stage stage : lowered.blocks | std::views::join) {
    if (!sums_products(stage)) continue;
    stage.tiles = TileRange();
    work += RoughCost(stage, lowered.buffers, hardware).cycles();
    largest = std::max(largest, bytes_of(lowered.buffers[stage.store.buffer]));
    ++products;
  }
  if (products < fewest_products) return false;
  const double needed = std::max(work / static_cast<double>(products) / busy_cycles,
                                 (stored_bytes(lowered.buffers) + 2 * largest) / fullest /
                                     static_cast<double>(hardware.core.bytes));
  if (2 * needed > static_cast<double>(hardware.tiles_per_device)) return false;
  const Index row = std::ssize(hardware.fabric.columns);
  const Index tiles = ceil_div(std::max(static_cast<Index>(needed), fewest_tiles), row) * row;
  const auto lies_beyond = [&](const Distribution& layout) {
    return tiles_under(layout).value_or(TileRange()).end() > tiles;
  };
  if (std::ranges::any_of(pinned, lies_beyond)) return false;
  for (Stage& stage : lowered.blocks | std::views::join) stage.tiles = {0, tiles};
  return true;
}

bool cut_into_chips(Lowered& lowered, const Hardware& hardware) {
  const std::vector<double> weights =
      block_weights(lowered.programs, lowered.subprograms, lowered.blocks.size());
  const auto products_in = [&](std::size_t at) {
    return weights[at] *
           static_cast<double>(std::ranges::count_if(lowered.blocks[at], sums_products));
  };
  if (lowered.blocks.empty()) return false;
  std::vector<Stage>& block = lowered.blocks[std::ranges::max(
      std::views::iota(std::size_t{0}, lowered.blocks.size()), {}, products_in)];
  // A cut lies before a product with weights, so that their mapping says where it was.
  std::vector<int> places = {0};
  for (int at = 1; at < std::ssize(block); ++at) {
    const auto is_weights = [&](const Value& value) {
      return value.op == Op::load && lowered.buffers[value.access.buffer].storage;
    };
    if (sums_products(block[at]) && std::ranges::any_of(block[at].body, is_weights))
      places.push_back(at);
  }
  if (std::ssize(places) < hardware.devices) return false;
  places.push_back(static_cast<int>(block.size()));

  const RunningTotals totals = totals_of(block, lowered, hardware);
  // The rest of a chip is for temporaries and copies. Past that, memory outweighs all cycles.
  const double room = 0.6 * static_cast<double>(hardware.core.bytes) *
                      static_cast<double>(hardware.tiles_per_device);
  // A tensor that would crowd any chip has to be spread over several.
  const auto crowds = [&](const Buffer& array) { return array.storage && bytes_of(array) > room; };
  if (!hardware.has_dram() && std::ranges::any_of(lowered.buffers, crowds)) return false;
  const std::vector<int> cuts = best_cuts(places, hardware.devices, [&](int begin, int end) {
    const double bytes = totals.stored_bytes[end] - totals.stored_bytes[begin];
    return totals.cycles[end] - totals.cycles[begin] + totals.crossing_cycles[begin] +
           totals.crossing_cycles[end] +
           (bytes > room ? totals.cycles.back() * 16 * bytes / room : 0);
  });
  Homes homes(lowered.buffers.size());
  for (int at = 0; at < std::ssize(block); ++at) {
    Stage& stage = block[at];
    const Index chip = std::ranges::upper_bound(cuts, at) - cuts.begin() - 1;
    stage.tiles = {chip * hardware.tiles_per_device, hardware.tiles_per_device};
    // Weights that two layers share stay where they are, if that moves much less.
    double touched = 0;
    for_each_access(stage,
                    [&](const Access& one) { touched += bytes_of(lowered.buffers[one.buffer]); });
    for_each_access(stage, [&](const Access& access) {
      const Buffer& array = lowered.buffers[access.buffer];
      if (array.storage && homes[access.buffer] && bytes_of(array) > 0.75 * touched)
        stage.tiles = homes[access.buffer];
    });
    for_each_access(stage, [&](const Access& access) {
      if (!homes[access.buffer]) homes[access.buffer] = stage.tiles;
    });
  }
  return true;
}

}  // namespace tilewright::detail
