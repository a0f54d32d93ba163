#include "mapping/devices/deep_halo.hpp"

#include <algorithm>
#include <utility>

#include "graph/base/torus.hpp"
#include "graph/stage/carried.hpp"
#include "graph/stage/local_stage.hpp"
#include "mapping/partition/alignment.hpp"
#include "mapping/partition/required_regions.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t most_stages_in_a_step = 256;
constexpr Index free_elements = Index{1} << 18;  // that any place may hold beyond its own

std::vector<const PlacedStage*> stages_of(const std::vector<Phase>& block) {
  std::vector<const PlacedStage*> stages;
  for (const Phase& phase : block) {
    for (const PlacedStage& placed : phase) stages.push_back(&placed);
  }
  return stages;
}

// A wrong value in a halo would raise a false fault.
bool checks_distributed_data(const Stage& stage, const Plan& plan) {
  std::vector<bool> is_distributed;
  for (const Value& value : stage.body) {
    bool any = value.op == Op::load && !plan.distributions[value.access.buffer].is_replicated();
    for_each_input(value, [&](int input) { any = any || is_distributed[input]; });
    if (any && value.op == Op::checked) return true;
    is_distributed.push_back(any);
  }
  return false;
}

// Whether the stage replaces every element of its store's footprint.
bool overwrites(const PlacedStage& placed) {
  const auto is_dense = [](const AxisMap& axis) { return std::abs(axis.stride) <= 1; };
  return placed.projection && has_distinct_sources(*placed.projection) &&
         std::ranges::all_of(*placed.projection, is_dense) && placed.stage.store.guard.always() &&
         !placed.stage.accumulates;
}

void widen(std::optional<Box>& box, const Box& more) { box = box ? hull(*box, more) : more; }

Index volume_of(const std::optional<Box>& box) { return box ? box->volume() : 0; }

}  // namespace

std::optional<std::string_view> obstacle_to_deep_halos(const Plan& plan, int block) {
  const std::vector<const PlacedStage*> stages = stages_of(plan.blocks[block]);
  if (stages.size() > most_stages_in_a_step) return "the step has too many stages";
  std::set<int> answered;
  for (const PlacedStage* placed : stages) {
    if (placed->is_split) return "the step reduces across devices";
    if (has_loops(placed->stage.body)) return "the step has a loop, a sort or a transform";
    const bool answers = std::ranges::any_of(placed->stage.body, &Value::is_owners_only);
    const auto is_answer = [&](const Access* load) { return answered.contains(load->buffer); };
    if (placed->stage.combiner && std::ranges::any_of(loads_of(placed->stage), is_answer))
      return "the step needs elements that it looks up across devices";
    if (answers) answered.insert(placed->stage.store.buffer);
    const bool runs_on_halos = !answers && !placed->compute_owners.is_replicated();
    if (product(placed->compute_owners.shape()) == 0 ||
        (runs_on_halos && checks_distributed_data(placed->stage, plan))) {
      return "the step takes an index from a tensor that is split over the devices";
    }
  }
  return std::nullopt;
}

DeepShard deep_shard_of(const Plan& plan, Index place, const Depths& depths) {
  Shard thin = shard_of(plan, place);
  if (depths.empty()) return {std::move(thin)};
  std::map<int, DeepHalos> all;
  for (const auto& [block, steps] : depths) {
    all.try_emplace(block, plan, block, steps, place).first->second.widen_variables(thin);
  }
  DeepShard deep{shard_of(plan, place, &thin)};
  for (auto& [block, halos] : all) deep.loops[block] = halos.lay_out_in(deep.shard);
  return deep;
}

DeepHalos::DeepHalos(const Plan& plan, int block, Index steps, Index place)
    : plan_(plan), stages_(stages_of(plan.blocks[block])) {
  for (const PlacedStage* placed : stages_) {
    written_.insert(placed->stage.store.buffer);
    regions_[placed->stage.store.buffer];
    for (const Value& value : placed->stage.body) {
      if (value.op == Op::load) regions_[value.access.buffer];
    }
  }
  for (auto& [buffer, region] : regions_) {
    const std::vector<Box> owned = plan.distributions[buffer].owned(place);
    if (owned.size() == 1) region.held = region.owned = owned.front();
    if (owned.size() > 1 && written_.contains(buffer)) has_several_boxes_ = true;
  }
  for (Index step = 0; step < steps && are_compact(); ++step) step_back();
  match_like_buffers();
}

