#include "mapping/network/overlap.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <span>

#include "mapping/network/tile_lowering.hpp"

namespace tilewright::detail {
namespace {

Cycles longest(std::span<const Cycles> paths) {
  return std::ranges::max(paths, {}, &Cycles::total);
}

}  // namespace

ChipTimeline::ChipTimeline(const Plan& plan, const PlanCost& cost, const Hardware& hardware)
    : cost_(cost) {
  for (const std::vector<Phase>& block : plan.blocks) {
    for (const PlacedStage& placed : block | std::views::join)
      chips_ = placed.stage.tiles ? hardware.devices : chips_;
  }
  const auto include = [&](std::optional<TileRange>& chips, std::optional<TileRange> tiles) {
    if (!tiles) return;
    const Index first = tiles->first / hardware.tiles_per_device;
    const Index end = ceil_div(tiles->end(), hardware.tiles_per_device);
    const Index lowest = chips ? std::min(chips->first, first) : first;
    chips = {lowest, (chips ? std::max(chips->end(), end) : end) - lowest};
  };
  for (const std::vector<Phase>& block : plan.blocks) {
    std::vector<Chips>& phases = of_phase_.emplace_back();
    for (const Phase& phase : block) {
      std::optional<TileRange> working, involved;
      for (const PlacedStage& placed : phase | std::views::take(chips_ > 1 ? phase.size() : 0)) {
        const std::optional<TileRange>& own = placed.stage.tiles;
        include(working, own ? own : tiles_under(placed.compute_owners));
        for_each_access(placed.stage, [&](const Access& access) {
          include(involved, own ? own : tiles_under(plan.distributions[access.buffer]));
        });
      }
      const TileRange all{0, chips_};
      const bool is_within = working && involved && involved->contains(*working);
      phases.push_back({working.value_or(all), is_within ? *involved : all});
    }
  }
}

void ChipTimeline::run(int block, Paths& paths,
                       const std::function<void(const Start&)>& visit) const {
  if (block == BlockCounts::decision) {
    Cycles path = longest(paths);
    if (visit) visit({block, -1, 0, path.total()});
    path.sync += cost_.decision_cycles;
    std::ranges::fill(paths, path);
    return;
  }
  for (int phase = 0; const auto& [working, involved] : of_phase_[block]) {
    const std::span<Cycles> waiting = std::span(paths).subspan(involved.first, involved.count);
    const Cycles& own = cost_.blocks[block][phase].cost->cycles;
    Cycles done = longest(waiting), sent = done;
    if (visit) visit({block, phase, working.first, done.total()});
    done.add(own);
    sent.add({.sync = own.sync,
              .on_chip = own.on_chip,
              .between_chips = own.between_chips,
              .dram = own.dram});
    std::ranges::fill(waiting, sent);
    std::fill_n(paths.begin() + working.first, working.count, done);
    ++phase;
  }
}

void ChipTimeline::for_each_start(const BlockCounts& counts,
                                  const std::function<void(const Start&)>& visit) const {
  Paths paths(chips_);
  for (const int block : counts.order) run(block, paths, visit);
}

Cycles ChipTimeline::cycles(const BlockCounts& counts) const {
  const Cycles serial = cost_.of(counts);
  if (chips_ == 1) return serial;
  // What the order does not list is taken to go on as its second half did.
  Paths paths(chips_);
  Cycles at_half;
  double listed = 0, listed_at_half = 0;
  for (std::size_t at = 0; const int block : counts.order) {
    if (at++ == counts.order.size() / 2)
      std::tie(at_half, listed_at_half) = std::pair(longest(paths), listed);
    run(block, paths, {});
    listed +=
        block == BlockCounts::decision ? cost_.decision_cycles : cost_.of_block(block).total();
  }
  Cycles all = longest(paths), second_half = all;
  if (serial.total() <= listed) return all;
  if (listed == listed_at_half) return serial;
  second_half.add(at_half, -1);
  all.add(second_half, (serial.total() - listed) / (listed - listed_at_half));
  for (double* part : {&all.sync, &all.on_chip, &all.between_chips, &all.copies, &all.stages,
                       &all.dram, &all.matrix})
    *part = std::round(*part);
  return all;
}

}  // namespace tilewright::detail
