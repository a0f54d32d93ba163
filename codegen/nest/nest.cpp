#include "codegen/nest/nest.hpp"
#include "graph/stage/carried.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace tilewright::detail {
namespace {

template <class Test>
bool all_indices(const Nest& nest, Test test) {
  const auto passes = [&](const Access& access) {
    return std::ranges::all_of(access.index, test) &&
           std::ranges::all_of(access.guard.conditions(), test);
  };
  return std::ranges::all_of(nest.body.values(), passes, &Value::access) &&
         std::ranges::all_of(nest.stores, passes, &Store::access);
}

// An index that steps evenly over both loops is the same with `outer` at zero and `inner` longer.
Nest without_loop(const Nest& nest, int outer, int inner) {
  Shape extents = nest.extents;
  std::vector<bool> is_reduced = nest.is_reduced;
  if (inner >= 0) extents[inner] *= extents[outer];
  extents.erase(extents.begin() + outer);
  is_reduced.erase(is_reduced.begin() + outer);
  Indices point = loop_indices(extents);
  point.insert(point.begin() + outer, 0);
  return reindexed(nest, std::move(extents), std::move(is_reduced), point);
}

bool can_merge_loops(const Nest& nest, int outer, int inner) {
  if (nest.is_reduced[outer] != nest.is_reduced[inner]) return false;
  if (nest.in_order && nest.is_reduced[outer] && inner != outer + 1) return false;
  return all_indices(nest, [&](const IndexExpr& index) {
    return !divides_loop(index, outer) && !divides_loop(index, inner) &&
           steps_evenly(index.coefficient(outer), index.coefficient(inner), nest.extents[inner]);
  });
}

std::vector<LoopSplit> splits_of(const Nest& nest) {
  std::vector<LoopSplit> splits;
  all_indices(nest, [&](const IndexExpr& index) {
    find_splits(index, splits);
    return true;
  });
  return splits;
}

Nest with_split(const Nest& nest, int loop, Index inner) {
  Shape extents = nest.extents;
  const Indices point = split_extent(extents, loop, extents[loop] / inner, inner, inner);
  std::vector<bool> is_reduced = nest.is_reduced;
  is_reduced.insert(is_reduced.begin() + loop, nest.is_reduced[loop]);
  return reindexed(nest, std::move(extents), std::move(is_reduced), point);
}

}  // namespace

Index Nest::volume(bool reduced) const {
  Index points = 1;
  for (int loop = 0; loop < loops(); ++loop) {
    if (is_reduced[loop] == reduced) points *= extents[loop];
  }
  return points;
}

std::vector<int> Nest::live_values() const {
  // Most values are live, so one sweep is quicker than a search.
  std::vector<char> is_live(body.size());
  const std::function<void(int)> use = [&](int value) { is_live[value] = 1; };
  for (const Store& store : stores) {
    use(store.value);
    for_each_input(store.access, use);
  }
  std::vector<int> live;
  live.reserve(is_live.size());
  for (int value = body.size(); value-- > 0;) {
    if (is_live[value] == 0) continue;
    live.push_back(value);
    for_each_input(body[value], use);
  }
  std::ranges::reverse(live);
  return live;
}

std::vector<Access> Nest::loads() const {
  std::vector<Access> accesses;
  for (const int value : live_values()) {
    if (body[value].op == Op::load) accesses.push_back(body[value].access);
  }
  return accesses;
}

std::set<int> Nest::written() const {
  std::set<int> arrays;
  for (const Store& store : stores) {
    if (store.access.buffer >= 0) arrays.insert(store.access.buffer);
  }
  return arrays;
}

std::vector<int> Nest::reductions() const {
  std::vector<int> values = live_values();
  std::erase_if(values, [&](int value) { return body[value].op != Op::reduce; });
  return values;
}

std::vector<int> Nest::levels() const {
  std::vector<int> level(body.size());
  for (int value = 0; value < body.size(); ++value) {
    for_each_input(body[value],
                   [&](int input) { level[value] = std::max(level[value], level[input]); });
    if (body[value].op == Op::reduce) ++level[value];
  }
  return level;
}

int Nest::passes() const {
  const std::vector<int> level = levels();
  int count = 1;
  for (const int value : reductions()) count = std::max(count, level[value]);
  for (const Store& store : stores) {
    if (!store.once) count = std::max(count, level[store.value] + 1);
  }
  return count;
}

Value reduction_of(Op combiner, DType type, int operand) {
  return {.op = Op::reduce, .type = type, .operands = {operand, -1, -1}, .combiner = combiner};
}

Index parts_of(const Buffer& array) { return kind_of(array.dtype) == Kind::complex ? 2 : 1; }

Access flattened(const Access& access, const std::vector<Buffer>& arrays, int part) {
  const Buffer& array = arrays[access.buffer];
  return {access.buffer,
          {flatten(access.index, array.stored_shape()) * parts_of(array) + part},
          access.guard};
}