Index DeepHalos::owned_elements() const {
  Index total = 0;
  for (const int buffer : written_) total += volume_of(regions_.at(buffer).owned);
  return total;
}

Index DeepHalos::computed_elements() const {
  Index total = 0;
  for (const int buffer : written_) total += volume_of(regions_.at(buffer).held);
  return total;
}

bool DeepHalos::are_compact() const {
  Index room = free_elements;
  for (const auto& [buffer, region] : regions_)
    room += 3 * volume_of(region.owned) - volume_of(region.held);
  return room >= 0 && !has_several_boxes_;
}

// Any step may be the last, so the owned boxes must be right after each.
void DeepHalos::step_back() {
  for (const int buffer : written_) {
    if (const std::optional<Box>& owned = regions_[buffer].owned) need(buffer, *owned);
  }
  for (std::size_t stage = stages_.size(); stage-- > 0;) need_inputs(stage);
  for (auto& [buffer, region] : regions_) {
    if (!plan_.buffers[buffer].storage) region.needed.reset();
  }
}

void DeepHalos::need_inputs(std::size_t stage) {
  const PlacedStage& placed = *stages_[stage];
  const std::vector<Value>& body = placed.stage.body;
  const Access& store = placed.stage.store;
  std::optional<Box>& needed = regions_[store.buffer].needed;
  if (!needed) return;
  const std::vector<Wrap> all = wraps(placed, *needed);

  // Replicas are right at all times, since indices are taken from them.
  if (overwrites(placed) && !placed.compute_owners.is_replicated()) {
    std::vector<Box> stored;
    for (const Wrap& wrap : all) {
      const std::optional<Box> box = touched_box(store, shape_of(store.buffer), wrap.points);
      if (box) stored.push_back(moved(*box, wrap.shift));
    }
    const std::vector<Box> rest = subtract_all({*needed}, stored);
    needed.reset();
    for (const Box& box : rest) widen(needed, box);
  }
  for (const Wrap& wrap : all) {
    for (std::size_t value = 0; value < body.size(); ++value) {
      if (body[value].op != Op::load) continue;
      const Access& load = body[value].access;
      if (body[value].is_owners_only) {
        const std::optional<Box> owned = regions_[load.buffer].owned;
        if (owned) need(load.buffer, *owned);
        has_several_boxes_ = has_several_boxes_ || !owned;
        continue;
      }
      std::optional<Box> box = touched_box(load, shape_of(load.buffer), wrap.points);
      if (box && rereads(load, store)) box = intersect(*box, wrap.stored);
      if (box && !box->empty())
        need(load.buffer, moved(*box, shift_of_load(stage, wrap, value, *box)));
    }
  }
}

void DeepHalos::need(int buffer, const Box& box) {
  widen(regions_[buffer].needed, box);
  widen(regions_[buffer].held, box);
}

// Like buffers get like halos, since only arrays of one shape can be fused, blocked and swapped.
void DeepHalos::match_like_buffers() {
  for (auto& [buffer, region] : regions_) {
    for (const auto& [other, its] : regions_) {
      if (region.owned && region.owned == its.owned && its.held &&
          shape_of(buffer) == shape_of(other))
        widen(region.held, *its.held);
    }
  }
}

std::vector<DeepHalos::Wrap> DeepHalos::wraps(const PlacedStage& placed, const Box& stored) const {
  std::vector<Wrap> wraps;
  for (auto& [box, shift] : wrapped_parts(stored, placed.compute_owners.shape())) {
    if (std::optional<Box> points = points_storing_in(placed, box)) {
      wraps.push_back({std::move(shift), std::move(box), std::move(*points)});
    }
  }
  return wraps;
}

// Any periodic image of the loaded buffer will do, so long as planning and running use the same
// one. Only a point that may load what it stores must stay in its own.
const Shape& DeepHalos::shift_of_load(std::size_t stage, const Wrap& wrap, std::size_t value,
                                      const Box& loaded) {
  const auto [entry, is_new] = load_shifts_.try_emplace({stage, wrap.shift, value}, wrap.shift);
  if (!is_new) return entry->second;
  const Stage& of = stages_[stage]->stage;
  const Access& load = of.body[value].access;
  const Shape& shape = shape_of(load.buffer);
  if (load.buffer == of.store.buffer) {
    const Box all = Box::whole(of.extents);
    const auto read = touched_box(load, shape, all), stored = touched_box(of.store, shape, all);
    if (read && stored && intersects(*read, *stored)) return entry->second;
  }
  return entry->second = shift_towards(regions_[load.buffer].held.value_or(loaded), loaded, shape);
}

