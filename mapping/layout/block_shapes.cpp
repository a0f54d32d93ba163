#include "mapping/layout/block_shapes.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace tilewright::detail {
namespace {

// The fewest parts that leave the longest block as short as `parts` does.
Index fewest_parts(Index extent, Index parts) { return ceil_div(extent, ceil_div(extent, parts)); }

// Useful counts for one axis: each a factor `growth` above the last, and those that divide
// `places`.
Shape counts_for(Index extent, Index places, double growth) {
  Shape counts;
  const Index most = std::min(extent, places);
  for (Index count = 1; count < most;
       count = std::max(count + 1, static_cast<Index>(static_cast<double>(count) * growth))) {
    counts.push_back(count);
  }
  counts.push_back(most);
  for (Index divisor = 2; divisor * divisor <= places; ++divisor) {
    if (places % divisor != 0) continue;
    counts.insert(counts.end(), {std::min(divisor, most), std::min(places / divisor, most)});
  }
  for (Index& count : counts) count = fewest_parts(extent, count);
  std::ranges::sort(counts);
  counts.erase(std::unique(counts.begin(), counts.end()), counts.end());
  return counts;
}

bool is_full(const Shape& shape, const Shape& grid, Index places) {
  const Index used = product(grid);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (fewest_parts(shape[axis], places / (used / grid[axis])) > grid[axis]) return false;
  }
  return true;
}

}  // namespace

std::vector<Shape> full_grids(const Shape& shape, Index places) {
  std::vector<Shape> grids = {Shape(shape.size(), 1)};
  if (product(shape) <= 1) return grids;
  // The longest axes are enough to cut, and the very longest takes what the others leave.
  constexpr std::size_t most_axes = 5;
  std::vector<std::size_t> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](std::size_t axis) { return shape[axis]; });
  std::erase_if(axes, [&](std::size_t axis) { return shape[axis] == 1; });
  axes.resize(std::min(axes.size(), most_axes));
  const double growth = std::pow(static_cast<double>(places), std::pow(4.0, axes.size()) / 8192);
  for (std::size_t next = axes.size(); next-- > 0;) {
    const std::size_t axis = axes[next];
    std::vector<Shape> finer;
    for (Shape& grid : grids) {
      const Index left = places / product(grid);
      for (const Index count : next == 0 ? Shape{fewest_parts(shape[axis], left)}
                                         : counts_for(shape[axis], left, growth)) {
        grid[axis] = count;
        finer.push_back(grid);
      }
    }
    grids = std::move(finer);
  }
  std::vector<Shape> full;
  std::ranges::copy_if(grids, std::back_inserter(full),
                       [&](const Shape& grid) { return is_full(shape, grid, places); });
  if (full.empty()) full = std::move(grids);
  std::ranges::sort(full, std::greater());
  return full;
}

Shape longest_block(const Shape& shape, const Shape& grid) {
  Shape block(shape.size());
  std::ranges::transform(shape, grid, block.begin(), ceil_div);
  return block;
}

double halo_of(const Shape& shape, const Shape& grid, const std::vector<double>& reach) {
  const Shape block = longest_block(shape, grid);
  double halo = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (block[axis] == 0) return 0;
    const Index faces = std::min<Index>(grid[axis] - 1, 2), face = product(block) / block[axis];
    halo += reach[axis] * static_cast<double>(faces * face);
  }
  return halo;
}

Shape least_surface_grid(const Shape& shape, Index places, const std::vector<double>& reach) {
  Shape best;
  double least = std::numeric_limits<double>::infinity();
  for (const Shape& grid : full_grids(shape, places)) {
    const double load =
        static_cast<double>(product(longest_block(shape, grid))) + halo_of(shape, grid, reach);
    if (load < least) best = grid;
    least = std::min(least, load);
  }
  return best;
}

Distribution even_blocks(const Shape& shape, Index places) {
  const std::vector<double> slight(shape.size(), 1.0 / 16);
  return Distribution::blocks(shape, least_surface_grid(shape, places, slight));
}

Index typical_place(const Distribution& distribution) {
  const Grid* grid = distribution.grid();
  if (!is_blocked(distribution))
    return distribution.run_at(product(distribution.shape()) / 2).place;
  Index place = grid->first_place;
  for (const GridAxis& axis : grid->axes) {
    const auto merit = [&](Index part) {
      return std::pair(axis.cuts[part + 1] - axis.cuts[part], -std::abs(2 * part + 1 - axis.parts));
    };
    Index best = 0;
    for (Index part = 1; part < axis.parts; ++part) best = merit(part) > merit(best) ? part : best;
    place += axis.place_of(best);
  }
  return place;
}

}  // namespace tilewright::detail
