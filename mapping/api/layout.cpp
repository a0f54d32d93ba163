#include <algorithm>
#include <ostream>

#include "graph/base/error.hpp"
#include "graph/node/annotation.hpp"
#include "mapping/api/mapped_graph.hpp"

namespace tilewright {
namespace detail {

namespace {

Layout checked_layout(std::string_view op, LayoutRule rule) {
  const auto check_positive = [&](std::string_view what, const Shape& values) {
    if (std::ranges::all_of(values, [](Index value) { return value > 0; })) return;
    fail("{}: the {} is {}; every entry must be at least 1", op, what, text(values));
  };
  check_positive("grid", rule.grid);
  check_positive("block", rule.block);
  if (rule.grain < 1) fail("{}: the grain is {}; it must be at least 1", op, rule.grain);
  if (rule.min_per_tile < 0) fail("{}: min_per_tile is negative: {}", op, rule.min_per_tile);
  if (rule.first_tile < 0)
    fail("{}: the first tile is {}; tiles count from 0", op, rule.first_tile);
  return Internals::wrap<Layout>(std::make_shared<const LayoutRule>(std::move(rule)));
}

Distribution apply_linear(const LayoutRule& rule, const Shape& shape, Index tiles) {
  const Index size = product(shape), grains = ceil_div(size, rule.grain);
  const Index fewest = std::max<Index>(ceil_div(rule.min_per_tile, rule.grain), 1);
  Index places = std::clamp<Index>(grains / fewest, 1, tiles - rule.first_tile);
  // A short last grain may leave the last piece under the minimum.
  const Index last = size - rule.grain * even_cut(grains, places - 1, places);
  if (places > 1 && last < rule.min_per_tile) --places;
  return Distribution::linear(shape, rule.grain, places, rule.first_tile);
}

}  // namespace

Distribution apply_layout(std::string_view op, const Layout& layout, const Shape& shape,
                          Index tiles) {
  if (!Internals::node(layout)) fail("{}: the layout has been moved from", op);
  const LayoutRule& rule = *Internals::node(layout);
  if (rule.kind == LayoutRule::Kind::dram) return Distribution::on_one_place(shape, in_dram);
  if (rule.first_tile >= tiles) {
    fail("{}: tile {} is past the target, which has {} tiles", op, rule.first_tile, tiles);
  }
  if (rule.kind == LayoutRule::Kind::linear) return apply_linear(rule, shape, tiles);
  if (rule.grid.size() != shape.size()) {
    fail("{}: the grid {} does not suit the shape {}; give one entry per axis", op, text(rule.grid),
         text(shape));
  }
  Index room = tiles - rule.first_tile;
  for (const Index parts : rule.grid) room /= parts;
  if (room == 0) {
    fail("{}: the grid {} from tile {} reaches past the target, which has {} tiles", op,
         text(rule.grid), rule.first_tile, tiles);
  }
  if (rule.kind == LayoutRule::Kind::blocks) {
    return Distribution::blocks(shape, rule.grid, rule.first_tile);
  }
  const Shape strides = row_major_strides(rule.grid);
  Grid grid{{}, rule.first_tile};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    grid.axes.push_back(
        {.block = rule.block[axis], .parts = rule.grid[axis], .place_stride = strides[axis]});
  }
  return Distribution::of_grid(shape, std::move(grid));
}

bool is_linear(const Layout& layout) {
  const LayoutRule::Kind kind = Internals::node(layout)->kind;
  return kind == LayoutRule::Kind::linear || kind == LayoutRule::Kind::dram;
}

}  // namespace detail

using detail::fail;
using RuleKind = detail::LayoutRule::Kind;

Layout Layout::linear(Index grain, Index min_per_tile, Index first_tile) {
  return detail::checked_layout("Layout::linear",
                                {RuleKind::linear, first_tile, grain, min_per_tile});
}

Layout Layout::blocks(Shape grid, Index first_tile) {
  return detail::checked_layout(
      "Layout::blocks",
      {.kind = RuleKind::blocks, .first_tile = first_tile, .grid = std::move(grid)});
}

Layout Layout::block_cyclic(Shape block, Shape grid, Index first_tile) {
  if (block.size() != grid.size()) {
    fail("Layout::block_cyclic: the block {} and the grid {} must each have one entry per axis",
         detail::text(block), detail::text(grid));
  }
  return detail::checked_layout("Layout::block_cyclic", {.kind = RuleKind::block_cyclic,
                                                         .first_tile = first_tile,
                                                         .grid = std::move(grid),
                                                         .block = std::move(block)});
}

Layout Layout::dram() { return detail::checked_layout("Layout::dram", {RuleKind::dram}); }

std::ostream& operator<<(std::ostream& out, const Interval& interval) {
  return out << fmt::format("[{}, {})", interval.begin, interval.end);
}

Intervals cut_region(const Intervals& region, Index length, RegionCursor& cursor) {
  if (length < 0) fail("cut_region: the length is negative: {}", length);
  const auto size_of = [&](Index at) {
    if (region[at].end < region[at].begin) {
      fail("cut_region: [{}, {}) ends before it begins", region[at].begin, region[at].end);
    }
    return region[at].end - region[at].begin;
  };
  const Index count = std::ssize(region);
  RegionCursor next = cursor;
  if (next.interval < 0 || next.interval > count || next.offset < 0 ||
      next.offset > (next.interval < count ? size_of(next.interval) : 0)) {
    fail("cut_region: the cursor, at offset {} of interval {}, is outside a region of {} intervals",
         next.offset, next.interval, count);
  }
  Intervals piece;
  Index left = length;
  for (; next.interval < count; ++next.interval, next.offset = 0) {
    const Index begin = region[next.interval].begin + next.offset;
    const Index taken = std::min(left, size_of(next.interval) - next.offset);
    if (taken > 0) piece.push_back({begin, begin + taken});
    left -= taken;
    next.offset += taken;
    if (next.offset < size_of(next.interval)) break;
  }
  if (left > 0) {
    fail("cut_region: a piece of {} runs past the region's end; {} elements are left", length,
         length - left);
  }
  cursor = next.interval == count ? RegionCursor{0, 0, next.region + 1} : next;
  return piece;
}

}  // namespace tilewright
