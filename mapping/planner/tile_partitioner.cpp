#include "mapping/planner/tile_partitioner.hpp"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "mapping/network/chips.hpp"
#include "mapping/network/transfers.hpp"
#include "mapping/partition/lookups.hpp"
#include "mapping/search/group_layouts.hpp"
#include "mapping/search/sub_plan.hpp"

namespace tilewright::detail {
namespace {

Distribution shifted(const Distribution& layout, Index tiles) {
  if (!layout || tiles == 0) return layout;
  if (const Grid* grid = layout.grid())
    return Distribution::of_grid(layout.shape(), {grid->axes, grid->first_place + tiles});
  if (const Linear* rule = layout.linear_rule())
    return Distribution::linear(layout.shape(), rule->grain, rule->places,
                                rule->first_place + tiles);
  std::vector<OwnedBox> boxes = layout.boxes();
  for (OwnedBox& box : boxes) box.place += tiles;
  return Distribution::listed(layout.shape(), std::move(boxes));
}

// The same owners, counted from the first of the tiles. A grid's empty parts may lie beyond them,
// where a layout that follows the grid would put elements.
Distribution seen_from(const TileRange& tiles, const Distribution& layout) {
  if (const Grid* grid = layout ? layout.grid() : nullptr) {
    const auto [lowest, highest] = grid->place_bounds();
    if (lowest < tiles.first || highest >= tiles.end())
      return shifted(Distribution::listed(layout.shape(), layout.boxes()), -tiles.first);
  }
  return shifted(layout, -tiles.first);
}

}  // namespace

TilePartitioner::TilePartitioner(const Lowered& lowered, const Hardware& hardware)
    : lowered_(lowered), whole_(lowered, hardware) {}

double TilePartitioner::spent() const {
  double all = whole_.budget.spent();
  for (const auto& [key, part] : parts_) all += part->budget.spent();
  return all;
}

TilePartitioner::Machine::Machine(const Lowered& lowered, Hardware own)
    : hardware(std::move(own)),
      budget(hardware),
      reductions(lowered, budget),
      look_ahead(budget, std::bind_front(&Machine::by_rules, this)) {}

Plan TilePartitioner::Machine::partition(Lowered lowered, Layouts layouts, const SlicedAxes& axes,
                                         Index taken) {
  layouts.resize(lowered.buffers.size());
  for (const auto& [buffer, axis] : axes) {
    const Buffer& array = lowered.buffers[buffer];
    if (layouts[buffer] || product(array.shape) == 0) continue;
    std::vector<bool> is_whole(array.shape.size());
    is_whole[axis] = true;
    const Distribution even = compact_blocks(array.shape, array.dtype, hardware);
    const Distribution across = blocks_along_others(array.shape, is_whole, even.spread().places);
    if (across.spread().peak <= 2 * even.spread().peak) layouts[buffer] = across;
  }
  look_ahead.place_results(lowered, layouts, taken);
  return by_rules(std::move(lowered), std::move(layouts), taken);
}

Plan TilePartitioner::Machine::by_rules(Lowered lowered, Layouts layouts, Index taken) {
  reductions.start(taken);
  const auto by_default = [&](const Shape& shape, DType dtype) {
    return compact_blocks(shape, dtype, hardware);
  };
  const Index spare = std::max(hardware.core.bytes - taken, hardware.core.bytes / 4);
  return detail::partition(std::move(lowered), {.count = hardware.tiles(),
                                                .by_default = by_default,
                                                .given = std::move(layouts),
                                                .reductions = &reductions,
                                                .room = spare - spare / 4});
}

// Whole chips, and whole rows of a mesh, keep their fabric. Other tiles are taken to be equally
// near each other, though the plan is costed where it really lies.
TilePartitioner::Machine& TilePartitioner::machine_for(const TileRange& tiles) {
  const Hardware& all = hardware();
  if (tiles.count == all.tiles()) return whole_;
  const TileRange chips = whole_chips(tiles, all);
  const Index row = std::max<Index>(std::ssize(all.fabric.columns), 1);
  const bool is_regular = chips == tiles || (chips.count == all.tiles_per_device &&
                                             tiles.first % row == 0 && tiles.count % row == 0);
  std::unique_ptr<Machine>& machine = parts_[{tiles.count, is_regular}];
  if (machine) return *machine;
  Hardware part = all;
  part.devices = chips == tiles ? tiles.count / all.tiles_per_device : 1;
  part.tiles_per_device = tiles.count / part.devices;
  if (!is_regular) {
    part.fabric.topology = Fabric::Topology::any_to_any;
    part.fabric.packets.reset();
  }
  if (part.fabric.has_routes()) part.fabric.rows.resize(part.tiles_per_device / row);
  return *(machine = std::make_unique<Machine>(lowered_, std::move(part)));
}

std::vector<Phase> TilePartitioner::add_run(std::vector<Stage> stages, const SlicedAxes& axes,
                                            Index taken, Plan& plan) {
  const std::optional<TileRange> own = stages.front().tiles;
  const TileRange tiles = own.value_or(TileRange{0, plan.places});
  SubPlan run(std::move(stages), plan.buffers, tiles.count);
  std::vector<int>& originals = run.originals;
  Layouts given;
  SlicedAxes sliced;
  for (const int buffer : originals) {
    if (axes.contains(buffer)) sliced[static_cast<int>(given.size())] = axes.at(buffer);
    // Any tiles can compute what lies in DRAM.
    const std::optional<TileRange> used =
        plan.buffers[buffer].is_off_chip() ? tiles_under(plan.distributions[buffer]) : std::nullopt;
    given.push_back(used && !tiles.contains(*used) ? Distribution()
                                                   : seen_from(tiles, plan.distributions[buffer]));
  }
  Machine& machine = machine_for(tiles);
  Plan part = machine.partition({std::move(run.plan.buffers), {std::move(run.stages)}},
                                std::move(given), sliced, taken);
  for (int buffer = 0; buffer < std::ssize(part.buffers); ++buffer) {
    if (part.is_partial(buffer)) {
      originals.push_back(static_cast<int>(plan.buffers.size()));
      plan.buffers.push_back(part.buffers[buffer]);
      plan.buffers.back().name = "partial" + std::to_string(originals.back() - plan.first_partial);
      plan.distributions.emplace_back();
    }
    Distribution& layout = plan.distributions[originals[buffer]];
    if (!layout) layout = shifted(part.distributions[buffer], tiles.first);
  }
  for (auto& [buffer, reason] : machine.reductions.reasons)
    reasons[originals[buffer]] = std::move(reason);
  for (PlacedStage& placed : part.blocks.front() | std::views::join) {
    placed.stage.tiles = own;
    for_each_access(placed.stage,
                    [&](Access& access) { access.buffer = originals[access.buffer]; });
    const bool has_own_owners =
        placed.is_split || plan.buffers[placed.stage.store.buffer].is_off_chip();
    placed.compute_owners = has_own_owners ? shifted(placed.compute_owners, tiles.first)
                                           : plan.distributions[placed.stage.store.buffer];
  }
  return std::move(part.blocks.front());
}

Plan TilePartitioner::partition(Lowered lowered, Layouts layouts, const SlicedAxes& axes,
                                Index taken) {
  if (!has_ranges(lowered)) {
    Plan plan = whole_.partition(std::move(lowered), std::move(layouts), axes, taken);
    reasons = whole_.reductions.reasons;
    return plan;
  }
  reasons.clear();
  add_transfers(lowered, layouts, hardware());
  layouts.resize(lowered.buffers.size());
  Plan plan{.places = hardware().tiles(),
            .buffers = std::move(lowered.buffers),
            .distributions = std::move(layouts),
            .programs = std::move(lowered.programs),
            .subprograms = std::move(lowered.subprograms)};
  plan.first_partial = static_cast<int>(plan.buffers.size());
  // A copy to some tiles has to wait until they have laid out what it fills.
  const auto is_copy_in = [&](const Stage& stage) {
    return !stage.tiles && plan.buffers[stage.store.buffer].annotation.tiles.has_value();
  };
  struct Run {
    std::size_t block;
    std::vector<Stage> stages;
    std::vector<Phase> phases = {};
  };
  std::vector<Run> runs;
  for (std::size_t block = 0; block < lowered.blocks.size(); ++block) {
    for (Stage& stage : lowered.blocks[block]) {
      const bool goes_on = !runs.empty() && runs.back().block == block &&
                           runs.back().stages.back().tiles == stage.tiles &&
                           is_copy_in(runs.back().stages.back()) == is_copy_in(stage);
      if (!goes_on) runs.push_back({block, {}});
      runs.back().stages.push_back(std::move(stage));
    }
  }
  for (const bool copies : {false, true}) {
    for (Run& run : runs) {
      if (run.phases.empty() && is_copy_in(run.stages.front()) == copies)
        run.phases = add_run(std::move(run.stages), axes, taken, plan);
    }
  }
  plan.blocks.resize(lowered.blocks.size());
  for (Run& run : runs) std::ranges::move(run.phases, std::back_inserter(plan.blocks[run.block]));
  for (std::vector<Phase>& block : plan.blocks)
    block.resize(std::max<std::size_t>(block.size(), 1));
  for (int buffer = 0; buffer < plan.first_partial; ++buffer) {
    const Buffer& array = plan.buffers[buffer];
    if (!plan.distributions[buffer])
      plan.distributions[buffer] = compact_blocks(array.shape, array.dtype, hardware());
  }
  return plan;
}

}  // namespace tilewright::detail
