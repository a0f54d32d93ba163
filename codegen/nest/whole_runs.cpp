#include "codegen/nest/whole_runs.hpp"

#include <algorithm>

#include "codegen/nest/footprint.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {
namespace {

struct Runs {
  int loop;
  Index length, lead;  // the first run begins `lead` points early
};

// By the first access, a store if there is any, that walks all of the nest along padded rows.
std::optional<Runs> runs_of(const Nest& nest, const std::vector<Buffer>& arrays) {
  for (const Footprint& footprint : footprints_of(nest, arrays)) {
    const Buffer& array = arrays[footprint.access.buffer];
    const IndexExpr& address = footprint.access.index[0];
    if (array.row_pitch == 0 || footprint.is_rare || !address.is_affine() ||
        std::ssize(footprint.loops) < nest.loops() || footprint.loops.empty())
      continue;
    const int loop = footprint.loops[0];
    const Index parts = parts_of(array);
    const Index length = std::min<Index>(widest_access / footprint.element_bytes, 8);
    const IndexExpr lead = (address / parts - IndexExpr::loop(loop, nest.extents[loop])) % length;
    if (address.coefficient(loop) == parts && lead.is_constant() && nest.extents[loop] > 2 * length)
      return Runs{loop, length, lead.constant()};
  }
  return std::nullopt;
}

}  // namespace

Index rest_of_sector(const Access& access, int loop, Index extent,
                     const std::vector<Buffer>& arrays) {
  if (access.buffer < 0 || arrays[access.buffer].row_pitch == 0 || !access.index[0].is_affine())
    return 0;
  const Buffer& array = arrays[access.buffer];
  const Index length = array.shape.back(),
              per_sector = GpuTraits().sector_bytes / size_of(array.dtype);
  const IndexExpr last =
      access.index[0] / parts_of(array) - IndexExpr::loop(loop, extent) + (extent - 1);
  if (last.uses_loop(loop) || last % array.row_pitch != length - 1) return 0;
  return std::min(floor_mod(-length, per_sector), array.row_pitch - length);
}

std::optional<WholeRuns> with_whole_runs(const Nest& nest, const std::vector<Buffer>& arrays) {
  if (std::ranges::none_of(arrays, &Buffer::row_pitch) || nest.in_order ||
      has_loops(nest.body.values()) || std::ranges::any_of(nest.stores, &Store::adds) ||
      transposes(nest, arrays))
    return std::nullopt;
  const std::optional<Runs> runs = runs_of(nest, arrays);
  if (!runs) return std::nullopt;
  const auto [loop, length, lead] = *runs;
  Nest whole{nest.extents, nest.is_reduced, false, {}, {}, nest.takes_choices};
  const auto gap_of = [&](const Store& store) {
    return rest_of_sector(store.access, runs->loop, nest.extents[runs->loop], arrays);
  };
  const Index gap = gap_of(std::ranges::max(nest.stores, {}, gap_of));
  whole.extents[loop] = ceil_div(lead + nest.extents[loop] + gap, length) * length;
  if (whole.extents == nest.extents) return std::nullopt;

  Indices point = loop_indices(whole.extents);
  point[loop] = point[loop] - lead;
  Guard exists;
  exists.require_within(point[loop], 0, nest.extents[loop]);
  std::map<std::pair<int, Indices>, Guard> in_gaps;  // [a store's elements]: where they may be used
  for (const Store& store : nest.stores) {
    if (gap_of(store) == 0) continue;
    const Access moved = rewrite({store.access.buffer, store.access.index, {}},
                                 [&](const Atom& leaf) { return point[leaf.id]; });
    in_gaps[{moved.buffer, moved.index}].require_within(point[loop], 0,
                                                        nest.extents[loop] + gap_of(store));
  }
  const auto confine = [&](Access& access) {
    const auto found = in_gaps.find({access.buffer, access.index});
    access.guard.require(found == in_gaps.end() ? exists : found->second);
  };
  const std::vector<int> live = nest.live_values();
  const bool follows_data = std::ranges::any_of(live, [&](int at) {
    return nest.body[at].op == Op::checked || has_data(nest.body[at].access);
  });
  Cloner move(nest.body.values(), whole.body, point, {},
              follows_data ? std::map<int, Guard>{{loop, exists}} : std::map<int, Guard>());
  // Most loads stay within their arrays, and so need no new guard.
  const std::set<int> written = nest.written();
  move.on_load = [&](Value load) {
    const Buffer& array = arrays[load.access.buffer];
    const Bounds reached =
        load.access.guard.bounds(load.access.index[0], Box::whole(whole.extents));
    if (uses_loop(load.access, runs->loop) &&
        (written.contains(load.access.buffer) || reached.min < 0 ||
         reached.max >= array.stored_size() * parts_of(array)))
      confine(load.access);
    return whole.body.add(std::move(load));
  };
  for (const int at : nest.is_reduced[loop] ? nest.reductions() : std::vector<int>()) {
    const Value& total = nest.body[at];
    const int nothing = whole.body.literal(total.type, identity_of(total.combiner, total.type));
    const int term = whole.body.select(exists, move(total.operands[0]), nothing);
    move.pin(at, whole.body.add(reduction_of(total.combiner, total.type, term)));
  }
  for (const Store& store : nest.stores) {
    Store& moved =
        whole.stores.emplace_back(Store{move(store.access), move(store.value), store.once});
    if (!store.once || !nest.is_reduced[loop]) confine(moved.access);
  }
  return WholeRuns{std::move(whole), exists};
}

}  // namespace tilewright::detail
