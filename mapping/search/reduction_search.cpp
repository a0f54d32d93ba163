#include "mapping/search/reduction_search.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "mapping/partition/alignment.hpp"
#include "mapping/partition/phases.hpp"
#include "mapping/partition/split_reduction.hpp"
#include "mapping/partition/streams.hpp"
#include "mapping/search/group_layouts.hpp"
#include "mapping/search/strip_mining.hpp"
#include "mapping/search/sub_plan.hpp"
#include "mapping/search/tilings.hpp"

namespace tilewright::detail {
namespace {

// Spreads a buffer that has no layout yet over the tiles that touch it, unless that would crowd
// them.
void place_among(const Distribution& loops, const Access& access, Plan& plan,
                 const Hardware& hardware) {
  Distribution& owners = plan.distributions[access.buffer];
  if (owners) return;
  const Buffer& array = plan.buffers[access.buffer];
  owners = compact_blocks(array.shape, array.dtype, hardware);
  const auto projection = as_projection(access.index);
  const auto shared =
      loops && projection ? shared_among(loops, array.shape, *projection) : std::nullopt;
  if (!shared) return;
  const Index fair =
      std::max(owners.spread().peak, ceil_div(product(array.shape), loops.spread().places));
  if (shared->spread().peak <= 3 * fair) owners = *shared;
}

// Places what an epilogue touches as the partitioner will, if it has no layout yet.
void place_beside_results(const Access& access, const Stage& epilogue, int results, Plan& plan,
                          const Hardware& hardware) {
  const auto load = std::ranges::find_if(epilogue.body, [&](const Value& value) {
    return value.op == Op::load && value.access.buffer == results;
  });
  const Projection order = as_projection(load->access.index).value();
  place_among(plan.distributions[results].pull_back(epilogue.extents, order), access, plan,
              hardware);
}

// A tile that owns many results may have no room for all their partial results at once.
Index slices_to_combine(const Stage& stage, const Plan& plan, Index room, const Core& core) {
  const Distribution& owners = plan.distributions[stage.store.buffer];
  const Index results = product({stage.extents.begin(), stage.extents.begin() + stage.parallel});
  if (!stage.combiner || results == 0 || plan.buffers[stage.store.buffer].is_off_chip()) return 1;
  const Index bytes = std::min(owners.spread().peak, results) * (product(stage.extents) / results) *
                      size_of(stage.body[stage.results.front()].type);
  constexpr Index most_slices = 16;
  return bytes > core.bytes ? std::min(ceil_div(bytes, room), most_slices) : 1;
}

}  // namespace

ReductionSearch::ReductionSearch(const Lowered& lowered, SearchBudget& budget) : budget_(budget) {
  std::set<Shape> extents;
  for (const std::vector<Stage>& block : lowered.blocks) {
    for (const Stage& stage : block) {
      if (can_split(stage)) extents.insert(stage.extents);
    }
  }
  distinct_ = std::ssize(extents);
}

void ReductionSearch::start(Index taken) {
  taken_ = taken;
  reasons.clear();
}

void ReductionSearch::start_block(const std::vector<Stage>& block, const Plan& plan) {
  companions_.clear();
  epilogues_.clear();
  if (std::ranges::none_of(block, can_split)) return;
  std::map<int, std::pair<std::size_t, std::size_t>> lives;
  for (std::size_t at = 0; at < block.size(); ++at) {
    const int result = block[at].store.buffer;
    if (plan.buffers[result].memory == Residence::stream && at + 1 < block.size() &&
        can_be_epilogue(block[at], block[at + 1], plan.buffers)) {
      epilogues_.emplace(result, block[at + 1]);
    }
    std::vector<std::pair<int, Projection>> walks;
    for_each_access(block[at], [&](const Access& access) {
      const Buffer& array = plan.buffers[access.buffer];
      if (!array.storage && !array.is_off_chip())
        lives.try_emplace(access.buffer, at, at).first->second.second = at;
      auto walk = block[at].combiner ? std::nullopt : walk_of(access, block[at], array.shape);
      if (walk)
        walks.emplace(&access == &block[at].store ? walks.begin() : walks.end(), access.buffer,
                      std::move(*walk));
    });
    for (const auto& [temporary, own] : walks) {
      if (plan.buffers[temporary].storage || companions_.contains(temporary)) continue;
      if (product(plan.buffers[temporary].shape) != product(block[at].extents)) continue;
      for (const auto& [buffer, projection] : walks)
        companions_[temporary].push_back({buffer, projection, own});
    }
  }
  live_bytes_.assign(block.size() + 1, 0);
  for (const auto& [buffer, life] : lives) {
    const auto bytes = static_cast<double>(product(plan.buffers[buffer].shape) *
                                           size_of(plan.buffers[buffer].dtype));
    live_bytes_[life.first] += bytes;
    live_bytes_[life.second + 1] -= bytes;
  }
  std::partial_sum(live_bytes_.begin(), live_bytes_.end(), live_bytes_.begin());
  most_live_bytes_ = std::ranges::max(live_bytes_);
}

// The free bytes of a tile at a stage. They are rounded coarsely, so that a small change elsewhere
// still hits the cache of choices.
Index ReductionSearch::room_at(std::size_t position) const {
  const Hardware& hardware = budget_.hardware();
  if (hardware.core.bytes == Core::unlimited) return Core::unlimited;
  // Thin slices are slow to cost, and cannot save a block whose temporaries alone are too large.
  if (most_live_bytes_ / static_cast<double>(hardware.tiles()) >
      static_cast<double>(hardware.core.bytes))
    return hardware.core.bytes / 4;
  constexpr double unevenness = 1.2;
  const Index step = std::max<Index>(hardware.core.bytes / 32, 1);
  const auto live = static_cast<Index>(unevenness * live_bytes_[position] /
                                       static_cast<double>(hardware.tiles()));
  return std::max<Index>((hardware.core.bytes - taken_ - live) / step, 1) * step;
}

void ReductionSearch::place_result_by_its_use(const Stage& stage, Plan& plan) {
  const int result = stage.store.buffer;
  const Buffer& array = plan.buffers[result];
  for (const auto& [buffer, projection, own] : companions_[result]) {
    if (plan.distributions[result] || !plan.distributions[buffer] ||
        plan.buffers[buffer].is_off_chip())
      continue;
    plan.distributions[result] =
        aligned(plan.distributions[buffer], projection, array.shape, own).value_or(Distribution());
    reasons[result] = {"beside '" + plan.buffers[buffer].name + "', with which it is used next"};
  }
  const Shape results(stage.extents.begin(), stage.extents.begin() + stage.parallel);
  if (product(results) != product(array.shape))
    place_among({}, stage.store, plan, budget_.hardware());
}

void ReductionSearch::place(std::size_t position, Stage stage, Plan& plan,
                            std::vector<PlacedStage>& stages) {
  if (plan.buffers[stage.store.buffer].memory != Residence::dram)
    place_result_by_its_use(stage, plan);
  const Index room = room_at(position);
  const Choice& choice = choose(stage, plan, room);
  for_each_access(stage, [&](const Access& access) {
    if (!plan.distributions[access.buffer]) reasons[access.buffer] = choice.reason;
  });
  if (const auto placed = reasons.find(stage.store.buffer); placed != reasons.end())
    placed->second.runner_up = choice.reason.runner_up;
  const int first_new = static_cast<int>(plan.buffers.size());
  emit(std::move(stage), choice.split, room, plan, stages);
  for (int partial = first_new; partial < std::ssize(plan.buffers); ++partial) {
    reasons[partial] = {"partial results of a reduction, " + choice.split.text(),
                        choice.reason.runner_up};
  }
}

void ReductionSearch::emit(Stage stage, const ReductionSplit& split, Index room, Plan& plan,
                           std::vector<PlacedStage>& stages) const {
  const int result = stage.store.buffer;
  const bool is_free = plan.buffers[result].is_off_chip();  // any tile can write it
  for_each_access(stage, [&](const Access& access) {
    place_among(split.loops, access, plan, budget_.hardware());
  });
  const std::optional<Projection> store = as_projection(stage.store.index);
  const std::optional<Distribution> writers =
      is_free && split.loops && store
          ? aligned(split.loops, identity_projection(stage.extents.size()),
                    plan.buffers[result].shape, *store)
          : std::nullopt;
  const bool runs_on_writers = writers && owners_run(stage, *writers, split.loops);
  std::vector<PlacedStage> steps;
  if (split.loops && !runs_on_writers &&
      !owners_run(stage, plan.distributions[result], split.loops)) {
    stage = split_reduction(std::move(stage), split.loops, {.count = plan.places}, plan, steps);
  }
  steps.push_back(on_owners(std::move(stage), plan));
  if (runs_on_writers) steps.back().compute_owners = *writers;
  const auto reduces = std::ranges::find_if(
      steps, [](const PlacedStage& step) { return step.stage.combiner.has_value(); });
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    // Copies last for a whole phase, so large ones must not share it with others.
    step->starts_phase = step >= reduces && split.bytes > room / 4;
    if (step == reduces) step->stream_bytes = split.stream_bytes;
    const bool combines = step != reduces && step + 1 == steps.end();
    const Index slices = step == reduces ? split.slices
                         : combines
                             ? slices_to_combine(step->stage, plan, room, budget_.hardware().core)
                             : 1;
    if (slices > 1) {
      std::ranges::move(sliced_reduction(*step, slices), std::back_inserter(stages));
    } else {
      stages.push_back(std::move(*step));
    }
  }
}

