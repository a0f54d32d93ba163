// Picks the tile of the form for Hopper's warpgroups.
#include <algorithm>
#include <map>

#include "codegen/contraction/tensor_map.hpp"
#include "codegen/contraction/tile_grid.hpp"

namespace tilewright::detail {
namespace {

// The most sums of one warpgroup. Two share a larger tile.
constexpr Index sums_of_a_warpgroup = 128 * ptx_warpgroup;
constexpr Index most_stages = 8, barrier_bytes = 1024;

struct WarpgroupTile {
  Pair tile;
  double speed;  // an estimate, from the bytes that a product takes from the caches
};
constexpr WarpgroupTile warpgroup_tiles[] = {
    {{128, 256}, 1.0}, {{256, 128}, 0.98}, {{128, 128}, 0.9}, {{64, 256}, 0.8},
    {{256, 64}, 0.7},  {{64, 128}, 0.6},   {{128, 64}, 0.6},  {{64, 64}, 0.45}};

Index stages_that_fit(const Blocking& blocking, const DeviceTraits& device) {
  const Index stage = (blocking.tile[0] + blocking.tile[1]) * bank_bytes;
  return std::min((device.usable_local_bytes() - barrier_bytes) / stage, most_stages);
}

// In the time that a compute unit's tensor cores take for one product.
double warpgroup_time(const Contraction& contraction, const Blocking& blocking, double speed,
                      const DeviceTraits& device) {
  constexpr double products_to_an_instruction = 16, instructions_to_store = 4;
  const TileGrid grid(contraction, blocking);
  const auto real = [](Index value) { return static_cast<double>(value); };
  const Index sums = blocking.tile[0] * blocking.tile[1];
  const double rounds = real(ceil_div(grid.count(), device.compute_units));
  const double products = real(grid.share * blocking.k) / speed;
  const double epilogue =
      products_to_an_instruction * (instructions_to_store + real(epilogue_length(contraction)));
  // Warpgroups with a tile each take turns, and one multiplies while the other stores.
  double time = real(sums) * (sums > sums_of_a_warpgroup ? rounds * (products + epilogue)
                                                         : rounds * std::max(products, epilogue) +
                                                               std::min(products, epilogue));
  if (blocking.splits > 1) {
    const double partials = real(contraction.nest.volume(false) * blocking.splits);
    time += products_to_an_instruction *
            (device.gpu.launch_products +
             device.gpu.products_per_partial_sum * partials / real(device.compute_units));
  }
  return time;
}

// Best first.
std::vector<Blocking> warpgroup_candidates(const Contraction& contraction, Blocking blocking,
                                           const Context& context) {
  constexpr Index fewest_k_tiles = 4;
  // A factor that does not run along k takes a bulk copy for every 64 of its side.
  constexpr double speed_with_many_copies = 0.95;
  const DeviceTraits& device = context.device;
  std::multimap<double, Blocking> by_time;
  for (auto [tile, speed] : warpgroup_tiles) {
    for (const int side : {0, 1}) {
      if (tile[side] > 128 && blocking.copies_in_bulk[side] &&
          !runs_along_k(contraction, side, context.arrays))
        speed *= speed_with_many_copies;
    }
    blocking.tile = tile;
    blocking.splits = 1;
    blocking.stages = stages_that_fit(blocking, device);
    if (blocking.stages < 2) continue;
    const TileGrid grid(contraction, blocking);
    const Index fewest = ceil_div(contraction.k.size(), longest_tensor_chain);
    const Index to_fill =
        std::min(device.compute_units / grid.count(), grid.k_tiles / fewest_k_tiles);
    for (const Index splits : {fewest, std::max(fewest, to_fill)}) {
      blocking.splits = splits;
      by_time.emplace(warpgroup_time(contraction, blocking, speed, device), blocking);
    }
  }
  std::vector<Blocking> best;
  for (const auto& [time, one] : by_time) {
    if (std::ranges::count(best, one.tile, &Blocking::tile) == 0) best.push_back(one);
  }
  return best;
}

}  // namespace

std::optional<Blocking> choose_warpgroup_blocking(const Contraction& contraction, DType type,
                                                  const Context& context, Tunables& tunables) {
  constexpr std::size_t most_tiles_offered = 4;
  Blocking blocking{.k = bank_bytes / size_of(type),
                    .copies_async = true,
                    .tensor_type = type,
                    .uses_warpgroups = true};
  const bool may_copy_in_bulk = tunables.choose("bulk_copies", 1, {0}) != 0;
  for (const int side : {0, 1}) {
    blocking.copies_in_bulk[side] =
        may_copy_in_bulk && TensorMap::of(contraction, side, type, context.arrays);
    if (!blocking.copies_in_bulk[side] &&
        !comes_in_vectors(contraction, side, type, context.arrays))
      return std::nullopt;
  }
  const std::vector<Blocking> candidates = warpgroup_candidates(contraction, blocking, context);
  if (candidates.empty()) return std::nullopt;
  for (std::size_t at = 0; at < std::min(candidates.size(), most_tiles_offered); ++at) {
    const Blocking& one = candidates[at];
    tunables.offer({{"tile_rows", one.tile[0]},
                    {"tile_columns", one.tile[1]},
                    {"stages", one.stages},
                    {"depth_split", one.splits}});
  }

  const Pair usual = candidates.front().tile;
  const Pair wanted = {tunables.choose("tile_rows", usual[0]),
                       tunables.choose("tile_columns", usual[1])};
  const auto found = std::ranges::find(candidates, wanted, &Blocking::tile);
  blocking = found == candidates.end() ? candidates.front() : *found;
  for (const int side : {0, 1}) {
    if (wanted[side] == blocking.tile[side]) continue;
    tunables.refuse(side == 0 ? "tile_rows" : "tile_columns",
                    "the sides of a warpgroup's tile are 64, 128 or 256, and not both 256",
                    usual[side]);
  }
  const Index sharers = ceil_div(blocking.tile[0] * blocking.tile[1], sums_of_a_warpgroup);
  blocking.item = {blocking.tile[0] / sharers / ptx_warp, blocking.tile[1] / 4};
  blocking.stages = tunables.choose_within("stages", blocking.stages, {blocking.stages - 1}, 2,
                                           blocking.stages, "the k-tiles exceed local memory");
  blocking.splits = choose_splits(contraction, blocking, blocking.splits, tunables);
  return blocking;
}

}  // namespace tilewright::detail
