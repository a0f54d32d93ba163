#include "mapping/cost/cost.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "graph/stage/dependence.hpp"
#include "mapping/cost/block_weights.hpp"
#include "mapping/layout/owned_boxes.hpp"
#include "mapping/partition/valid_halos.hpp"

namespace tilewright::detail {
namespace {

// Tiles stay together where both classifications keep them together.
TileClasses refined(const TileClasses& one, const TileClasses& other) {
  TileClasses both{std::vector<std::int32_t>(one.of_tile.size())};
  std::unordered_map<Index, std::int32_t> known;
  for (Index tile = 0; tile < std::ssize(one.of_tile); ++tile) {
    const auto [entry, is_new] =
        known.try_emplace(Index{one.of_tile[tile]} << 32 | other.of_tile[tile]);
    if (is_new) entry->second = both.add_class(tile);
    both.of_tile[tile] = entry->second;
  }
  return both;
}

// Cuts the lattice of boxes into groups that have the same extents and the same halos.
Index bytes_held(const OwnedBoxes& owned, const std::vector<const TileCost::Halo*>& halos,
                 DType dtype, const Core& core) {
  if (owned.size() == 0) return 0;
  if (owned.size() == 1) {
    Box box = Box::whole(owned[0].extents());
    for (const TileCost::Halo* halo : halos) box = hull(box, halo->reach);
    return aligned_bytes(box, dtype, core);
  }
  const auto cells_of = [&](const TileCost::Halo* halo) {
    return halo->cells ? *halo->cells : owned.cell_of(halo->owned);
  };
  const std::size_t rank = owned.lattice().size();
  Few<Shape> cuts(rank);
  Shape groups;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    Shape& along = cuts[axis];
    const Index last = owned.lattice()[axis] - 1;  // the last round may be short
    along = {0, last, last + 1};
    for (Index k = 1; k < last && !owned.is_cyclic(); ++k) along.push_back(k);
    for (const TileCost::Halo* halo : halos) {
      const Box cells = cells_of(halo);
      along.insert(along.end(), {cells.begin[axis], cells.end[axis]});
    }
    std::ranges::sort(along);
    along.erase(std::unique(along.begin(), along.end()), along.end());
    groups.push_back(std::ssize(along) - 1);
  }
  std::vector<Box> held;
  Shape counts;
  for_each_cell(groups, [&](const Corner& group) {
    Box cells{group, group};
    for (std::size_t axis = 0; axis < rank; ++axis) {
      cells.begin[axis] = cuts[axis][group[axis]];
      cells.end[axis] = cuts[axis][group[axis] + 1];
    }
    held.push_back(Box::whole(owned[owned.number_of(cells.begin)].extents()));
    counts.push_back(cells.volume());
  });
  for (const TileCost::Halo* halo : halos) {
    Box covered = cells_of(halo);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      for (Index* cut : {&covered.begin[axis], &covered.end[axis]}) {
        *cut = std::ranges::lower_bound(cuts[axis], *cut) - cuts[axis].begin();
      }
    }
    for_each_cell(covered.extents(), [&](Corner group) {
      for (std::size_t axis = 0; axis < rank; ++axis) group[axis] += covered.begin[axis];
      Box& box = held[offset_of(groups, group)];
      box = hull(box, halo->reach);
    });
  }
  Index bytes = 0;
  for (std::size_t at = 0; at < held.size(); ++at) {
    bytes += counts[at] * aligned_bytes(held[at], dtype, core);
  }
  return bytes;
}

// A box around what all tiles load of the buffer in the phase.
Box read_by(const Phase& phase, int buffer, const Plan& plan) {
  const Shape& shape = plan.buffers[buffer].shape;
  std::optional<Box> around;
  for (const PlacedStage& placed : phase) {
    for (const Value& value : placed.stage.body) {
      if (value.op != Op::load || value.access.buffer != buffer) continue;
      if (const auto box = touched_box(value.access, shape, Box::whole(placed.stage.extents)))
        around = hull(around.value_or(*box), *box);
    }
  }
  return around.value_or(Box::whole(shape));
}

// What some steps are expected to run.
struct Expectation {
  std::map<int, double> runs;  // [block or decision]
  std::vector<int> order;
  double cycles = 0;
  std::map<int, double> calls = {};  // [subprogram], whose blocks are not among the runs

