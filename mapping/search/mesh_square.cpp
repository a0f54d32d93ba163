#include "mapping/search/mesh_square.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <vector>

#include "mapping/cost/compute_cost.hpp"

namespace tilewright::detail {
namespace {

// Each of `side` steps joins two multicasts, and multiplies the blocks that they bring.
double cycles_on_square(const Stage& product, const StageCost& cost, Index side,
                        const Hardware& hardware) {
  Shape block;
  for (const Index extent : product.extents) block.push_back(ceil_div(extent, side));
  return static_cast<double>(side) * (2 * hardware.fabric.route_cycles +
                                      hardware.core.stage_cycles + cost.cycles(Box::whole(block)));
}

Index best_side(const std::vector<const Stage*>& products, const std::vector<Buffer>& buffers,
                const Hardware& hardware) {
  Index longest = std::min(std::ssize(hardware.fabric.columns), std::ssize(hardware.fabric.rows));
  for (const Stage* product : products)
    longest = std::min(longest, std::ranges::min(product->extents));
  std::vector<double> cycles(longest);
  for (const Stage* product : products) {
    const StageCost cost(*product, buffers, hardware.core);
    for (Index side = 1; side <= longest; ++side)
      cycles[side - 1] += cycles_on_square(*product, cost, side, hardware);
  }
  return std::ranges::min_element(cycles) - cycles.begin() + 1;
}

Distribution on_square(const Shape& shape, Index side, bool is_transposed, const Fabric& fabric) {
  Grid grid = *Distribution::blocks(shape, {side, side}).grid();
  grid.axes[is_transposed ? 1 : 0].place_stride = std::ssize(fabric.columns);
  grid.axes[is_transposed ? 0 : 1].place_stride = 1;
  return Distribution::of_grid(shape, std::move(grid));
}

}  // namespace

std::map<int, Distribution> layouts_on_a_square(const Lowered& lowered, const Hardware& hardware) {
  if (!hardware.fabric.has_routes() || hardware.devices > 1 || hardware.tiles() < large_mesh)
    return {};
  std::vector<const Stage*> products;
  std::map<int, bool> is_transposed;  // [buffer]
  bool is_plain = true;
  for (const Stage& stage : lowered.blocks | std::views::join) {
    if (!stage.combiner) continue;
    is_plain = is_plain && stage.parallel == 2 && stage.extents.size() == 3;
    products.push_back(&stage);
    for_each_access(stage, [&](const Access& access) {
      const std::optional<Projection> axes = as_projection(access.index);
      is_plain = is_plain && axes && axes->size() == 2;
      // The result's rows go down the mesh, and its columns across.
      if (is_plain)
        is_transposed.emplace(access.buffer, (*axes)[0].source == 1 || (*axes)[1].source == 0);
    });
  }
  if (!is_plain || products.empty()) return {};
  const Index side = best_side(products, lowered.buffers, hardware);
  if (side * side < large_mesh) return {};
  std::map<int, Distribution> layouts;
  for (int buffer = 0; buffer < std::ssize(lowered.buffers); ++buffer) {
    const Buffer& array = lowered.buffers[buffer];
    if (array.storage && array.shape.size() == 2 && std::ranges::min(array.shape) >= side)
      layouts[buffer] = on_square(array.shape, side, is_transposed[buffer], hardware.fabric);
  }
  return layouts;
}

}  // namespace tilewright::detail
