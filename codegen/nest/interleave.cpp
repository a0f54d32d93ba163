#include "codegen/nest/interleave.hpp"

#include <algorithm>
#include <numeric>

#include "graph/stage/carried.hpp"

namespace tilewright::detail {
namespace {

constexpr Index longest_period = 4, most_in_a_period = 16;
constexpr int most_interleaved_values = 2000;

// [loop]
Shape periods_of(const Nest& nest, bool needs_lanes) {
  Shape periods(nest.extents.size(), 1);
  std::vector<LoopSplit> splits;
  for (const int at : nest.live_values()) {
    const Value& value = nest.body[at];
    if (value.op == Op::holds) {
      for (const IndexExpr& condition : value.access.guard.conditions())
        find_splits(condition, splits);
      for (int loop = 0; needs_lanes && loop < nest.loops(); ++loop) {
        if (nest.extents[loop] <= longest_period && uses_loop(value.access, loop))
          periods[loop] = nest.extents[loop];
      }
    } else if (value.op == Op::load && needs_lanes &&
               divides_loop(value.access, nest.loops() - 1)) {
      find_splits(value.access.index[0], splits);
    }
  }
  for (const LoopSplit& split : splits) {
    const Index period = std::lcm(periods[split.loop], split.inner);
    if (split.is_proper(nest.extents) && period <= longest_period &&
        nest.extents[split.loop] % period == 0)
      periods[split.loop] = period;
  }
  return periods;
}

}  // namespace

Nest unroll_periods(Nest nest, bool needs_lanes) {
  if (std::ranges::count(nest.is_reduced, true) > 0 || has_loops(nest.body.values())) return nest;
  const Shape periods = periods_of(nest, needs_lanes);
  if (product(periods) == 1 || product(periods) > most_in_a_period) return nest;

  Nest unrolled{nest.extents, nest.is_reduced, false, {}, {}, nest.takes_choices};
  for (int loop = 0; loop < nest.loops(); ++loop) unrolled.extents[loop] /= periods[loop];
  const Indices coarse = loop_indices(unrolled.extents);
  // The stores of one array stay together, with neighbours side by side.
  std::vector<std::vector<Store>> copies(nest.stores.size());
  for (Index number = 0; number < product(periods); ++number) {
    Indices point = unflatten(number, periods);
    for (int loop = 0; loop < nest.loops(); ++loop)
      point[loop] = coarse[loop] * periods[loop] + point[loop];
    Cloner move(nest.body.values(), unrolled.body, point);
    for (std::size_t at = 0; at < copies.size(); ++at) {
      const Store& store = nest.stores[at];
      copies[at].push_back({move(store.access), move(store.value), store.once, store.adds});
    }
  }
  for (const std::vector<Store>& stores : copies)
    unrolled.stores.insert(unrolled.stores.end(), stores.begin(), stores.end());
  return std::ssize(unrolled.live_values()) > most_interleaved_values ? nest : unrolled;
}

Nest unroll_short_reductions(Nest nest) {
  constexpr Index least_results = 4096;
  const Index terms = nest.volume(true);
  if (terms == 1 || terms > most_in_a_period / 2 || nest.volume(false) < least_results ||
      nest.in_order || nest.passes() > 1 || has_loops(nest.body.values()) ||
      terms * nest.body.size() > most_interleaved_values ||
      !std::ranges::all_of(nest.stores, &Store::once))
    return nest;

  Nest map{nest.extents, std::vector<bool>(nest.extents.size()), false, {}, {}, nest.takes_choices};
  Shape reduced(nest.extents.size(), 1);
  for (int loop = 0; loop < nest.loops(); ++loop) {
    if (nest.is_reduced[loop]) std::swap(reduced[loop], map.extents[loop]);
  }
  const Indices result = loop_indices(map.extents);
  Cloner finish(nest.body.values(), map.body, result);
  for (const int at : nest.reductions()) {
    const Value& reduction = nest.body[at];
    int total = map.body.literal(reduction.type, identity_of(reduction.combiner, reduction.type));
    for (Index term = 0; term < terms; ++term) {
      Indices point = unflatten(term, reduced);
      for (int loop = 0; loop < nest.loops(); ++loop) point[loop] = point[loop] + result[loop];
      const int value = Cloner(nest.body.values(), map.body, point)(reduction.operands[0]);
      total = map.body.op(reduction.combiner, reduction.type, total, value);
    }
    finish.pin(at, total);
  }
  for (const Store& store : nest.stores)
    map.stores.push_back({finish(store.access), finish(store.value), false, store.adds});
  return map;
}

}  // namespace tilewright::detail
