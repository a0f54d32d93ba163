#include "mapping/partition/phases.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/stage/dependence.hpp"
#include "mapping/partition/alignment.hpp"
#include "mapping/partition/required_regions.hpp"
#include "mapping/partition/streams.hpp"

namespace tilewright::detail {
namespace {

// Whether every point's place owns the element that it loads, in one box for each box of points.
bool is_local(const Access& load, const PlacedStage& placed, const Plan& plan) {
  const Distribution& owners = plan.distributions[load.buffer];
  if (owners.is_replicated() || same_element(load, placed.stage.store)) return true;
  const std::optional<Projection> projection = as_projection(load.index);
  if (!projection || !placed.projection) return false;
  if (*projection == *placed.projection && owners == placed.compute_owners) return true;
  if (!is_blocked(owners) || !is_blocked(placed.compute_owners)) return false;
  if (!has_distinct_sources(*projection) || !has_distinct_sources(*placed.projection)) return false;
  const Shape& loops = placed.stage.extents;
  return are_same(owners.pull_back(loops, *projection),
                  placed.compute_owners.pull_back(loops, *placed.projection));
}

class PhaseAssigner {
 public:
  explicit PhaseAssigner(const Plan& plan) : plan_(plan) {}

  // A stream has a phase to itself, but for its epilogue.
  int phase_for_stream(const PlacedStage& placed, bool is_epilogue) {
    if (!is_epilogue) ++last_;
    floor_ = last_ + 1;
    note_store(placed, last_, history_[placed.stage.store.buffer]);
    return last_;
  }

  int phase_for(const PlacedStage& placed) {
    const Stage& stage = placed.stage;
    History& stored = history_[stage.store.buffer];
    int phase = std::max({floor_, stored.written_in, stored.read_in});
    if (placed.starts_phase) phase = floor_ = last_ + 1;
    bool combines = false;
    for (const Value& value : stage.body) {
      if (value.op != Op::load) continue;
      const History& loaded = history_[value.access.buffer];
      combines = combines || plan_.is_partial(value.access.buffer);
      if (loaded.written_in < phase) continue;
      phase = loaded.written_in + (must_wait(value.access, loaded, placed) ? 1 : 0);
    }
    for (const Value& value : stage.body) {
      if (value.op != Op::load) continue;
      int& read_in = history_[value.access.buffer].read_in;
      read_in = std::max(read_in, phase);
    }
    note_store(placed, phase, stored);
    if (!combines && product(stage.extents) > small_value) floor_ = phase;
    last_ = std::max(last_, phase);
    return phase;
  }

 private:
  struct History {
    int written_in = -1, read_in = -1;  // the last phases
    std::optional<Box> written;         // in that last phase
  };

  [[nodiscard]] bool must_wait(const Access& load, const History& loaded,
                               const PlacedStage& placed) const {
    if (!loaded.written || is_local(load, placed, plan_)) return false;
    return may_touch(load, plan_.buffers[load.buffer].shape, Box::whole(placed.stage.extents),
                     *loaded.written);
  }

  void note_store(const PlacedStage& placed, int phase, History& stored) const {
    const std::optional<Box> box = overwritten_by(placed, plan_);
    if (phase > stored.written_in) stored.written.reset();
    stored.written_in = phase;
    if (box) stored.written = stored.written ? hull(*stored.written, *box) : *box;
  }

  const Plan& plan_;
  std::unordered_map<int, History> history_;  // [buffer]
  int floor_ = 0, last_ = -1;
};

bool finishes(const PlacedStage& next, const Phase& phase, const Plan& plan) {
  if (phase.size() != 1) return false;
  const Stage& head = phase.front().stage;
  return plan.buffers[head.store.buffer].memory == Residence::stream && !next.is_split &&
         can_be_epilogue(head, next.stage, plan.buffers);
}

// Any tile can write DRAM, so a copy to it is made by the tiles that hold the elements.
void copy_from_owners(PlacedStage& placed, const Plan& plan) {
  const Stage& stage = placed.stage;
  const Buffer& stored = plan.buffers[stage.store.buffer];
  if (!stored.is_off_chip() || !placed.projection || !is_plain_copy(stage, plan.buffers)) return;
  const Access* source = copied_whole(stage, plan);
  if (source == nullptr || plan.buffers[source->buffer].is_off_chip()) return;
  const std::optional<Projection> from = as_projection(source->index);
  if (!from) return;
  placed.compute_owners =
      aligned(plan.distributions[source->buffer], *from, stored.shape, *placed.projection)
          .value_or(placed.compute_owners);
}

}  // namespace

std::vector<Phase> into_phases(std::vector<PlacedStage> stages, const Plan& plan) {
  PhaseAssigner assigner(plan);
  std::vector<Phase> phases(1);
  for (PlacedStage& placed : stages) {
    copy_from_owners(placed, plan);
    const std::size_t phase =
        is_streamed(placed, plan)
            ? assigner.phase_for_stream(placed, finishes(placed, phases.back(), plan))
            : assigner.phase_for(placed);
    phases.resize(std::max(phases.size(), phase + 1));
    phases[phase].push_back(std::move(placed));
  }
  return phases;
}

}  // namespace tilewright::detail
