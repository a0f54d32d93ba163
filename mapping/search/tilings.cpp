#include "mapping/search/tilings.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "mapping/layout/block_shapes.hpp"
#include "mapping/partition/alignment.hpp"

namespace tilewright::detail {
namespace {

// A grid on one chip.
struct Numbering {
  Shape parts, strides;
  Shape block = {};
  double rank = 0;
};

class Tiler {
 public:
  Tiler(const TilingRequest& request, const Hardware& hardware)
      : request_(request), hardware_(hardware) {}

  std::vector<Distribution> run() && {
    const Shape& shape = request_.shape;
    const auto elements = static_cast<double>(product(shape));
    // Links between chips are so slow that fewer chips are worth a look until tiles are very busy.
    constexpr double very_busy = 256;
    for (Index chips = hardware_.devices; chips > 1; chips = ceil_div(chips, 2)) {
      for (const Shape& grid : chip_grids(chips)) add(grid, hardware_.tiles_per_device);
      const auto tiles = static_cast<double>(chips * hardware_.tiles_per_device);
      if (elements > very_busy * request_.busy_elements * tiles) return std::move(found_);
    }
    constexpr Index few = 8;
    Index tiles = std::min(hardware_.tiles_per_device, product(shape));
    for (; tiles > 0; tiles = tiles > few ? std::max(tiles / 2, few) : tiles - 1) {
      add(Shape(shape.size(), 1), tiles);
      if (elements > request_.busy_elements * static_cast<double>(tiles)) break;
    }
    return std::move(found_);
  }

 private:
  [[nodiscard]] std::vector<Shape> chip_grids(Index chips) const {
    constexpr std::size_t most = 6;
    const Shape& shape = request_.shape;
    std::vector<Shape> grids = full_grids(shape, chips);
    const std::vector<double> reach(shape.size(), 1.0);
    std::ranges::stable_sort(grids, {}, [&](const Shape& grid) {
      return static_cast<double>(product(longest_block(shape, grid))) + halo_of(shape, grid, reach);
    });
    grids.resize(std::min(grids.size(), most));
    return grids;
  }

  // Each axis of the array goes either down the mesh's rows or along its columns.
  void add_meshes(const Shape& shape, Index tiles, std::vector<Numbering>& out) const {
    const Index width = std::ssize(hardware_.fabric.columns);
    const bool is_all = tiles == hardware_.tiles_per_device;
    const Index rows =
        is_all ? tiles / width
               : std::min(std::ssize(hardware_.fabric.rows), static_cast<Index>(std::sqrt(tiles)));
    constexpr std::size_t most_axes = 5;
    if (shape.size() > most_axes) return;
    for (unsigned along = 0; along < 1U << shape.size(); ++along) {
      Shape down = shape, across = shape;
      for (std::size_t axis = 0; axis < shape.size(); ++axis)
        ((along >> axis & 1U) != 0 ? down : across)[axis] = 1;
      const std::vector<Shape> inner_grids = full_grids(across, std::min(width, tiles / rows));
      for (const Shape& outer : full_grids(down, rows)) {
        for (const Shape& inner : inner_grids) {
          Numbering& mesh = out.emplace_back(inner, row_major_strides(inner));
          const Shape strides = row_major_strides(outer);
          for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            if (outer[axis] == 1) continue;
            mesh.parts[axis] = outer[axis];
            mesh.strides[axis] = strides[axis] * width;
          }
        }
      }
    }
  }

  [[nodiscard]] std::vector<Numbering> numberings(const Shape& shape, Index tiles) const {
    std::vector<Numbering> all;
    const auto add_row_major = [&](const Shape& grid) {
      all.push_back({grid, row_major_strides(grid)});
    };
    if (hardware_.fabric.has_routes()) add_meshes(shape, tiles, all);
    // On a large mesh, a numbering that ignores it is of use only where nothing travels.
    constexpr Index large_mesh = 1024;
    if (hardware_.fabric.has_routes() && tiles > large_mesh) {
      add_row_major(least_surface_grid(shape, tiles, std::vector<double>(shape.size())));
    } else {
      std::ranges::for_each(full_grids(shape, tiles), add_row_major);
    }
    return all;
  }

  void add(const Shape& chips, Index tiles) {
    const Shape on_chip = longest_block(request_.shape, chips);
    if (request_.grain > 1 && !on_chip.empty() && on_chip.back() > request_.grain) {
      add_in_grains(chips, on_chip, tiles, request_.grain);
    }
    add_in_grains(chips, on_chip, tiles, 1);
  }

