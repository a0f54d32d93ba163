// On a CPU, a group is one work-item that runs blocked loops over explicit vectors.
#include <algorithm>
#include <numeric>

#include "codegen/map_reduce/tiling.hpp"
#include "codegen/nest/neighbourhoods.hpp"

namespace tilewright::detail {
namespace {

constexpr Index points_worth_a_group = 16384;
constexpr Index rows_to_a_band = 16;  // as many walks through memory as a core's prefetcher follows

// Whether it is a map with so many guarded loads, as a stencil has, that they pay for a second copy
// of its code.
bool has_edges(const Nest& nest) {
  constexpr Index least_loads = 3;
  const auto is_guarded = [](const Access& load) { return !load.guard.always(); };
  return nest.volume(true) == 1 && !nest.in_order &&
         std::ranges::count_if(nest.loads(), is_guarded) >= least_loads;
}

// What one row of a map touches, if it takes neighbours from other planes. Rows that differ only
// within a plane count once.
std::optional<Index> bytes_around_a_row(const Nest& nest, int planes, int row,
                                        const std::vector<Buffer>& arrays) {
  Index bytes = 0;
  bool spreads = false;
  std::set<int> only_stored = nest.written();
  for (const Neighbourhood& one : neighbourhoods_of(nest, arrays)) {
    if (one.strides[row] == 0) continue;
    std::set<Shape> apart;
    for (const Shape& offset : one.offsets)
      apart.emplace(offset.begin(), offset.begin() + planes + 1);
    bytes += std::ssize(apart) * one.element_bytes;
    spreads = spreads || one.spreads_along(planes);
    only_stored.erase(nest.body[one.loads[0]].access.buffer);
  }
  for (const int array : only_stored) bytes += size_of(arrays[array].dtype);
  return spreads ? std::optional(bytes * nest.extents[row]) : std::nullopt;
}

}  // namespace

Tiling Tiler::for_cpu() {
  if (along_ >= 0) {
    Index bytes = 4;
    for (const Footprint& footprint : footprints_) {
      if (footprint.strides[along_] != 0) bytes = std::max(bytes, footprint.element_bytes);
    }
    // A stencil's short row is mostly ends, and narrower vectors leave more of it to its middle.
    const bool is_short = has_edges(nest_) && nest_.extents[along_] * bytes < 12 * cache_line;
    const Index fitting = std::min(
        (is_short ? std::max(context_.device.vector_bytes, cache_line / 2) : cache_line) / bytes,
        floor_power(nest_.extents[along_]));
    // A lane past the end could take its index from a reduction of nothing.
    const bool is_map = !nest_.in_order && nest_.volume(true) == 1;
    tiling_.widths[along_] =
        choose_width(fitting < 4 ? 1 : fitting, can_be_lanes(nest_, along_, is_map) ? 16 : 1);
    if (tiling_.widths[along_] > 1) tiling_.lane_loop = along_;
  }
  // A transposition uses up each cache line that it loads before it moves on.
  const int across = transposed_loop();
  const Index depth = across < 0 ? 1 : std::min<Index>(64, floor_power(nest_.extents[across]));
  const bool is_large = product(nest_.extents) >= 4 * points_worth_a_group;
  tiling_.peels = tiling_.lane_loop >= 0 && across < 0 && has_edges(nest_) &&
                  (is_large || tunables_.given("vector_width"));
  const std::vector<int> order = loop_order();
  if (across < 0 && tile_bands(order)) return tiling_;
  for (const int loop : order) {
    const Index run = loop == across ? depth : tiling_.widths[loop];
    tiling_.add_digit(nest_, loop, ceil_div(nest_.extents[loop], run));
  }
  if (across >= 0) tiling_.add_digit(nest_, across, depth);

  LoopGroup& parallel = tiling_.parallel;
  LoopGroup& reduced = tiling_.reduced;
  if (!nest_.in_order && reduced.count() >= 16) reduced.unroll = choose_unroll(4);
  const bool takes_bands = walks_long_columns();

  const Index width = product(tiling_.widths);
  const Index busy_groups = context_.device.compute_units * 8;
  const Index step_points = width * (takes_bands ? rows_to_a_band : reduced.count());
  const Index steps_to_a_group =
      std::clamp(parallel.steps() / busy_groups, ceil_div(points_worth_a_group, step_points),
                 ceil_div(16 * points_worth_a_group, step_points));
  // Loops that follow the digits need no division to find their indices.
  Index left = limit_parallel_loops() ? 1 : std::min(steps_to_a_group, parallel.steps());
  for (auto digit = parallel.digits.rbegin(); left > 1;) {
    const bool follows = digit != parallel.digits.rend() && *digit <= left;
    tiling_.serial.insert(tiling_.serial.begin(), follows ? *digit : floor_power(left));
    left = follows ? left / *digit++ : 1;
  }
  const Index groups = ceil_div(parallel.steps(), product(tiling_.serial));
  if (takes_bands) {
    choose_splits(reduced.steps(), ceil_div(rows_to_a_band, reduced.unroll));
  } else {
    choose_splits(groups < busy_groups / 2 ? ceil_div(busy_groups, groups) : 1,
                  ceil_div(points_worth_a_group, width * reduced.unroll));
  }
  return tiling_;
}

// A stencil uses each plane again for its neighbours. Where whole planes would have left the core's
// cache by then, a group takes a band of rows through many planes.
bool Tiler::tile_bands(const std::vector<int>& order) {
  constexpr Index fewest_rows = 16, fewest_planes = 32;  // fewer would mostly load their halo
  constexpr Index tallest_band = 4096;
  if (order.size() < 3 || !std::ranges::is_sorted(order) || tiling_.lane_loop != order.back() ||
      nest_.volume(true) > 1 || nest_.in_order)
    return false;
  const int row = order.back(), rows = row - 1, planes = row - 2;
  const std::optional<Index> bytes = bytes_around_a_row(nest_, planes, row, context_.arrays);
  if (!bytes) return false;
  const Index height = nest_.extents[rows], length = nest_.extents[planes];
  const Index grids = product({nest_.extents.begin(), nest_.extents.begin() + planes});
  const Index busy_groups = context_.device.compute_units * 8;
  const Index most_pieces = ceil_div(length, fewest_planes);
  const Index cached_rows = context_.device.core_cache_bytes() / *bytes;
  const Index shared_rows = height / ceil_div(busy_groups, grids * most_pieces);
  const Index usual = std::clamp(std::min(cached_rows / 2, shared_rows), fewest_rows, tallest_band);
  const bool pays = height > std::max(cached_rows, usual) && !tunables_.given("parallel_loops") &&
                    grids * most_pieces * ceil_div(height, usual) >= busy_groups / 2;
  const Index most =
      tunables_.choose("band_rows", pays ? usual : 0, {0, usual / 2, usual, 2 * usual});
  if (most == 0) return false;

  const Index band = even_piece(height, most), bands = ceil_div(height, band);
  // Groups are few and long, so each core should get as many as the others.
  const Index cores = context_.device.compute_units, unit = cores / std::gcd(cores, grids * bands);
  const Index pieces = ceil_div(ceil_div(busy_groups, grids * bands), unit) * unit;
  const Index depth = ceil_div(length, std::min(pieces, most_pieces));
  for (int loop = 0; loop < planes; ++loop) tiling_.add_digit(nest_, loop, nest_.extents[loop]);
  tiling_.add_digit(nest_, planes, ceil_div(length, depth));
  tiling_.add_digit(nest_, rows, bands);
  tiling_.serial = {depth, band, ceil_div(nest_.extents[row], tiling_.widths[row])};
  for (const int loop : {planes, rows, row})
    tiling_.add_digit(nest_, loop, tiling_.serial[loop - planes]);
  tiling_.walks_a_band = true;
  return true;
}

// Down whole columns of a large array, every load would miss the cache unforeseen.
bool Tiler::walks_long_columns() const {
  constexpr Index long_row = 1024, cached = 1 << 20;  // bytes
  if (along_ < 0 || tiling_.reduced_is_fast || nest_.in_order || nest_.passes() > 1) return false;
  const Index row = nest_.extents[along_] * element_bytes(along_);
  return row >= long_row && nest_.volume(true) >= 4 * rows_to_a_band &&
         row * nest_.volume(true) > cached &&
         std::ranges::any_of(footprints_, [&](const Footprint& footprint) {
           return footprint.elements(nest_.extents) == product(nest_.extents);
         });
}

// The loop of a map along which a large array is contiguous, if that is not the main one.
int Tiler::transposed_loop() const {
  if (along_ < 0 || nest_.volume(true) > 1) return -1;
  for (const Footprint& footprint : footprints_) {
    if (footprint.strides[along_] >= cache_line / 2 && footprint.loops[0] != along_ &&
        footprint.elements(nest_.extents) * 4 >= product(nest_.extents)) {
      return footprint.loops[0];
    }
  }
  return -1;
}

}  // namespace tilewright::detail
