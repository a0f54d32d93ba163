// Where accesses disagree on the order of the loops, a group takes a box of points that is long in
// the direction of each. Work-items follow one of them, and the others pass through local memory.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/map_reduce/staging.hpp"
#include "codegen/map_reduce/tiling.hpp"

namespace tilewright::detail {
namespace {

constexpr Index points_to_a_thread = 16, most_usual_points = 8192;

// The largest store of a map, which cannot be staged, or else the largest access.
const Footprint& lead_of(const Nest& nest, const std::vector<Footprint>& footprints) {
  return *std::ranges::max_element(footprints, {}, [&](const Footprint& footprint) {
    return std::pair(footprint.load < 0 && footprint.repeats, footprint.bytes(nest.extents));
  });
}

// All the loops, those along which the footprint's strides are shortest first.
std::vector<int> loops_along(const Footprint& footprint, const Nest& nest) {
  std::vector<int> loops = footprint.loops;
  for (int loop = nest.loops(); loop-- > 0;) {
    if (std::ranges::count(loops, loop) == 0) loops.push_back(loop);
  }
  return loops;
}

// What the first `points` points cover, when they walk `limits` in this order.
Shape first_points(Index points, const std::vector<int>& loops, const Shape& limits) {
  Shape box(limits.size(), 1);
  for (const int loop : loops) {
    box[loop] = std::min(points, limits[loop]);
    points = ceil_div(points, limits[loop]);
  }
  return box;
}

// Doubles one side after another, whichever is cheapest.
Shape best_box(Index points, const Nest& nest, const std::vector<Footprint>& footprints) {
  const auto cost = [&](const Shape& box) {
    double padding = 1;  // work-items past the end of a loop move nothing, but take some time
    for (int loop = 0; loop < nest.loops(); ++loop) {
      padding *= static_cast<double>(ceil_div(nest.extents[loop], box[loop]) * box[loop]) /
                 static_cast<double>(nest.extents[loop]);
    }
    return cost_of_box(box, nest, footprints) * std::pow(padding, 0.25);
  };
  const std::vector<int> loops = loops_along(lead_of(nest, footprints), nest);
  Shape box(loops.size(), 1);
  for (; points > 1; points /= 2) {
    std::optional<std::pair<double, Shape>> best;
    for (const int loop : loops) {
      if (box[loop] >= nest.extents[loop]) continue;
      Shape grown = box;
      grown[loop] *= 2;
      const double price = cost(grown);
      if (!best || price < best->first) best = {price, grown};
    }
    if (best) box = best->second;
  }
  return box;
}

// The loads that a warp would find in many short stretches, the worst first.
std::vector<Footprint> scattered_loads(const Nest& nest, std::vector<Footprint> footprints,
                                       const Shape& box, const Shape& of_warp) {
  const auto stretches = [&](const Footprint& footprint) {
    return footprint.stretches({of_warp.begin(), of_warp.end()}, nest.extents);
  };
  // A box may hold more than its points load, which another group could be storing.
  const auto is_stored = [&](const Footprint& load) {
    return std::ranges::any_of(
        nest.stores, [&](const Store& store) { return store.access.buffer == load.access.buffer; });
  };
  std::erase_if(footprints, [&](const Footprint& load) {
    return is_stored(load) || load.load < 0 || load.has_data || load.is_rare || !load.repeats ||
           stretches(load) <= 2 || static_cast<double>(load.bytes(of_warp)) >= 64 * stretches(load);
  });
  std::ranges::stable_sort(footprints, std::greater{}, [&](const Footprint& load) {
    return stretches(load) * static_cast<double>(load.elements(box));
  });
  footprints.resize(std::min<std::size_t>(footprints.size(), 6));
  return footprints;
}

Index staged_bytes(const Nest& nest, const std::vector<Footprint>& staged, const Shape& box) {
  Index bytes = 0;
  for (const Footprint& load : staged)
    bytes += staged_elements(load, box) * size_of(nest.body[load.load].type);
  return bytes;
}

}  // namespace

// One point, unless boxes waste much less than rows of consecutive points would.
Index Tiler::default_box_points(Index group) const {
  constexpr Index small = 1 << 15;
  if (product(nest_.extents) < small || along_ < 0) return 1;
  std::vector<int> loops = loops_along(lead_of(nest_, footprints_), nest_);
  std::ranges::stable_partition(loops, [&](int loop) { return loop == along_; });
  std::ranges::stable_partition(
      loops, [&](int loop) { return nest_.is_reduced[loop] == tiling_.reduced_is_fast; });
  const Shape row = first_points(4 * group, loops, nest_.extents);
  const Index points = std::min(group * affordable(points_to_a_thread), most_usual_points);
  const Shape box = best_box(points, nest_, footprints_);
  return cost_of_box(row, nest_, footprints_) > 1.2 * cost_of_box(box, nest_, footprints_) ? points
                                                                                           : 1;
}

// A sector that two groups each write a part of is also read from memory.
void Tiler::align_stores(int loop) {
  const Footprint& store = lead_of(nest_, footprints_);
  const IndexExpr& element = store.access.index[0];
  const Index sector = context_.device.gpu.sector_bytes / store.element_bytes;
  if (store.load >= 0 || !element.is_affine() || element.coefficient(loop) != 1 ||
      tiling_.staged.empty() || tiling_.box[loop] < 2 * sector ||
      nest_.extents[loop] <= tiling_.box[loop] ||
      std::ranges::any_of(
          tiling_.staged, [&](const Footprint& load) { return load.loops[0] == loop; }))
    return;
  const IndexExpr lead = (element - IndexExpr::loop(loop, nest_.extents[loop])) % sector;
  Shape wider = tiling_.box;
  wider[loop] += lead.bounds().max;
  if (lead == 0 || staged_bytes(nest_, tiling_.staged, wider) > context_.device.local_bytes) return;
  tiling_.lead = lead;
  tiling_.led_loop = loop;
}

void Tiler::tile_boxes(Index points, Index group) {
  if (footprints_.empty()) footprints_.push_back({.strides = Shape(nest_.extents.size())});
  std::vector<int> loops = loops_along(lead_of(nest_, footprints_), nest_);
  const bool reduces = nest_.volume(true) > 1;
  tiling_.reduced_is_fast = false;
  std::ranges::stable_partition(loops, [&](int loop) { return !nest_.is_reduced[loop]; });
  Index width = reduces ? 1 : choose_width(aligned_width(loops[0]), 16);

  const Index room = context_.device.local_bytes - 8 * group * std::ssize(nest_.reductions());
  Shape& box = tiling_.box;
  for (points = std::min(points, group * affordable(32));; points /= 2) {
    box = best_box(points, nest_, footprints_);
    width = std::min(width, box[loops[0]]);
    tiling_.staged = scattered_loads(nest_, footprints_, box,
                                     first_points(context_.device.gpu.warp * width, loops, box));
    if (staged_bytes(nest_, tiling_.staged, box) <= room || tiling_.staged.empty()) break;
  }
  tiling_.widths[loops[0]] = width;
  if (!reduces && width == 1) align_stores(loops[0]);

  // Boxes follow each other along the stores, or else along the worst load. If that has much
  // shorter rows, boxes that share its sectors are then under way together on both sides.
  const bool has_short_loads =
      tiling_.led_loop >= 0 &&
      nest_.extents[tiling_.staged[0].loops[0]] * 4 < nest_.extents[loops[0]];
  const bool follows_loads = !tiling_.staged.empty() &&
                             tunables_.choose("sort_loops", has_short_loads ? 0 : 1, {0, 1}) == 0;
  std::vector<int> outer = follows_loads ? loops_along(tiling_.staged[0], nest_) : loops;
  std::ranges::reverse(outer);
  std::ranges::reverse(loops);
  for (const int loop : outer) {
    const Index extent = nest_.extents[loop] + tiling_.staged_box()[loop] - box[loop];
    tiling_.add_digit(nest_, loop, ceil_div(extent, box[loop]));
  }
  for (const int loop : loops) {
    const Index runs = box[loop] / tiling_.widths[loop];
    tiling_.add_digit(nest_, loop, runs);
    (nest_.is_reduced[loop] ? tiling_.reduced : tiling_.parallel).unroll *= runs;
  }
  for (LoopGroup* walk : {&tiling_.parallel, &tiling_.reduced}) {
    walk->threads = std::min(group, walk->unroll);
    walk->unroll /= walk->threads;
    group /= walk->threads;
  }
}

}  // namespace tilewright::detail