  void add_in_grains(const Shape& chips, Shape on_chip, Index tiles, Index grain) {
    if (grain > 1) on_chip.back() = ceil_div(on_chip.back(), grain);
    std::vector<Numbering> ranked = numberings(on_chip, tiles);
    Shape parts(on_chip.size());
    for (Numbering& numbering : ranked) {
      numbering.block = longest_block(on_chip, numbering.parts);
      if (grain > 1)
        numbering.block.back() = std::min(numbering.block.back() * grain, request_.shape.back());
      std::ranges::transform(numbering.parts, chips, parts.begin(), std::multiplies());
      numbering.rank = request_.rank(numbering.block, parts);
    }
    std::ranges::stable_sort(ranked, {}, &Numbering::rank);
    ranked.resize(std::min(ranked.size(), request_.shortlist));
    const Shape chip_strides = row_major_strides(chips);
    for (const Numbering& numbering : ranked) {
      Grid grid;
      for (std::size_t axis = 0; axis < chips.size(); ++axis) {
        grid.axes.push_back({.block = numbering.block[axis],
                             .parts = numbering.parts[axis] * chips[axis],
                             .place_stride = numbering.strides[axis],
                             .group = numbering.parts[axis],
                             .group_stride = chip_strides[axis] * hardware_.tiles_per_device});
      }
      const Distribution tiling = Distribution::of_grid(request_.shape, std::move(grid));
      if (seen_.insert(tiling.hash()).second) found_.push_back(tiling);
    }
  }

  const TilingRequest& request_;
  const Hardware& hardware_;
  std::vector<Distribution> found_;
  std::unordered_set<std::size_t> seen_;
};

// Cuts every part of the axis into `count`, which lie `stride` places apart. An axis has two levels
// at most, so this fails unless the new one can be added or joined to the old.
bool subdivide(GridAxis& axis, Index count, Index stride) {
  if (axis.parts == 1 || stride * count == axis.place_stride) {
    axis.group *= count;
  } else if (axis.group == 0) {
    axis.group = count;
    axis.group_stride = axis.place_stride;
  } else {
    return false;
  }
  Shape cuts;
  for (Index part = 0; part < axis.parts; ++part) {
    const Index extent = axis.cuts[part + 1] - axis.cuts[part];
    for (Index piece = 0; piece < count; ++piece)
      cuts.push_back(axis.cuts[part] + even_cut(extent, piece, count));
  }
  cuts.push_back(axis.cuts.back());
  axis.cuts = std::move(cuts);
  axis.parts *= count;
  axis.place_stride = stride;
  return true;
}

// Outer axes are cut first, which keeps rows long.
void share_out(Grid& grid, Index count, Index stride) {
  std::vector<GridAxis*> axes;
  for (GridAxis& axis : grid.axes) axes.push_back(&axis);
  const auto pieces = [&](const GridAxis* axis) {
    return std::min(ceil_div(axis->cuts.back(), axis->parts), count);
  };
  std::ranges::stable_sort(axes, std::greater(), pieces);
  for (GridAxis* axis : axes) {
    if (pieces(axis) == 1 || subdivide(*axis, count, stride)) return;
  }
}

}  // namespace

std::vector<Distribution> tilings(const TilingRequest& request, const Hardware& hardware) {
  if (product(request.shape) <= 1) return {Distribution::on_one_place(request.shape, 0)};
  return Tiler(request, hardware).run();
}

std::vector<Distribution> even_tilings(const Shape& shape, const Hardware& hardware) {
  const auto peak = [](const Shape& block, const Shape&) {
    return static_cast<double>(product(block));
  };
  return tilings({shape, 1, 256, peak, 4}, hardware);
}

Index parts_on_a_chip(const GridAxis& axis, const Hardware& hardware) {
  const Index inner = axis.group > 0 ? axis.group : axis.parts;
  const auto fitting = [&](Index count, Index stride) {
    return std::clamp<Index>(
        ceil_div(hardware.tiles_per_device, std::max<Index>(std::abs(stride), 1)), 1, count);
  };
  const Index of_group = fitting(inner, axis.place_stride);
  return of_group < inner ? of_group : inner * fitting(axis.parts / inner, axis.group_stride);
}

std::optional<Distribution> moved_to(const Distribution& distribution, Index first,
                                     const Hardware& hardware) {
  if (!distribution.grid()) return std::nullopt;
  const auto [low, high] = distribution.grid()->place_bounds();
  if (first % hardware.tiles_per_device + high - low >= hardware.tiles_per_device)
    return std::nullopt;
  Grid grid = *distribution.grid();
  grid.first_place += first - low;
  return Distribution::of_grid(distribution.shape(), std::move(grid));
}

std::optional<Distribution> shared_among(const Distribution& loops, const Shape& shape,
                                         const Projection& projection) {
  auto beside = aligned(loops, identity_projection(loops.shape().size()), shape, projection);
  if (!beside || !is_blocked(loops) || !is_blocked(*beside)) return beside;
  Grid grid = *beside->grid();
  for (int loop = 0; loop < std::ssize(loops.shape()); ++loop) {
    const GridAxis& sharers = loops.grid()->axes[loop];
    // The block starts out on the sharers' first part, which holds their index 0.
    if (std::ranges::count(projection, loop, &AxisMap::source) > 0 || sharers.part_of(0) != 0)
      continue;
    if (sharers.group > 0) share_out(grid, sharers.parts / sharers.group, sharers.group_stride);
    share_out(grid, sharers.group > 0 ? sharers.group : sharers.parts, sharers.place_stride);
  }
  return Distribution::of_grid(shape, std::move(grid));
}

}  // namespace tilewright::detail
