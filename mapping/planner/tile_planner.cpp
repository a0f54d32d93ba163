#include "mapping/planner/tile_planner.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "mapping/cost/block_weights.hpp"
#include "mapping/network/overlap.hpp"
#include "mapping/search/remap.hpp"
#include "mapping/search/strip_mining.hpp"

namespace tilewright::detail {

bool is_far_from_fitting(const Score& now, const Score& before, const Core& core) {
  return now.overflow > core.bytes / 4 && now.overflow > before.overflow - before.overflow / 10;
}

TilePlanner::TilePlanner(const TileProgram& program, TilePartitioner& partitioner)
    : lowered_(program.lowered),
      sliced_(program.sliced),
      partitioner_(partitioner),
      weights_(block_weights(lowered_.programs, lowered_.subprograms, lowered_.blocks.size())) {}

// An estimate of the bytes of variables and constants on the fullest tile. What has no layout yet
// counts as evenly spread.
Index TilePlanner::resident_bytes(const Lowered& lowered, const Layouts& layouts) const {
  const Core& core = hardware().core;
  if (core.bytes == Core::unlimited || !partitioner_.has_choices()) return 0;
  const auto hash = [](const Distribution& layout) { return layout.hash(); };
  std::unordered_map<Distribution, Index, decltype(hash)> bytes_per_element;
  Index loose = 0;
  for (std::size_t buffer = 0; buffer < layouts.size(); ++buffer) {
    const Buffer& array = lowered.buffers[buffer];
    if (array.is_off_chip()) continue;
    if (layouts[buffer] && array.storage) {
      bytes_per_element[layouts[buffer]] += size_of(array.dtype);
    } else if (array.storage) {
      loose += ceil_div(product(array.shape) * size_of(array.dtype), hardware().tiles());
    }
  }
  Shape on_tile(hardware().tiles(), loose);
  for (const auto& [layout, bytes] : bytes_per_element) {
    const Index peak = layout.spread().peak * bytes;
    for (const Index tile : layout.places()) on_tile[tile] += peak;
  }
  return std::ranges::max(on_tile);
}

Plan TilePlanner::partitioned(Lowered lowered, const Layouts& layouts, Index taken) {
  return partitioner_.partition(std::move(lowered), layouts, sliced_, taken);
}

TilePlanner::Measured TilePlanner::measured(Plan plan) {
  Measured whole{.result = {.cost = partitioner_.cost(plan)}};
  TilePlan& result = whole.result;
  const PlanCost& cost = result.cost;
  whole.memory = memory_use(plan, cost);
  result.fullest = whole.memory.fullest;
  result.score = {std::max<Index>(result.fullest.bytes - hardware().core.bytes, 0), 0,
                  result.fullest.bytes};
  const std::vector<double> weights =
      block_weights(plan.programs, plan.subprograms, plan.blocks.size());
  for (int block = 0; block < std::ssize(weights); ++block)
    result.score.cycles += weights[block] * cost.of_block(block).total();
  const ChipTimeline timeline(plan, cost, hardware());
  double serial = 0;
  for (const auto& [name, steps] : plan.programs) {
    if (plan.subprograms.contains(name) || (name != "main" && plan.programs.contains("main")))
      continue;
    const BlockCounts counts = cost.expected_counts(steps);
    serial += cost.of(counts).total();
    result.main_cycles += timeline.cycles(counts).total();
  }
  if (result.main_cycles < serial) result.score.cycles *= result.main_cycles / serial;
  result.reasons = partitioner_.reasons;
  result.plan = std::move(plan);
  return whole;
}

TilePlan TilePlanner::with_sliced_maps(Measured whole) {
  // An update in place keeps three slices: the first, the last made and the one being made.
  constexpr Index kept = 3, most_slices = 64;
  const Index overflow = whole.result.score.overflow;
  std::optional<TilePlan> best;
  for (Index slices = 4; overflow > 0 && slices <= most_slices; slices *= 2) {
    Plan plan = whole.result.plan;
    const Index bytes = slice_maps(plan, whole.result.cost, whole.memory, hardware().core, slices);
    if (bytes < overflow) break;  // no number of slices would do, and they are slow to cost
    if (slices < most_slices && bytes - kept * bytes / slices < overflow) continue;
    TilePlan sliced = measured(std::move(plan)).result;
    if (!(sliced.score < (best ? *best : whole.result).score)) break;
    best = std::move(sliced);
    if (best->score.overflow == 0) break;
  }
  return std::move(best ? *best : whole.result);
}

// Reductions budget their memory from a guess at what else is there. When a tile overflows, the
// guess was too low.
TilePlan TilePlanner::fitted(const Lowered& lowered, const Layouts& layouts, bool must_fit) {
  constexpr int attempts = 4;
  const Index capacity = hardware().core.bytes;
  Index taken = resident_bytes(lowered, layouts);
  std::optional<TilePlan> best;
  for (int attempt = 1;; ++attempt) {
    Measured whole = measured(partitioned(lowered, layouts, taken));
    const std::vector<Step> nothing;
    const bool is_hopeless =
        whole.result.score.overflow > 0 &&
        memory_use(whole.result.plan, whole.result.cost, &nothing).fullest.bytes > capacity;
    TilePlan plan =
        is_hopeless || !must_fit ? std::move(whole.result) : with_sliced_maps(std::move(whole));
    const Index overflow = plan.score.overflow;
    // A sliced program is dear to plan, and thinner slices are its better remedy.
    const bool is_stuck = best && (is_far_from_fitting(plan.score, best->score, hardware().core) ||
                                   (is_sliced() && overflow == best->score.overflow));
    if (!best || plan.score < best->score) best = std::move(plan);
    if (overflow == 0 || is_hopeless || is_stuck || !partitioner_.has_choices() ||
        taken >= capacity || attempt == attempts)
      return std::move(*best);
    taken += std::min(overflow, (capacity - taken) / 2) + attempt * (capacity / 32);
  }
}

TilePlan TilePlanner::plan(const Layouts& layouts, bool must_fit) {
  return fitted(lowered_, layouts, must_fit);
}

TilePlan TilePlanner::with_remaps(const Layouts& layouts, TilePlan plain) {
  const auto remapped = [&](const std::vector<Remap>& remaps) {
    Lowered lowered = lowered_;
    const std::vector<int> copies = apply_remaps(lowered, remaps);
    Layouts given = layouts;
    given.resize(lowered.buffers.size());
    for (std::size_t at = 0; at < remaps.size(); ++at) given[copies[at]] = remaps[at].wanted;
    TilePlan plan = fitted(lowered, given, true);
    for (const int copy : copies) {
      plan.reasons[copy] = {
          "copied once before a loop, to where the loop reads it",
          {{"fetching it in every pass", plain.main_cycles, plan.main_cycles, "the program"}}};
    }
    return plan;
  };
  // All at once, or else as many as pay and fit.
  for (std::vector<Remap> remaps = find_remaps(plain.plan); !remaps.empty();
       remaps.resize(remaps.size() / 2)) {
    TilePlan plan = remapped(remaps);
    if (plan.score < plain.score) return plan;
  }
  return plain;
}

std::map<int, Reason> TilePlanner::place_on_first_use(Layouts& layouts) {
  std::vector<int> order(lowered_.blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int block) { return weights_[block]; });
  Lowered heaviest_first{.buffers = lowered_.buffers};
  for (const int block : order) heaviest_first.blocks.push_back(lowered_.blocks[block]);
  const Plan plan =
      partitioned(std::move(heaviest_first), layouts, resident_bytes(lowered_, layouts));
  for (std::size_t buffer = 0; buffer < layouts.size(); ++buffer) {
    if (lowered_.buffers[buffer].storage) layouts[buffer] = plan.distributions[buffer];
  }
  return partitioner_.reasons;
}

}  // namespace tilewright::detail