  void add(const Expectation& more, Index times = 1) {
    const auto passes = static_cast<double>(times);
    for (const auto& [block, count] : more.runs)
      runs[block] += std::min(count * passes, most_counted);
    for (const auto& [callee, count] : more.calls)
      calls[callee] += std::min(count * passes, most_counted);
    cycles += std::min(more.cycles * passes, most_counted);
    for (; times > 0 && !more.order.empty() && order.size() < BlockCounts::most_in_order; --times) {
      order.insert(order.end(), more.order.begin(), more.order.end());
    }
  }
};

Expectation expectation_of(const std::vector<Step>& steps, const PlanCost& cost,
                           const std::map<int, Expectation>& of_callees) {
  Expectation all;
  for (const Step& step : steps) {
    if (step.callee != nullptr) {
      const Expectation& called = of_callees.at(step.callee->number);
      all.add({{}, called.order, called.cycles, {{step.callee->number, 1}}}, step.times);
      continue;
    }
    const Expectation body = expectation_of(step.body, cost, of_callees);
    if (step.kind == Step::Kind::repeat) {
      all.add(body, step.times);
      continue;
    }
    Expectation block{{{step.block, 1}}, {step.block}, cost.of_block(step.block).total()};
    if (step.kind == Step::Kind::while_loop || step.kind == Step::Kind::if_else) {
      block.add({{{BlockCounts::decision, 1}}, {BlockCounts::decision}, cost.decision_cycles});
    }
    const Expectation otherwise = expectation_of(step.otherwise, cost, of_callees);
    all.add(block);
    all.add(body.cycles >= otherwise.cycles ? body : otherwise);
    if (step.kind == Step::Kind::while_loop) all.add(block);
  }
  all.order.resize(std::min(all.order.size(), BlockCounts::most_in_order));
  return all;
}

}  // namespace

void BlockCounts::count(int block_or_decision) {
  ++(block_or_decision == decision ? decisions : runs[block_or_decision]);
  if (order.size() < most_in_order) order.push_back(block_or_decision);
}

Cycles PlanCost::of_block(int block) const {
  Cycles cycles;
  for (const CostedPhase& phase : blocks[block]) cycles.add(phase.cost->cycles);
  return cycles;
}

Cycles PlanCost::of(const BlockCounts& counts) const {
  Cycles cycles{.sync = counts.decisions * decision_cycles};
  for (int block = 0; block < std::ssize(blocks); ++block) {
    cycles.add(of_block(block), counts.runs[block]);
  }
  return cycles;
}

BlockCounts PlanCost::expected_counts(const std::vector<Step>& steps) const {
  std::map<int, const Subprogram*> called;
  for_each_step_reached(steps, [&](const Step& step) {
    if (step.callee != nullptr) called[step.callee->number] = step.callee;
  });
  std::map<int, Expectation> of_callees;
  for (const auto& [number, callee] : called) {
    of_callees.emplace(number, expectation_of(callee->steps, *this, of_callees));
  }
  Expectation expectation = expectation_of(steps, *this, of_callees);
  for (auto callee = of_callees.rbegin(); callee != of_callees.rend(); ++callee) {
    const double times = std::min(expectation.calls[callee->first], most_counted);
    for (const auto& [block, count] : callee->second.runs) expectation.runs[block] += count * times;
    for (const auto& [inner, count] : callee->second.calls)
      expectation.calls[inner] += count * times;
  }
  BlockCounts counts{.runs = std::vector<double>(blocks.size()), .order = expectation.order};
  for (const auto& [block, times] : expectation.runs) {
    (block == BlockCounts::decision ? counts.decisions : counts.runs[block]) += times;
  }
  return counts;
}

