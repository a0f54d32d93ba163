#include "mapping/devices/rank_program.hpp"

#include <algorithm>
#include <utility>

#include "graph/base/dtype.hpp"

namespace tilewright::detail {
namespace {

// A device that keeps a loop inside one kernel may round otherwise than one that launches each
// step. Copies of a value must stay equal, so they are integers, or every device has the same work.
bool keeps_replicas_equal(const Phase& phase) {
  const auto is_replicated = [](const PlacedStage& placed) {
    return placed.compute_owners.is_replicated();
  };
  const auto is_real = [](const Value& value) { return kind_of(value.type) > Kind::integer; };
  return std::ranges::all_of(phase, is_replicated) ||
         std::ranges::none_of(phase, [&](const PlacedStage& placed) {
           return is_replicated(placed) && std::ranges::any_of(placed.stage.body, is_real);
         });
}

class RankProgramBuilder {
 public:
  RankProgramBuilder(const Plan& plan, const RankOptions& options)
      : plan_(plan), options_(options), first_place_(options.places.firsts[options.rank]) {}

  RankProgram build() && {
    program_.overlaps = options_.overlaps;
    program_.first_phases = first_phases(plan_);
    std::vector<std::map<int, DeepLoop>> deep_loops;  // [shard]
    for (Index place = first_place_; place < options_.places.firsts[options_.rank + 1]; ++place) {
      DeepShard deep = make_shard(place);
      shards_.push_back(std::move(deep.shard));
      deep_loops.push_back(std::move(deep.loops));
    }
    phases_ = take_phases(plan_, shards_);
    program_.fixed_phases = hoist_fixed_transfers(plan_, options_.repeated, shards_, phases_);
    for (const auto& [block, steps] : options_.depths) add_deep_loop(block, steps, deep_loops);
    program_.communication = communication_plans(plan_, options_.places, options_.rank, shards_,
                                                 phases_, options_.all_to_all);
    for (int block = 0; block < std::ssize(plan_.blocks); ++block) {
      if (is_local(block)) program_.local_blocks.insert(block);
    }
    for (int at = 0; at < std::ssize(shards_); ++at) program_.shards.push_back(program_of(at));
    return std::move(program_);
  }

 private:
  [[nodiscard]] DeepShard make_shard(Index place) const {
    if (options_.resident == nullptr) return deep_shard_of(plan_, place, options_.depths);
    return {shard_of(plan_, place, &options_.resident->shards[place - first_place_].shard)};
  }

  void add_deep_loop(int block, Index steps, std::vector<std::map<int, DeepLoop>>& loops) {
    const auto add = [&](LocalPhase DeepLoop::* part) {
      RankPhase& phase = phases_.emplace_back();
      for (auto& of_shard : loops) phase.local.push_back(std::move(of_shard.at(block).*part));
      return phases_.size() - 1;
    };
    program_.deep_loops[block] = {steps, add(&DeepLoop::first_exchange),
                                  add(&DeepLoop::later_exchange), add(&DeepLoop::step)};
  }

  [[nodiscard]] bool is_local(int block) const {
    return plan_.blocks[block].size() == 1 && !program_.deep_loops.contains(block) &&
           program_.communication[program_.first_phases[block]].empty() &&
           keeps_replicas_equal(plan_.blocks[block].front());
  }

  ShardProgram program_of(int at) {
    ShardProgram program{std::move(shards_[at])};
    const auto add = [&](std::size_t phase, bool overlaps) -> const PhaseProgram& {
      return add_phase(program, plan_, {options_.rank, at, first_place_ + at},
                       std::move(phases_[phase].local[at]), program_.communication[phase],
                       overlaps);
    };
    const std::vector<std::size_t>& firsts = program_.first_phases;
    for (int block = 0; block < std::ssize(plan_.blocks); ++block) {
      if (program_.local_blocks.contains(block)) {
        const int routine = add(firsts[block], true).interior;  // no stage waits for a message
        if (routine >= 0) program.local_routines[block] = routine;
        continue;
      }
      for (auto phase = firsts[block]; phase < firsts[block + 1]; ++phase) {
        add(phase, options_.overlaps);
      }
    }
    for (const auto& [block, phase] : program_.fixed_phases) add(phase, false);
    for (const auto& [block, loop] : program_.deep_loops) {
      DeepStep step{loop.steps, {}};
      if (options_.overlaps && !program_.communication[loop.later_exchange].empty())
        step.in_flight = phases_[loop.later_exchange].local[at].incoming;
      add(loop.first_exchange, options_.overlaps);
      add(loop.later_exchange, options_.overlaps);
      const int routine = add(loop.step, false).rest;
      if (routine >= 0) program.deep_steps[routine] = std::move(step);
    }
    return program;
  }

  const Plan& plan_;
  const RankOptions& options_;
  Index first_place_;
  std::vector<Shard> shards_;
  std::vector<RankPhase> phases_;
  RankProgram program_;
};

}  // namespace

RankProgram rank_program_of(const Plan& plan, const RankOptions& options) {
  return RankProgramBuilder(plan, options).build();
}

}  // namespace tilewright::detail
