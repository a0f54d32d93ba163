#include "codegen/map_reduce/nest_kernel.hpp"

#include <algorithm>

#include "codegen/lines/line_nest.hpp"
#include "codegen/map_reduce/follow_tiles.hpp"
#include "codegen/map_reduce/nest_builder.hpp"
#include "codegen/map_reduce/register_blocks.hpp"
#include "codegen/map_reduce/sweep.hpp"
#include "codegen/nest/align_rows.hpp"
#include "codegen/nest/interleave.hpp"
#include "codegen/nest/neighbourhoods.hpp"
#include "codegen/nest/whole_runs.hpp"
#include "codegen/scatter/scatter.hpp"
#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

constexpr int most_values_with_early_loads = 2000;  // more loads would not fit the registers
constexpr Index largest_near = 4 << 20;             // bytes that a CPU's caches keep

void append(Launches& launches, Launches more) {
  std::ranges::move(more, std::back_inserter(launches));
}

bool chooses_wide_indices(const Nest& nest, const Context& context, Tunables& tunables) {
  Index largest = 0;
  for (const Footprint& footprint : footprints_of(nest, context.arrays)) {
    largest = std::max(largest, footprint.access.index[0].bounds().max);
  }
  const Index needed = ir::index_type(largest) == i32 ? 32 : 64;
  return needed < tunables.choose_within("index_bits", needed, {}, needed, 64,
                                         fmt::format("an address reaches {}", largest));
}

// A large result would only push its inputs out of a CPU's caches, and be read before it is
// written.
std::set<int> uncached_arrays(const Nest& nest, const Context& context, Tunables& tunables) {
  constexpr Index largest_cached = 24 << 20;  // bytes
  std::set<int> arrays;
  Index bytes = 0;
  for (const Footprint& footprint : footprints_of(nest, context.arrays)) {
    if (footprint.load >= 0) {
      arrays.erase(footprint.access.buffer);
    } else if (footprint.repeats) {
      arrays.insert(footprint.access.buffer);
      bytes += footprint.bytes(nest.extents);
    }
  }
  if (arrays.empty() ||
      tunables.choose("bypass_cache", bytes > largest_cached ? 1 : 0, {0, 1}) == 0) {
    return {};
  }
  return arrays;
}

// The ends of such rows go through the cache, and a line that is stored both ways is slow.
bool has_ragged_rows(Index length, Index width, DType type) {
  constexpr Index long_row = 16 * cache_line;
  return length % width != 0 && width * size_of(type) < cache_line &&
         length * size_of(type) < long_row;
}

// With much arithmetic between its loads, a core would otherwise keep too few of them under way.
std::set<int> prefetched_arrays(const Nest& nest, const Context& context) {
  std::set<int> arrays;
  for (const Footprint& footprint : footprints_of(nest, context.arrays)) {
    if (footprint.load >= 0 && !footprint.has_data && footprint.bytes(nest.extents) > largest_near)
      arrays.insert(footprint.access.buffer);
  }
  return arrays;
}

PartialResults partial_results(const Nest& nest, const Tiling& tiling, Context& context,
                               Tunables& tunables) {
  if (tiling.splits == 1) return {};
  const std::vector<int> reductions = nest.reductions();
  const bool are_sums = std::ranges::all_of(reductions, [&](int at) {
    return combiner_of(nest.body[at]) == Op::add && nest.body[at].type != boolean &&
           size_of(nest.body[at].type) == 4;
  });
  const bool are_scalars = tiling.lane_loop < 0 || nest.is_reduced[tiling.lane_loop];
  PartialResults partials;
  partials.are_atomic = tunables.choose_within("atomics", 0, {}, 0, are_sums && are_scalars ? 1 : 0,
                                               "atomics only add scalars of 32 bits") != 0;
  for (const int at : reductions) {
    partials.arrays.push_back(context.add_scratch(
        nest.body[at].type, (partials.are_atomic ? 1 : tiling.splits) * nest.volume(false)));
  }
  return partials;
}

Nest zeroing_nest(const std::vector<int>& arrays, const Context& context) {
  Nest nest{context.arrays[arrays[0]].shape, {false}, false, {}, {}, false};
  for (const int array : arrays) {
    nest.stores.push_back({{array, loop_indices(nest.extents), {}},
                           nest.body.literal(context.arrays[array].dtype, {})});
  }
  return nest;
}

