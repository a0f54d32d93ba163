#include <algorithm>

#include "graph/stage/carried.hpp"
#include "graph/stage/unflatten.hpp"
#include "mapping/partition/alignment.hpp"
#include "mapping/partition/index_slices.hpp"
#include "mapping/partition/lines.hpp"
#include "mapping/partition/lookups.hpp"
#include "mapping/partition/owner_lookups.hpp"
#include "mapping/partition/phases.hpp"
#include "mapping/partition/plan.hpp"
#include "mapping/partition/split_reduction.hpp"

namespace tilewright::detail {
namespace {

void place_all_on_one(std::vector<std::vector<Stage>> blocks, Plan& plan) {
  plan.distributions.reserve(plan.buffers.size());
  for (const Buffer& buffer : plan.buffers) {
    plan.distributions.push_back(Distribution::on_one_place(buffer.shape, 0));
  }
  for (std::vector<Stage>& block : blocks) {
    Phase& phase = plan.blocks.emplace_back(1).front();
    phase.reserve(block.size());
    for (Stage& stage : block) phase.push_back(on_owners(std::move(stage), plan));
  }
}

bool uses_every_parallel_loop(const Projection& projection, const Stage& stage) {
  for (int loop = 0; loop < stage.parallel; ++loop) {
    if (stage.extents[loop] > 1 && std::ranges::count(projection, loop, &AxisMap::source) == 0) {
      return false;
    }
  }
  return true;
}

class Partitioner {
 public:
  Partitioner(Plan& plan, const Places& places) : plan_(plan), places_(places) {
    plan.distributions = places.given;
    plan.distributions.resize(plan.buffers.size());
    for (int buffer = 0; buffer < plan.first_partial; ++buffer) {
      const NodePtr& storage = plan.buffers[buffer].storage;
      if (storage && places.of_storage) place(buffer, places.of_storage(storage));
    }
  }

  void add_block(std::vector<Stage> block) {
    if (places_.are_devices) std::ranges::for_each(block, unflatten_loops);
    // Backwards, so that a chain of copies follows its last destination.
    for (auto stage = block.rbegin(); stage != block.rend(); ++stage) follow_copy(*stage);
    std::vector<PlacedStage> stages;
    ReductionPlacer* const reductions = places_.reductions;
    if (reductions != nullptr) reductions->start_block(block, plan_);
    for (std::size_t at = 0; at < block.size(); ++at) {
      const std::size_t first = stages.size();
      const std::vector<std::string> names = block[at].names;
      if (reductions != nullptr && can_split(block[at])) {
        reductions->place(at, std::move(block[at]), plan_, stages);
      } else {
        add_stage(std::move(block[at]), stages);
      }
      for (PlacedStage& part : std::span(stages).subspan(first)) part.stage.names = names;
    }
    plan_.blocks.push_back(into_phases(std::move(stages), plan_));
  }

  void place_the_rest() {
    for (int buffer = 0; buffer < plan_.first_partial; ++buffer) place_by_default(buffer);
  }

 private:
  void place(int buffer, Distribution distribution) {
    plan_.distributions[buffer] = std::move(distribution);
  }

  [[nodiscard]] bool is_placed(int buffer) const {
    return static_cast<bool>(plan_.distributions[buffer]);
  }

  [[nodiscard]] Distribution by_default(int buffer) const {
    const Buffer& array = plan_.buffers[buffer];
    if (places_.are_devices && product(array.shape) == 1) return replicas(buffer);
    return places_.by_default(array.shape, array.dtype);
  }

  [[nodiscard]] Distribution replicas(int buffer) const {
    return Distribution::replicated(plan_.buffers[buffer].shape, places_.count);
  }

  void place_by_default(int buffer) {
    if (!is_placed(buffer)) place(buffer, by_default(buffer));
  }

