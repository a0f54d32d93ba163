#include "mapping/partition/split_reduction.hpp"

#include <algorithm>
#include <numeric>

#include "mapping/layout/block_shapes.hpp"
#include "mapping/partition/alignment.hpp"

namespace tilewright::detail {
namespace {

constexpr Index least_points = 256;     // that are worth a place of their own
constexpr Index results_per_place = 4;  // that keep all places evenly busy without a split

Shape parallel_extents(const Stage& stage) {
  return {stage.extents.begin(), stage.extents.begin() + stage.parallel};
}

GridAxis whole_axis(Index extent) { return {.cuts = {0, extent}}; }

GridAxis slot_axis(Index slots, Index place_stride) {
  return one_for_each_part({.parts = slots, .place_stride = place_stride});
}

// The load that touches the most elements, of those that are spread over places.
struct LargestLoad {
  Distribution loops;
  Index elements = 0;
};

LargestLoad largest_load(const Stage& stage, const Plan& plan) {
  LargestLoad best;
  for (const Value& value : stage.body) {
    if (value.op != Op::load) continue;
    const Distribution& owners = plan.distributions[value.access.buffer];
    const std::optional<Projection> projection = as_projection(value.access.index);
    if (!projection || !has_distinct_sources(*projection) || owners.is_replicated()) continue;
    Index elements = product(owners.shape()) > 0 ? 1 : 0;
    bool is_reduced = false;
    for (const AxisMap& axis : *projection) {
      if (axis.source >= 0) elements *= stage.extents[axis.source];
      is_reduced = is_reduced || axis.source >= stage.parallel;
    }
    if (is_reduced && elements > best.elements) {
      best = {owners.pull_back(stage.extents, *projection), elements};
    }
  }
  return best;
}

// Where partial results lie: a grid over [slots..., parallel loops...].
struct Partials {
  Shape shape;
  Grid grid;
  bool is_stored_once = true;  // by exactly one box of the loops each

