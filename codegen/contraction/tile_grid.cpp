#include "codegen/contraction/tile_grid.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace tilewright::detail {
namespace {

// Groups that run together cover a band of tiles, whose factors stay in the cache.
constexpr Index widest_band = 16, narrowest_band = 8;

}  // namespace

TileGrid::TileGrid(const Contraction& whole, const Blocking& cut)
    : contraction(whole),
      blocking(cut),
      tiles{ceil_div(whole.size(0), cut.tile[0]), ceil_div(whole.size(1), cut.tile[1])},
      k_tiles(ceil_div(whole.k.size(), cut.k)),
      share(ceil_div(k_tiles, cut.splits)) {}

Loaders TileGrid::loaders(KernelBuilder& builder, Index threads,
                          const std::vector<Buffer>& arrays) const {
  return {KTileLoader(builder, "row_tiles", contraction, blocking, 0, threads, arrays),
          KTileLoader(builder, "column_tiles", contraction, blocking, 1, threads, arrays)};
}

GroupPlace TileGrid::place(KernelBuilder& builder, const IndexExpr& number,
                           const IndexExpr& thread) const {
  const int fast = tiles[0] < tiles[1] ? 0 : 1;
  // They read least if they cover a square, so a band along a tile's long side is narrow.
  const bool is_long = blocking.uses_warpgroups && blocking.tile[fast] > blocking.tile[1 - fast];
  Index band = std::gcd(tiles[fast], is_long ? narrowest_band : widest_band);
  if (band < narrowest_band) band = tiles[fast];
  const Indices digits = unflatten(number, {contraction.batch.size(), blocking.splits,
                                            tiles[fast] / band, tiles[1 - fast], band});
  GroupPlace found{thread, builder.define("batch", digits[0])};
  found.split = builder.define("split", digits[1]);
  found.tile[fast] = builder.define("fast_tile", digits[2] * band + digits[4]);
  found.tile[1 - fast] = builder.define("slow_tile", digits[3]);
  return found;
}

std::pair<Indices, std::array<Guard, 2>> TileGrid::point(
    const GroupPlace& at, const std::array<IndexExpr, 2>& position) const {
  Indices loops(contraction.nest.extents.size());
  contraction.batch.place(at.batch, loops);
  std::array<Guard, 2> exists;
  for (const int side : {0, 1}) {
    const IndexExpr free = at.tile[side] * blocking.tile[side] + position[side];
    contraction.factors[side].free.place(free, loops);
    exists[side].require_within(free, 0, contraction.size(side));
  }
  return {std::move(loops), std::move(exists)};
}

void TileGrid::store(KernelBuilder& builder, const GroupPlace& at, const std::vector<TileSum>& sums,
                     int partials) const {
  std::vector<Store> stores;
  for (auto [position, value] : sums) {
    const auto [where, exists] = point(at, position);
    if (builder.body[value].type != contraction.type())
      value = builder.body.op(Op::cast, contraction.type(), value);
    std::ranges::move(
        stores_of(contraction, builder.body, value, where, exists, partials, at.split),
        std::back_inserter(stores));
  }
  builder.write(stores);
}

}  // namespace tilewright::detail