  // A temporary that will be copied is made where it is going.
  void follow_copy(const Stage& stage) {
    const Access* source = copied_whole(stage, plan_);
    if (source == nullptr || is_placed(source->buffer) || !is_placed(stage.store.buffer)) return;
    const auto from = as_projection(source->index), to = as_projection(stage.store.index);
    if (!from || !to) return;
    const Shape& shape = plan_.buffers[source->buffer].shape;
    if (places_.are_devices && product(shape) == 1) return;
    if (auto beside = aligned(plan_.distributions[stage.store.buffer], *to, shape, *from)) {
      place(source->buffer, std::move(*beside));
    }
  }

  void add_stage(Stage stage, std::vector<PlacedStage>& stages) {
    if (std::vector<Stage> slices = scatter_in_slices(stage, plan_.buffers, places_);
        !slices.empty()) {
      for (Stage& slice : slices) {
        const std::size_t first = stages.size();
        add_stage(std::move(slice), stages);
        stages[first].starts_phase = true;
      }
      return;
    }
    const Access* table = places_.are_devices ? nullptr : looked_up_table(stage, plan_.buffers);
    for (const Value& value : stage.body) {
      if (value.op == Op::load && &value.access != table) place_by_default(value.access.buffer);
    }
    if (table != nullptr) stage = beside_table(std::move(stage), plan_, stages);
    if (std::ranges::any_of(stage.body,
                            [](const Value& value) { return value.op == Op::checked; })) {
      if (!stage.has_serial_loops() && !is_placed(stage.store.buffer))
        place(stage.store.buffer, for_results_of(stage));
      look_up_at_owners(stage, places_, plan_, stages, [&](Stage sum) {
        if (places_.are_devices) return stages.push_back(on_owners(std::move(sum), plan_));
        add_stage(std::move(sum), stages);
      });
    }
    if (line_op_of(stage.body) >= 0) {
      if (!is_placed(stage.store.buffer)) place(stage.store.buffer, for_lines_of(stage));
      return place_line_stage(std::move(stage), plan_, stages);
    }
    if (can_split(stage)) {
      const std::optional<Distribution> loops = choose_split(stage, plan_, places_);
      if (loops && !place_results_with_loops(stage, *loops)) {
        stage = split_reduction(std::move(stage), *loops, places_, plan_, stages);
      }
    }
    if (!is_placed(stage.store.buffer)) place(stage.store.buffer, for_results_of(stage));
    stages.push_back(on_owners(std::move(stage), plan_));
  }

  // Places the results so that their owners run just these loops, and no split is needed, if it
  // can.
  bool place_results_with_loops(const Stage& stage, const Distribution& loops) {
    const int buffer = stage.store.buffer;
    const std::optional<Projection> store = as_projection(stage.store.index);
    if (!store || loops.grid() == nullptr) return false;
    const Shape& shape = plan_.buffers[buffer].shape;
    if (!is_placed(buffer) && places_.are_devices && product(shape) == 1) return false;
    const std::optional<Distribution> owners =
        is_placed(buffer)
            ? plan_.distributions[buffer]
            : aligned(loops, identity_projection(stage.extents.size()), shape, *store);
    if (!owners || owners->grid() == nullptr || !owners_run(stage, *owners, loops)) return false;
    place(buffer, *owners);
    return true;
  }

  [[nodiscard]] bool is_worth_replicating(const Stage& stage) const {
    const Index elements = product(plan_.buffers[stage.store.buffer].shape);
    if (!places_.are_devices || elements > small_value) return false;
    // Positions are mostly wanted everywhere, and their inputs can travel with an earlier exchange.
    const bool are_positions = plan_.buffers[stage.store.buffer].dtype == i64 && !stage.combiner;
    const auto is_everywhere = [&](const Value& value) {
      if (value.op != Op::load) return true;
      const int buffer = value.access.buffer;
      return plan_.distributions[buffer].is_replicated() ||
             (plan_.is_partial(buffer) && stage.combiner) ||
             (are_positions && product(plan_.buffers[buffer].shape) <= small_value);
    };
    return elements == 1 || std::ranges::all_of(stage.body, is_everywhere);
  }