std::optional<int> DeepHalos::variable_array(int buffer, const Shard& shard) const {
  const NodePtr& storage = plan_.buffers[buffer].storage;
  const std::vector<int> owning = shard.arrays_owning(buffer);
  if (!storage || !storage->as<Variable>() || owning.size() != 1) return std::nullopt;
  return owning.front();
}

void DeepHalos::widen_variables(Shard& shard) const {
  for (const auto& [buffer, region] : regions_) {
    const std::optional<int> array = variable_array(buffer, shard);
    if (array && region.held)
      shard.local_buffers[*array].box = hull(shard.local_buffers[*array].box, *region.held);
  }
}

DeepLoop DeepHalos::lay_out_in(Shard& shard) {
  for (auto& [buffer, region] : regions_) {
    region.array = variable_array(buffer, shard).value_or(-1);
    if (region.array >= 0) region.held = shard.local_buffers[region.array].box;
  }
  match_like_buffers();
  DeepLoop loop;
  for (auto& [buffer, region] : regions_) {
    if (region.held && region.array < 0) {
      region.array = static_cast<int>(shard.local_buffers.size());
      shard.local_buffers.push_back({buffer, *region.held});
      const Buffer& whole = plan_.buffers[buffer];
      shard.arrays.push_back({whole.name, whole.dtype, region.held->extents(), nullptr});
    }
    for (const Transfer& transfer : transfers(buffer, shard)) {
      loop.first_exchange.incoming.push_back(transfer);
      if (written_.contains(buffer)) loop.later_exchange.incoming.push_back(transfer);
    }
  }
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    const int array = regions_[stages_[stage]->stage.store.buffer].array;
    if (array < 0) continue;
    for (const Wrap& wrap : wraps(*stages_[stage], shard.local_buffers[array].box)) {
      loop.step.stages.push_back(local_stage(stage, wrap, shard));
    }
  }
  return loop;
}

std::vector<Transfer> DeepHalos::transfers(int buffer, const Shard& shard) const {
  const Region& region = regions_.at(buffer);
  if (!region.needed) return {};
  const std::optional<Box>& owned = shard.local_buffers[region.array].owned;
  std::vector<Transfer> transfers;
  for (const Box& lacking :
       owned ? subtract(*region.needed, *owned) : std::vector{*region.needed}) {
    for (const WrappedPart& part : wrapped_parts(lacking, shape_of(buffer))) {
      plan_.distributions[buffer].for_each_owner(part.box, [&](Index owner, const Box& box) {
        transfers.push_back({owner, region.array, moved(box, part.shift)});
      });
    }
  }
  return transfers;
}

Stage DeepHalos::local_stage(std::size_t stage, const Wrap& wrap, const Shard& shard) {
  Stage local = stages_[stage]->stage;
  if (!stages_[stage]->projection) keep_to(local, wrap.stored);
  const auto bind = [&](Access& access, const Shape& shift) {
    access.buffer = regions_[access.buffer].array;
    const Box& box = shard.local_buffers[access.buffer].box;
    for (std::size_t axis = 0; axis < box.rank(); ++axis) {
      access.index[axis] = access.index[axis] + (shift[axis] - box.begin[axis]);
      access.guard.require_within(access.index[axis], 0, box.end[axis] - box.begin[axis]);
    }
  };
  for (std::size_t at = 0; at < local.body.size(); ++at) {
    Value& value = local.body[at];
    if (value.op != Op::load) continue;
    if (std::exchange(value.is_owners_only, false)) {
      keep_to(value.access, regions_[value.access.buffer].owned.value());
      bind(value.access, Shape(value.access.index.size()));
      continue;
    }
    const auto box = touched_box(value.access, shape_of(value.access.buffer), wrap.points);
    if (box && regions_[value.access.buffer].array >= 0) {
      bind(value.access, shift_of_load(stage, wrap, at, *box));
    } else {
      value = {.type = value.type};
    }
  }
  bind(local.store, wrap.shift);
  return restricted(std::move(local), wrap.points);
}

}  // namespace tilewright::detail
