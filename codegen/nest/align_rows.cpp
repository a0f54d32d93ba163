#include "codegen/nest/align_rows.hpp"

#include <algorithm>

#include "codegen/kernel/device_traits.hpp"

namespace tilewright::detail {

std::optional<ShiftedRows> with_aligned_rows(const Nest& nest, const std::set<int>& uncached,
                                             const std::vector<Buffer>& arrays, bool always) {
  constexpr Index least_lines = 32;
  const auto store = std::ranges::find_if(
      nest.stores, [&](const Store& one) { return uncached.contains(one.access.buffer); });
  const std::vector<int> contiguous = contiguous_loops(nest, arrays);
  if (store == nest.stores.end() || contiguous.empty() || nest.in_order ||
      std::ranges::count(nest.is_reduced, true) > 0)
    return std::nullopt;
  const auto is_guarded = [](const Access& load) { return !load.guard.always(); };
  const int loop = contiguous[0];
  const IndexExpr& element = store->access.index[0];
  const Index length = nest.extents[loop];
  const Index line = std::min<Index>(cache_line / size_of(arrays[store->access.buffer].dtype), 16);
  if (!element.is_affine() || element.coefficient(loop) != 1 || !can_be_lanes(nest, loop) ||
      (!always && (length < least_lines * line || std::ranges::any_of(nest.loads(), is_guarded))))
    return std::nullopt;
  const IndexExpr lead = (element - IndexExpr::loop(loop, length)) % line;
  if (lead == 0) return std::nullopt;

  Shape extents = nest.extents;
  extents[loop] += lead.bounds().max;
  Indices point = loop_indices(extents);
  ShiftedRows rows{{extents, nest.is_reduced, false, {}, {}, nest.takes_choices},
                   reindexed(nest, extents, nest.is_reduced, point)};
  if (contiguous_loops(rows.to_tile, arrays)[0] != loop) return std::nullopt;
  point[loop] = point[loop] - lead;
  Guard exists;
  exists.require_within(point[loop], 0, length);
  Cloner move(nest.body.values(), rows.nest.body, point, {}, {{loop, exists}});
  for (const Store& one : nest.stores)
    rows.nest.stores.push_back({move(one.access), move(one.value)});
  return rows;
}

}  // namespace tilewright::detail