const ReductionSearch::Choice& ReductionSearch::choose(const Stage& original, const Plan& whole,
                                                       Index room) {
  std::vector<Stage> together = {original};
  if (const auto next = epilogues_.find(original.store.buffer); next != epilogues_.end())
    together.push_back(next->second);
  SubPlan sub_plan(std::move(together), whole.buffers, whole.places);
  Plan& plan = sub_plan.plan;
  const Stage& stage = sub_plan.stages.front();
  // Where DRAM's elements are computed makes no difference to a reduction on the same chip.
  for (std::size_t buffer = 0; buffer < plan.buffers.size(); ++buffer) {
    if (plan.buffers[buffer].memory != Residence::dram || budget_.hardware().devices > 1)
      plan.distributions[buffer] = whole.distributions[sub_plan.originals[buffer]];
  }
  Phase asked;
  for (const Stage& one : sub_plan.stages) asked.push_back({one});
  PhaseKey key = key_of({plan, asked}, [](const Distribution& one) {
    return one ? static_cast<Index>(one.hash()) : 0;
  });
  for (const Buffer& buffer : plan.buffers)
    key.insert(key.end(), buffer.shape.begin(), buffer.shape.end());
  key.push_back(room);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;

  std::vector<ReductionSplit> splits =
      estimate_splits(sub_plan.stages, plan, budget_.hardware(), room);
  budget_.charge(100 + 30 * static_cast<double>(splits.size()));
  // The cost model's time grows with the tiles and the slices, and all reductions share it.
  constexpr Index tile_phases = 60000, most_finalists = 6;
  constexpr double close = 1.25;
  const Index affordable = tile_phases / (whole.places * distinct_ * (splits.front().slices + 1));
  Index finalists = 1;
  while (finalists < std::min({affordable, most_finalists, std::ssize(splits)}) &&
         splits[finalists].bytes <= room &&
         splits[finalists].cycles <= close * splits.front().cycles) {
    ++finalists;
  }
  // Closed forms flatter the streams that move every operand, so one on the results' owners gets
  // more grace.
  const auto in_place =
      std::find_if(splits.begin() + finalists, splits.end(), [&](const ReductionSplit& split) {
        return !split.loops && split.stream_bytes > 0 && split.bytes <= room &&
               split.cycles <= close * close * splits.front().cycles;
      });
  if (in_place != splits.end() && finalists < affordable)
    std::rotate(splits.begin() + finalists++, in_place, in_place + 1);
  for (ReductionSplit& split : std::span(splits).first(finalists > 1 ? finalists : 0)) {
    Plan trial = plan;
    std::vector<PlacedStage> stages;
    emit(stage, split, room, trial, stages);
    for (const Stage& epilogue : std::span(sub_plan.stages).subspan(1)) {
      for_each_access(epilogue, [&](const Access& access) {
        place_beside_results(access, epilogue, stage.store.buffer, trial, budget_.hardware());
      });
      stages.push_back(on_owners(epilogue, trial));
    }
    trial.blocks = {into_phases(std::move(stages), trial)};
    split.cycles = budget_.cost(trial).of_block(0).total();
  }
  std::ranges::stable_sort(std::span(splits).first(finalists), {}, &ReductionSplit::cycles);

  Choice choice{splits.front(),
                {"among the tiles that use it in a reduction, " + splits.front().text()}};
  const auto other = std::ranges::find_if(
      splits, [&](const ReductionSplit& split) { return split.text() != choice.split.text(); });
  if (other != splits.end()) {
    const bool is_exact = other - splits.begin() < finalists;
    choice.reason.runner_up = {other->text(), other->cycles, choice.split.cycles,
                               is_exact ? "the reduction" : "the reduction, roughly"};
  }
  return known_[std::move(key)] = std::move(choice);
}

}  // namespace tilewright::detail
