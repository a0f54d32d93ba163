#include "mapping/cost/phase_context.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/stage/carried.hpp"
#include "mapping/partition/streams.hpp"

namespace tilewright::detail {
namespace {

class KeyWriter {
 public:
  KeyWriter(const Plan& plan, const std::function<Index(const Distribution&)>& identify)
      : plan_(plan), identify_(identify) {}

  void add(const Phase& phase) {
    add(std::ssize(phase));
    for (const PlacedStage& placed : phase) {
      add({identify_(placed.compute_owners), Index{placed.is_split}, placed.stream_bytes,
           Index{placed.projection.has_value()}});
      for (const AxisMap& axis : placed.projection.value_or(Projection())) {
        add({axis.source, axis.stride, axis.offset});
      }
      add(placed.stage);
      if (is_streamed(placed, plan_)) add(Index{placed.stage.accumulates});
    }
  }

  void add(const EarlierFetch& fetch) {
    add(*fetch.phase);
    add_buffer(fetch.buffer);
    add(std::ssize(fetch.intact));
    for (const Box& box : fetch.intact) {
      add(box.begin);
      add(box.end);
    }
  }

  void add_reads(const PlacedStage& placed, int buffer) {
    const Stage& stage = placed.stage;
    const auto is_read = [&](const Value& value) { return value.access.buffer == buffer; };
    const bool writes = stage.store.buffer == buffer;
    if (!writes && std::ranges::none_of(stage.body, is_read)) return;
    if (writes || !placed.projection || is_streamed(placed, plan_)) {
      add(Phase{placed});
      return add_buffer(buffer);
    }
    add({identify_(placed.compute_owners), Index{placed.is_split}, stage.parallel,
         Index{stage.combiner.has_value()}, Index{line_op_of(stage.body) >= 0}});
    add(stage.extents);
    // A place along an axis that is not cut has no bearing on who computes.
    const Grid* grid = placed.compute_owners.grid();
    for (std::size_t axis = 0; axis < placed.projection->size(); ++axis) {
      const AxisMap& map = (*placed.projection)[axis];
      add({map.source, map.stride, grid && grid->axes[axis].parts == 1 ? 0 : map.offset});
    }
    add(Access{.guard = stage.store.guard});
    for (const Value& value : stage.body) {
      if (!is_read(value)) continue;
      add(Index{value.is_owners_only});
      add(value.access);
    }
  }

  PhaseKey key;

 private:
  void add(Index number) { key.push_back(number); }
  void add(const Shape& numbers) {
    add(std::ssize(numbers));
    key.insert(key.end(), numbers.begin(), numbers.end());
  }

  void add(const Stage& stage) {
    add(stage.extents);
    add({stage.parallel, stage.combiner ? static_cast<Index>(*stage.combiner) : -1,
         stage.results.front(), std::ssize(stage.body)});
    add(stage.store);
    for (const Value& value : stage.body) {
      add({static_cast<Index>(value.op), static_cast<Index>(value.type), value.operands[0],
           value.operands[1], value.operands[2]});
      if (value.op == Op::iterate) add(value.literal.integer);
      if (value.is_owners_only) add(-1);
      add(value.access);
    }
  }

  void add(const Access& access) {
    add({std::ssize(access.index), std::ssize(access.guard.conditions()), access.buffer >= 0});
    if (access.buffer >= 0) add_buffer(access.buffer);
    for (const IndexExpr& index : access.index) add_index(index);
    for (const IndexExpr& condition : access.guard.conditions()) add_index(condition);
  }

  void add_index(const IndexExpr& index) {
    add(index.constant());
    add(std::ssize(index.terms()));
    for (const auto& [coefficient, atom] : index.terms()) {
      add({coefficient, static_cast<Index>(atom->kind), atom->id, atom->divisor, atom->bounds.min,
           atom->bounds.max});
      add_index(atom->dividend);
    }
  }

  void add_buffer(int buffer) {
    const auto [entry, is_new] = positions_.try_emplace(buffer, std::ssize(positions_));
    add(entry->second);
    if (!is_new) return;
    const Buffer& array = plan_.buffers[buffer];
    add({static_cast<Index>(array.dtype), static_cast<Index>(array.memory),
         Index{plan_.is_partial(buffer)}, identify_(plan_.distributions[buffer])});
  }

  const Plan& plan_;
  const std::function<Index(const Distribution&)>& identify_;
  std::unordered_map<int, Index> positions_;
};

}  // namespace

std::vector<int> PhaseContext::buffers() const {
  std::vector<int> in_order;
  std::unordered_set<int> seen;
  const auto add_phase = [&](const Phase& stages) {
    for (const PlacedStage& placed : stages) {
      const auto add = [&](const Access& access) {
        if (access.buffer >= 0 && seen.insert(access.buffer).second) {
          in_order.push_back(access.buffer);
        }
      };
      add(placed.stage.store);
      for (const Value& value : placed.stage.body) add(value.access);
    }
  };
  add_phase(phase);
  for (const EarlierFetch& fetch : earlier) add_phase(*fetch.phase);
  return in_order;
}

PhaseKey key_of(const PhaseContext& context,
                const std::function<Index(const Distribution&)>& identify) {
  KeyWriter writer(context.plan, identify);
  writer.add(context.phase);
  for (const EarlierFetch& fetch : context.earlier) writer.add(fetch);
  return std::move(writer.key);
}

PhaseKey key_of_reads(const PhaseContext& context, int buffer,
                      const std::function<Index(const Distribution&)>& identify) {
  KeyWriter writer(context.plan, identify);
  for (const PlacedStage& placed : context.phase) writer.add_reads(placed, buffer);
  return std::move(writer.key);
}

}  // namespace tilewright::detail