Nest nest_of(const Stage& stage, const std::vector<Buffer>& arrays) {
  Nest nest{.extents = stage.extents, .in_order = stage.has_serial_loops() && !stage.combiner};
  for (int loop = 0; loop < nest.loops(); ++loop) nest.is_reduced.push_back(loop >= stage.parallel);
  const bool reduces = stage.combiner && nest.volume(true) > 1;
  // A scatter to one position, as into a decoder's cache, has no order to keep.
  if (nest.volume(true) == 1 && !has_loops(stage.body)) nest.in_order = false;

  Cloner move(stage.body, nest.body, loop_indices(stage.extents));
  move.on_load = [&](const Value& load) {
    return nest.body.load(flattened(load.access, arrays, load.part), load.type);
  };
  for (int part = 0; part < std::ssize(stage.results); ++part) {
    const Access access = flattened(move(stage.store), arrays, part);
    int value = move(stage.results[part]);
    const DType type = nest.body[value].type;
    if (reduces) value = nest.body.add(reduction_of(*stage.combiner, type, value));
    if (stage.accumulates) {
      value = nest.body.op(*stage.combiner, type, nest.body.load(access, type), value);
    }
    if (!access.guard.never()) nest.stores.push_back({access, value, reduces});
  }
  OpenLevels open;
  for (int value = 0; value < std::ssize(stage.body); ++value) {
    if (stage.body[value].op == Op::checked && open(stage.body, value) == 0)
      nest.stores.push_back({{}, move(value)});
  }
  return merge_loops(std::move(nest), false);
}

int line_op_of(const Nest& nest) {
  if (line_op_of(nest.body.values()) < 0) return -1;
  for (const int at : nest.live_values()) {
    if (is_line_op(nest.body[at].op)) return at;
  }
  return -1;
}

Nest reindexed(const Nest& nest, Shape extents, std::vector<bool> is_reduced,
               const Indices& point) {
  Nest result{std::move(extents), std::move(is_reduced), nest.in_order, {}, {}, nest.takes_choices};
  Cloner move(nest.body.values(), result.body, point);
  for (const Store& store : nest.stores) {
    result.stores.push_back({move(store.access), move(store.value), store.once, store.adds});
  }
  return result;
}

Nest merge_loops(Nest nest, bool merges) {
  simplify_loops(
      nest.extents,
      [&](int outer, int inner) { return merges && can_merge_loops(nest, outer, inner); },
      [&](int outer, int inner) { nest = without_loop(nest, outer, inner); });
  return nest;
}

Nest split_loops(Nest nest, const std::vector<Buffer>& arrays) {
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    const std::vector<LoopSplit> splits = splits_of(nest);
    std::set<std::pair<int, Index>> candidates;
    for (const LoopSplit& split : splits) {
      if (split.is_proper(nest.extents)) candidates.emplace(split.loop, split.inner);
    }
    for (const auto& [loop, length] : candidates) {
      // Vectors need a long loop more than they need plain indices.
      const std::vector<int> contiguous = contiguous_loops(nest, arrays);
      if (length < 16 && !contiguous.empty() && contiguous[0] == loop) continue;
      Nest finer = with_split(nest, loop, length);
      has_changed = splits_of(finer).size() < splits.size();
      if (!has_changed) continue;
      nest = std::move(finer);
      break;
    }
  }
  return nest;
}

std::vector<int> contiguous_loops(const Nest& nest, const std::vector<Buffer>& arrays) {
  std::vector<double> bytes(nest.extents.size());
  const auto count = [&](const Access& access, double weight) {
    if (access.buffer < 0) return;
    const Buffer& array = arrays[access.buffer];
    const auto elements =
        static_cast<double>(std::min(product(array.shape), product(nest.extents)));
    for (int loop = 0; loop < nest.loops(); ++loop) {
      const Index stride = std::abs(access.index[0].coefficient(loop));
      // A short stride still shares cache lines, and so does a loop that is divided.
      const double closeness = stride == parts_of(array)                        ? 1
                               : stride > 0 && stride <= 4                      ? 0.25
                               : stride == 0 && access.index[0].uses_loop(loop) ? 0.01
                                                                                : 0;
      bytes[loop] += weight * closeness * elements * static_cast<double>(size_of(array.dtype));
    }
  };
  for (const Access& load : nest.loads()) count(load, 1);
  for (const Store& store : nest.stores) count(store.access, 1.5);

  std::vector<int> loops;
  for (int loop = nest.loops(); loop-- > 0;) {
    if (bytes[loop] > 0) loops.push_back(loop);
  }
  std::ranges::stable_sort(loops, std::greater{}, [&](int loop) { return bytes[loop]; });
  return loops;
}

bool can_be_lanes(const Nest& nest, int loop, bool may_gather) {
  std::vector<bool> varies(nest.body.size());
  const auto has_varying_data = [&](const Access& access) {
    bool any = false;
    for_each_input(access, [&](int data) { any = any || varies[data]; });
    return any;
  };
  for (const int at : nest.live_values()) {
    const Value& value = nest.body[at];
    // Each lane keeps its own result of a reduction, even where all are the same.
    if (value.op == Op::iterate) return false;
    bool uses = value.op == Op::state || is_line_op(value.op) || uses_loop(value.access, loop) ||
                (value.op == Op::reduce && !nest.is_reduced[loop]);
    for_each_input(value, [&](int input) { uses = uses || varies[input]; });
    if (divides_loop(value.access, loop) || (uses && value.op == Op::checked && !may_gather) ||
        (value.op != Op::load && has_varying_data(value.access)))
      return false;
    varies[at] = uses;
  }
  return std::ranges::none_of(nest.stores, [&](const Store& store) {
    return store.adds || divides_loop(store.access, loop) || has_varying_data(store.access);
  });
}

}  // namespace tilewright::detail