PlanCost CostModel::cost(const Plan& plan) {
  PlanCost cost;
  cost.decision_cycles = std::round(hardware_.fabric.sync_cycles +
                                    (hardware_.devices > 1 ? hardware_.chip_links.sync_cycles : 0));
  std::vector<std::vector<HaloSource>> halos(plan.buffers.size());
  for (const std::vector<Phase>& block : plan.blocks) {
    for (const CostedPhase& phase : cost.blocks.emplace_back(cost_block(plan, block))) {
      for (const int position : phase.cost->haloed) {
        std::vector<HaloSource>& sources = halos[phase.buffers[position]];
        const HaloSource source(phase.cost.get(), position);
        if (std::ranges::count(sources, source) == 0) sources.push_back(source);
      }
    }
  }
  BytesPerTile nothing;
  for (std::size_t buffer = 0; buffer < plan.buffers.size(); ++buffer) {
    if (plan.buffers[buffer].is_off_chip()) {
      if (!nothing) nothing = std::make_shared<const std::vector<Index>>(plan.places);
      cost.buffers.push_back({nothing, nothing});
      continue;
    }
    const Distribution& owners = plan.distributions[buffer];
    const DType dtype = plan.buffers[buffer].dtype;
    cost.buffers.push_back({bytes_of(owners, dtype, {}, plan.places),
                            bytes_of(owners, dtype, halos[buffer], plan.places)});
  }
  return cost;
}

std::vector<CostedPhase> CostModel::cost_block(const Plan& plan, const std::vector<Phase>& block) {
  std::vector<CostedPhase> costs;
  // A halo is numbered by the phase that fetched it, and counts as the whole buffer: each tile
  // later cuts that down to what it really fetched.
  ValidHalos valid(plan);
  std::map<std::pair<int, PhaseKey>, int> last_fetch;  // [buffer, its reads]: a phase
  std::map<std::pair<int, int>, Box> read;             // [phase, buffer]
  for (int at = 0; at < std::ssize(block); ++at) {
    const Phase& phase = block[at];
    const CostedPhase alone = cost_phase({plan, phase});
    std::vector<EarlierFetch> earlier;
    for (const int position : alone.cost->haloed) {
      const int buffer = alone.buffers[position];
      const Box& wanted = read[{at, buffer}] = read_by(phase, buffer, plan);
      for (const auto& [fetcher, intact] : valid.of(buffer)) {
        const Box both = intersect(wanted, read.at({fetcher, buffer}));
        const auto serves = [&](const Box& box) { return intersects(box, both); };
        if (!both.empty() && std::ranges::any_of(intact, serves))
          earlier.push_back({&block[fetcher], buffer, intact});
      }
      // This fetch supersedes an earlier one of the same boxes.
      PhaseKey reads = key_of_reads({plan, phase}, buffer,
                                    [&](const Distribution& one) { return identify(one); });
      const auto last = last_fetch.try_emplace({buffer, std::move(reads)}, at).first;
      valid.forget(buffer, std::exchange(last->second, at));
      valid.fetch(buffer, at, {Box::whole(plan.buffers[buffer].shape)});
    }
    costs.push_back(earlier.empty() ? alone : cost_phase({plan, phase, std::move(earlier)}));
    valid.run(phase);
  }
  return costs;
}

CostedPhase CostModel::cost_phase(const PhaseContext& context) {
  auto& known = phases_[key_of(context, [&](const Distribution& one) { return identify(one); })];
  if (!known) known = std::make_shared<PhaseCost>(cost_of(context, hardware_, detail_));
  return {known, context.buffers()};
}

BytesPerTile CostModel::bytes_of(const Distribution& owners, DType dtype,
                                 const std::vector<HaloSource>& halos, Index tiles) {
  BytesPerTile& known = bytes_[{identify(owners), size_of(dtype), halos}];
  if (known) return known;
  TileClasses classes = halos.empty() ? classify(owners, tiles) : halos.front().first->classes;
  for (std::size_t at = 1; at < halos.size(); ++at) {
    classes = refined(classes, halos[at].first->classes);
  }
  Shape of_class;
  for (const Index tile : classes.representatives) {
    std::vector<const TileCost::Halo*> own;
    for (const auto& [phase, position] : halos) {
      for (const TileCost::Halo& halo : phase->of_tile(tile).halos) {
        if (halo.buffer == position) own.push_back(&halo);
      }
    }
    of_class.push_back(bytes_held({owners, tile}, own, dtype, hardware_.core));
  }
  auto bytes = std::make_shared<std::vector<Index>>(tiles);
  for (Index tile = 0; tile < tiles; ++tile) (*bytes)[tile] = of_class[classes.of_tile[tile]];
  return known = std::move(bytes);
}

Index CostModel::identify(const Distribution& distribution) {
  return distributions_.try_emplace(distribution, std::ssize(distributions_)).first->second;
}

}  // namespace tilewright::detail