Launches launches_of(const Nest& nest, const RegisterBlocks& blocks, Context& context,
                     KernelBuilder& builder) {
  const Index groups = product(blocks.digits());
  std::vector<int> partials;
  for (const int at : nest.reductions())
    partials.push_back(context.add_scratch(nest.body[at].type, groups));
  Launches launches{build_register_blocks(nest, blocks, partials, builder)};
  launches.back().bytes = compulsory_bytes(nest, context.arrays);
  if (!partials.empty())
    append(launches, schedule_nest(finishing_nest(nest, groups, partials), context));
  return launches;
}

bool has_neighbours(const Nest& nest, const Context& context) {
  return std::ranges::any_of(neighbourhoods_of(nest, context.arrays),
                             [](const Neighbourhood& one) { return one.loads.size() > 1; });
}

Launches launches_of(const Nest& given, const std::optional<WholeRuns>& whole, Context& context,
                     Tunables& tunables) {
  const Nest& nest = whole ? whole->nest : given;
  const bool is_gpu = context.device.kind == DeviceKind::gpu;
  KernelBuilder builder(context);
  builder.kernel.has_wide_addresses = chooses_wide_indices(nest, context, tunables);
  builder.joins_row_ends = whole.has_value();
  builder.loads_late = nest.body.size() > most_values_with_early_loads;
  const auto is_grid = [&](int array) { return context.arrays[array].row_pitch > 0; };
  const auto divisions = std::ranges::count_if(
      nest.live_values(), [&](int at) { return is_long_division(nest.body, at); });
  if (is_gpu && divisions > 0 &&
      (has_neighbours(nest, context) || std::ranges::any_of(nest.written(), is_grid)))
    builder.divide_evenly_if_free(divisions * product(nest.extents),
                                  static_cast<double>(compulsory_bytes(nest, context.arrays)));
  if (const std::optional<TileWalk> walk = TileWalk::chosen(nest, context, tunables)) {
    const Index group = is_gpu ? choose_group_size(context.device, tunables, 128) : 1;
    build_row(nest, context, walk->open(builder, context, group), builder);
    return {builder.finish(walk->groups(), group)};
  }
  if (std::optional<ScatterPlan> scatter = plan_scatter(nest, context, tunables)) {
    Launches launches = schedule_nest(scatter->first, context);
    append(launches, std::move(scatter->rest));
    return launches;
  }
  if (const std::optional<Sweep> sweep = choose_sweep(nest, context, tunables)) {
    Launch launch = build_sweep(nest, *sweep, whole ? whole->is_real : Guard(), builder);
    launch.bytes = compulsory_bytes(nest, context.arrays);
    return {std::move(launch)};
  }
  if (const std::optional<RegisterBlocks> blocks = choose_register_blocks(nest, context, tunables))
    return launches_of(nest, *blocks, context, builder);

  const std::set<int> uncached =
      is_gpu ? std::set<int>() : uncached_arrays(nest, context, tunables);
  const std::optional<ShiftedRows> aligned =
      tunables.given("inner_loop")
          ? std::nullopt
          : with_aligned_rows(nest, uncached, context.arrays, tunables.given("bypass_cache") == 1);
  Tiler tiler(aligned ? aligned->to_tile : nest, context, tunables);
  const Tiling tiling = is_gpu ? tiler.for_gpu() : tiler.for_cpu();
  // A 64-bit index lets the offsets of many neighbours be parts of their instructions.
  if (tiling.peels) builder.kernel.has_wide_addresses = true;
  if (tiling.lane_loop >= 0) {
    for (const int array : uncached) {
      builder.kernel.arrays[builder.pointer(array)].bypasses_caches =
          !has_ragged_rows(nest.extents[tiling.lane_loop], tiling.widths[tiling.lane_loop],
                           context.arrays[array].dtype);
    }
    builder.prefetched_arrays = prefetched_arrays(nest, context);
    if (nest.volume(true) == 1) builder.cached_bytes = largest_near;
  }
  const PartialResults partials = partial_results(nest, tiling, context, tunables);

  Launches launches;
  if (partials.are_atomic)
    launches = schedule_nest(zeroing_nest(partials.arrays, context), context);
  launches.push_back(
      build_nest(aligned ? aligned->nest : nest, context, tiling, builder, partials));
  launches.back().bytes = compulsory_bytes(nest, context.arrays);
  if (tiling.splits > 1) {
    const Index splits = partials.are_atomic ? 1 : tiling.splits;
    append(launches, schedule_nest(finishing_nest(nest, splits, partials.arrays), context));
  }
  return launches;
}