  // The choice that elementwise_output makes: beside the most evenly spread operand.
  [[nodiscard]] Distribution for_results_of(const Stage& stage) const {
    const int buffer = stage.store.buffer;
    if (is_worth_replicating(stage)) return replicas(buffer);
    const std::vector<Distribution> candidates = beside_operands(stage);
    if (candidates.empty()) return by_default(buffer);
    const Distribution* best = &candidates.front();
    for (const Distribution& other : candidates) {
      if (&other != best && other.spread().better_than(best->spread())) best = &other;
    }
    // A stage that writes part of an array, or reduces, may take a lopsided layout from its
    // operand.
    if (product(stage.extents) == product(plan_.buffers[buffer].shape)) return *best;
    const Distribution even = by_default(buffer);
    return even.spread().peak * 2 <= best->spread().peak ? even : *best;
  }

  [[nodiscard]] Distribution for_lines_of(Stage stage) const {
    const int along = stage.parallel++;
    Distribution beside = for_results_of(stage);
    const auto axis = std::ranges::find_if(
        stage.store.index, [&](const IndexExpr& index) { return index.uses_loop(along); });
    const bool has_few_lines = product(stage.extents) / stage.extents.back() * 2 <= places_.count;
    if (suits_lines(stage, beside) || has_few_lines || axis == stage.store.index.end())
      return beside;
    return whole_lines(beside.shape(), static_cast<int>(axis - stage.store.index.begin()),
                       places_.count);
  }

  [[nodiscard]] std::vector<Distribution> beside_operands(const Stage& stage) const {
    std::vector<Distribution> candidates;
    const std::optional<Projection> store = as_projection(stage.store.index);
    if (!store) return candidates;
    const auto bytes_read = [&](const Value& value) {
      if (value.op != Op::load || places_.are_devices) return Index{0};
      const Buffer& array = plan_.buffers[value.access.buffer];
      return product(array.shape) == product(stage.extents) ? size_of(array.dtype) : Index{0};
    };
    Index widest = 0;  // of the operands that a tile would read in full: narrower ones travel
    for (const Value& value : stage.body) widest = std::max(widest, bytes_read(value));
    // Unguarded loads come first, so that ties go to the middle of a stencil.
    for (const bool is_guarded : {false, true}) {
      for (const Value& value : stage.body) {
        if (value.op != Op::load || value.access.guard.always() == is_guarded) continue;
        if (bytes_read(value) > 0 && bytes_read(value) < widest) continue;
        const Distribution& owners = plan_.distributions[value.access.buffer];
        // Aligning with a shifted cyclic layout would list all its boxes, and spread no better.
        if (is_guarded && is_cyclic(owners) && !candidates.empty()) continue;
        const auto load = parallel_projection(value.access.index, stage);
        if (!load || owners.is_replicated() || !uses_every_parallel_loop(*load, stage)) continue;
        auto beside = aligned(owners, *load, plan_.buffers[stage.store.buffer].shape, *store);
        if (beside && std::ranges::find(candidates, *beside) == candidates.end()) {
          candidates.push_back(std::move(*beside));
        }
      }
    }
    return candidates;
  }

  Plan& plan_;
  const Places& places_;
};

}  // namespace

Plan partition(Lowered lowered, const Places& places) {
  Plan plan{.places = places.count,
            .buffers = std::move(lowered.buffers),
            .programs = std::move(lowered.programs),
            .subprograms = std::move(lowered.subprograms),
            .on_devices = places.are_devices};
  plan.first_partial = static_cast<int>(plan.buffers.size());
  if (places.count == 1 && std::ranges::none_of(plan.buffers, &Buffer::is_off_chip)) {
    place_all_on_one(std::move(lowered.blocks), plan);
    return plan;
  }
  Partitioner partitioner(plan, places);
  for (std::vector<Stage>& block : lowered.blocks) partitioner.add_block(std::move(block));
  partitioner.place_the_rest();
  return plan;
}

}  // namespace tilewright::detail