  void add_axis(Index extent, GridAxis axis) {
    shape.push_back(extent);
    grid.axes.push_back(std::move(axis));
  }
};

Partials partials_of(const Stage& stage, const Distribution& loops) {
  Partials partials;
  const std::optional<Grid> grid = trimmed_grid(loops);
  if (grid) {
    partials.grid.first_place = grid->first_place;
    std::vector<GridAxis> slots;
    for (std::size_t loop = stage.parallel; loop < stage.extents.size(); ++loop) {
      const GridAxis& axis = grid->axes[loop];
      if (axis.block > 0 || std::ranges::adjacent_find(axis.cuts) != axis.cuts.end()) {
        partials.is_stored_once = false;
      }
      const Index inner = axis.group > 0 ? axis.group : axis.parts;
      if (inner > 1) slots.push_back(slot_axis(inner, axis.place_stride));
      if (inner < axis.parts) slots.push_back(slot_axis(axis.parts / inner, axis.group_stride));
    }
    // The tree starts at the last axis, and so with the nearest places.
    std::ranges::sort(slots, std::greater(),
                      [](const GridAxis& axis) { return std::abs(axis.place_stride); });
    for (const GridAxis& axis : slots) partials.add_axis(axis.parts, axis);
  } else {
    const std::vector<Index> places = loops.places();
    const Index slots = places.back() - places.front() + 1;
    partials.grid.first_place = places.front();
    partials.add_axis(slots, slot_axis(slots, 1));
    partials.is_stored_once = false;
  }
  for (int loop = 0; loop < stage.parallel; ++loop) {
    const Index extent = stage.extents[loop];
    partials.add_axis(extent, grid ? grid->axes[loop] : whole_axis(extent));
  }
  return partials;
}

int add_buffer(const Partials& partials, DType type, Plan& plan) {
  return add_partial(type, Distribution::of_grid(partials.shape, partials.grid), plan);
}

Stage filling(int buffer, const Shape& shape, const Value& literal) {
  return {.extents = shape,
          .parallel = static_cast<int>(shape.size()),
          .body = {literal},
          .store = {buffer, loop_indices(shape)},
          .results = {0}};
}

// One level of the tree: the first place of each group of slots combines the group. `partials`
// becomes the level's own.
Stage combining_groups(int buffer, Partials& partials, std::size_t slot_axes, Op combiner,
                       const Value& identity) {
  const Shape before = partials.shape;
  Shape groups(slot_axes);
  Index budget = tile_fan_in;
  for (std::size_t axis = slot_axes; axis-- > 0;) {
    const Index slots = ceil_div(before[axis], budget);
    groups[axis] = ceil_div(before[axis], slots);
    budget /= groups[axis];
    partials.shape[axis] = slots;
    partials.grid.axes[axis] =
        slot_axis(slots, partials.grid.axes[axis].place_stride * groups[axis]);
  }
  Stage stage{.extents = partials.shape,
              .parallel = static_cast<int>(before.size()),
              .store = {.index = loop_indices(partials.shape)},
              .combiner = combiner};
  stage.extents.insert(stage.extents.end(), groups.begin(), groups.end());
  Access member{buffer, stage.store.index};
  const Indices within = loop_indices(groups, stage.parallel);
  for (std::size_t axis = 0; axis < slot_axes; ++axis) {
    member.index[axis] = member.index[axis] * groups[axis] + within[axis];
    member.guard.require_within(member.index[axis], 0, before[axis]);
  }
  stage.body = {{.op = Op::load, .type = identity.type, .access = member}};
  if (!member.guard.always()) {
    stage.body.push_back({.op = Op::holds, .type = boolean, .access = {.guard = member.guard}});
    stage.body.push_back(identity);
    stage.body.push_back({.op = Op::select, .type = identity.type, .operands = {1, 0, 2}});
  }
  stage.results = {static_cast<int>(stage.body.size()) - 1};
  return stage;
}

// The original's parallel loops and store, reducing over the slots.
Stage combining_all(const Stage& original, int buffer, Shape slots, DType type) {
  Access partial{buffer, loop_indices(slots, original.parallel)};
  Stage stage{.extents = parallel_extents(original),
              .parallel = original.parallel,
              .store = original.store,
              .results = {0},
              .accumulates = original.accumulates};
  for (const IndexExpr& index : loop_indices(stage.extents)) partial.index.push_back(index);
  partial.guard = original.store.guard;
  stage.body = {{.op = Op::load, .type = type, .access = std::move(partial)}};
  if (slots.empty() && !original.accumulates) return stage;
  if (slots.empty()) slots = {1};
  stage.extents.insert(stage.extents.end(), slots.begin(), slots.end());
  stage.combiner = original.combiner;
  return stage;
}

}  // namespace

int add_partial(DType dtype, Distribution owners, Plan& plan) {
  const int buffer = static_cast<int>(plan.buffers.size());
  plan.buffers.push_back(
      {"partial" + std::to_string(buffer - plan.first_partial), dtype, owners.shape()});
  plan.distributions.push_back(std::move(owners));
  return buffer;
}

GridAxis one_for_each_part(GridAxis axis) {
  axis.cuts.resize(axis.parts + 1);
  std::iota(axis.cuts.begin(), axis.cuts.end(), 0);
  return axis;
}

bool can_split(const Stage& stage) {
  return stage.combiner && stage.has_serial_loops() && stage.results.size() == 1 &&
         !has_data(stage.store);
}

std::optional<Distribution> choose_split(const Stage& stage, const Plan& plan,
                                         const Places& places) {
  const Index points = product(stage.extents), results = product(parallel_extents(stage));
  if (const LargestLoad largest = largest_load(stage, plan); largest.elements > 0) {
    const Index partials = product(partials_of(stage, largest.loops).shape);
    const Index peak = largest.loops.spread().peak;
    const bool is_all_there_is = largest.elements == points;
    const bool is_balanced = peak <= 2 * std::max(ceil_div(points, places.count), least_points);
    const bool moves_less = partials <= largest.elements;
    if (moves_less && (is_all_there_is || is_balanced)) return largest.loops;
  }
  const Index busy = std::min(places.count, points / least_points);
  if (busy < 2 || results >= results_per_place * busy) return std::nullopt;
  return even_blocks(stage.extents, busy);
}

Stage split_reduction(Stage stage, const Distribution& loops, const Places& places, Plan& plan,
                      std::vector<PlacedStage>& stages) {
  const Stage original = stage;
  const DType type = stage.body[stage.results.front()].type;
  const Op combiner = stage.combiner.value();
  const Value identity{.type = type, .literal = identity_of(combiner, type)};
  Partials partials = partials_of(stage, loops);
  const std::size_t slot_axes = partials.shape.size() - stage.parallel;
  const auto slots = [&] {
    return Shape(partials.shape.begin(), partials.shape.end() - original.parallel);
  };

  int buffer = add_buffer(partials, type, plan);
  if (!partials.is_stored_once) {
    stages.push_back(on_owners(filling(buffer, partials.shape, identity), plan));
  }
  stage.store = {buffer, Indices(slot_axes)};
  for (const IndexExpr& index : loop_indices(parallel_extents(stage))) {
    stage.store.index.push_back(index);
  }
  stage.accumulates = !partials.is_stored_once;
  stages.push_back({std::move(stage), loops, identity_projection(original.extents.size()), true});

  while (!places.are_devices &&
         combines_in_a_tree(product(slots()), plan.distributions[buffer].spread().peak)) {
    Stage level = combining_groups(buffer, partials, slot_axes, combiner, identity);
    level.store.buffer = buffer = add_buffer(partials, type, plan);
    stages.push_back(on_owners(std::move(level), plan));
  }
  return combining_all(original, buffer, slots(), type);
}

bool owners_run(const Stage& stage, const Distribution& owners, const Distribution& loops) {
  const std::optional<Projection> store = as_projection(stage.store.index);
  return store && has_distinct_sources(*store) &&
         are_same(owners.pull_back(stage.extents, *store), loops);
}

PlacedStage on_owners(Stage stage, const Plan& plan) {
  const Distribution& owners = plan.distributions[stage.store.buffer];
  std::optional<Projection> projection = as_projection(stage.store.index);
  if (product(owners.shape()) == 0) projection.reset();
  return {std::move(stage), owners, std::move(projection)};
}

}  // namespace tilewright::detail