bool computes(const Nest& nest) {
  return std::ranges::any_of(nest.live_values(), [&](int at) {
    const Op op = nest.body[at].op;
    return op != Op::load && op != Op::literal && op != Op::holds && op != Op::select;
  });
}

Nest with_plain_loops(const Nest& given, const Context& context, Tunables& tunables) {
  Nest nest = reindexed(given, given.extents, given.is_reduced, loop_indices(given.extents));
  const bool is_cpu = context.device.kind == DeviceKind::cpu;
  if ((is_cpu || (nest.volume(true) > 1 && has_neighbours(nest, context))) && given.takes_choices &&
      !tunables.given("split") && !tunables.given("inner_loop"))
    nest = unroll_short_reductions(std::move(nest));
  // Points that only copy have nothing to share, and on a GPU their stores would split sectors.
  if (is_cpu || computes(nest)) nest = unroll_periods(std::move(nest), is_cpu);
  nest = merge_loops(std::move(nest), false);
  if (nest.loops() < 2 || tunables.choose("merge_loops", 1) != 0)
    nest = merge_loops(std::move(nest));
  return split_loops(std::move(nest), context.arrays);
}

}  // namespace

Launches schedule_nest(const Nest& given, Context& context) {
  if (given.stores.empty()) return {};
  if (std::optional<Launches> lines = schedule_lines(given, context)) return *std::move(lines);
  const Schedule no_choices;
  Decisions unheard;
  Tunables tunables = given.takes_choices ? context.tunables_for(given.written())
                                          : Tunables(no_choices, unheard, {});
  const Nest nest = with_plain_loops(given, context, tunables);
  const bool takes_runs =
      context.device.kind == DeviceKind::gpu && tunables.given("follow_tiles") != 1;
  const std::optional<WholeRuns> whole =
      takes_runs ? with_whole_runs(nest, context.arrays) : std::nullopt;
  return launches_of(nest, whole, context, tunables);
}

void build_nest_in_group(const Nest& given, Context& context, const IndexExpr& thread,
                         Index group_size, KernelBuilder& builder) {
  const Schedule alone{
      .all = {{"group_size", group_size}, {"box_points", 1}, {"split", 1}, {"band_rows", 0}}};
  Decisions unheard;
  Tunables tunables(alone, unheard, {});
  const Nest nest = with_plain_loops(given, context, tunables);
  Tiler tiler(nest, context, tunables);
  Tiling tiling = context.device.kind == DeviceKind::gpu ? tiler.for_gpu() : tiler.for_cpu();
  tiling.parallel.threads = group_size / tiling.reduced.threads;
  if (const Index steps = tiling.parallel.steps(); product(tiling.serial) < steps)
    tiling.serial = {steps};
  build_only_group(nest, context, std::move(tiling), thread, builder);
}

IndexExpr partial_address(const Nest& nest, const IndexExpr& split, const Indices& point) {
  IndexExpr address = split;
  for (int loop = 0; loop < nest.loops(); ++loop) {
    if (!nest.is_reduced[loop]) address = address * nest.extents[loop] + point[loop];
  }
  return address;
}

Nest finishing_nest(const Nest& nest, Index splits, const std::vector<int>& partials) {
  Nest finish{nest.extents, nest.is_reduced, false, {}, {}, false};
  for (int loop = 0; loop < nest.loops(); ++loop) {
    if (nest.is_reduced[loop]) finish.extents[loop] = 1;
  }
  const Indices point = loop_indices(finish.extents);
  const IndexExpr address = partial_address(nest, IndexExpr::loop(nest.loops(), splits), point);
  finish.extents.push_back(splits);
  finish.is_reduced.push_back(true);

  Cloner move(nest.body.values(), finish.body, point);
  const std::vector<int> reductions = nest.reductions();
  for (std::size_t at = 0; at < reductions.size(); ++at) {
    const Value& reduction = nest.body[reductions[at]];
    const int partial = finish.body.load({partials[at], {address}, {}}, reduction.type);
    move.pin(reductions[at],
             finish.body.add(reduction_of(combiner_of(reduction), reduction.type, partial)));
  }
  for (const Store& store : nest.stores) {
    if (store.once) finish.stores.push_back({move(store.access), move(store.value), true});
  }
  return finish;
}

}  // namespace tilewright::detail
