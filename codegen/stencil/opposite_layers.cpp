#include "codegen/stencil/opposite_layers.hpp"

#include <algorithm>

namespace tilewright::detail {
namespace {

// On each axis they are level with each other, or lie at its two ends.
bool are_opposite(const StencilPart& a, const StencilPart& b) {
  for (int axis = 0; axis < grid_rank; ++axis) {
    const auto [low, high] = std::minmax(a.region, b.region, [&](const Box& one, const Box& other) {
      return one.begin[axis] < other.begin[axis];
    });
    const Index extent = a.pipeline.grid[axis];
    const bool are_level = low.begin[axis] == high.begin[axis] && low.end[axis] == high.end[axis];
    if (!are_level && (low.end[axis] * 3 > extent || high.begin[axis] * 3 < extent * 2))
      return false;
  }
  return true;
}

void share_device(std::span<PlannedPart> layers, const TileWishes& wishes, Context context) {
  const auto count = std::ssize(layers);
  context.device.compute_units = std::max<Index>(context.device.compute_units / count, 1);
  const auto size = [](const PlannedPart& layer) { return layer.part.region.volume(); };
  const auto tile =
      choose_gpu_tile(std::ranges::max_element(layers, {}, size)->part, wishes, context);
  std::vector<CostedTile> tiles;
  double cost = 0;
  for (const PlannedPart& layer : layers) {
    const auto own = tile ? cost_of_gpu_tile(layer.part, tile->shape, context) : std::nullopt;
    if (!own) return;
    tiles.push_back(*own);
    cost += own->cost;
  }
  if (cost >= cost_of(layers)) return;
  for (Index at = 0; at < count; ++at) {
    layers[at].shape = tiles[at].shape;
    layers[at].shape.planes = wishes.planes.value_or(tiles[at].shape.planes);
    layers[at].cost = tiles[at].cost;
    layers[at].shares_launch = at > 0;
  }
}

}  // namespace

void join_opposite_layers(std::vector<PlannedPart>& parts, const TileWishes& wishes,
                          const Context& context) {
  for (auto first = parts.begin(); first != parts.end();) {
    const auto past = std::stable_partition(first + 1, parts.end(), [&](const PlannedPart& other) {
      return are_opposite(first->part, other.part);
    });
    if (past - first > 1) share_device({first, past}, wishes, context);
    first = past;
  }
}

}  // namespace tilewright::detail
