#include "codegen/map_reduce/follow_tiles.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace tilewright::detail {

std::optional<TileWalk> TileWalk::chosen(const Nest& nest, const Context& context,
                                         Tunables& tunables) {
  if (tunables.choose("follow_tiles", 0) == 0) return std::nullopt;
  const auto store = std::ranges::find_if(nest.stores, [&](const Store& one) {
    return context.tiles.contains(context.known_as(one.access.buffer));
  });
  TileWalk walk;
  const std::string obstacle =
      store == nest.stores.end()
          ? "a temporary has no tiles"
          : walk.find_digits(nest, store->access, parts_of(context.arrays[store->access.buffer]));
  if (!obstacle.empty()) {
    tunables.refuse("follow_tiles", obstacle, 0);
    return std::nullopt;
  }
  const Tiles& tiles = context.tiles.at(context.known_as(store->access.buffer));
  walk.find_regions(tiles.distribution, tiles.held);
  return walk;
}

// Says why the point cannot be told from the stored element, if it cannot.
std::string TileWalk::find_digits(const Nest& nest, const Access& store, Index parts) {
  const IndexExpr& address = store.index[0];
  if (!address.is_affine()) return "the destination is not a strided box";
  loops_ = nest.loops();
  for (int loop = 0; loop < loops_; ++loop) {
    const Index stride = address.coefficient(loop) / parts;
    if ((stride == 0) != nest.is_reduced[loop])
      return "its reductions cross the tiles it stores to";
    if (stride != 0) digits_.push_back({loop, nest.extents[loop], stride});
  }
  std::ranges::sort(digits_, {}, [](const Digit& digit) { return std::abs(digit.stride); });
  for (const Digit& digit : digits_) {
    if (std::abs(digit.stride) < span_) return "the destination's axes interleave";
    span_ += std::abs(digit.stride) * (digit.extent - 1);
  }
  std::ranges::reverse(digits_);
  first_ = floor_div(address.bounds().min, parts);
  return "";
}

void TileWalk::find_regions(const Distribution& distribution, const Box& held) {
  const Shape shape = held.extents();
  distribution.for_each_owner(held, [&](Index tile, const Box& box) {
    // Axes that the box covers whole join the one before them in a region.
    const Shape extents = box.extents();
    std::size_t outer = shape.size();
    Index length = 1;
    while (outer > 0) {
      length *= extents[--outer];
      if (extents[outer] < shape[outer]) break;
    }
    for (Index region = 0; region * length < box.volume(); ++region) {
      Index start = -first_;
      Index pitch = 1;
      Index rest = region * length;
      for (std::size_t axis = shape.size(); axis-- > 0; pitch *= shape[axis]) {
        start += (box.begin[axis] - held.begin[axis] + rest % extents[axis]) * pitch;
        rest /= extents[axis];
      }
      // A guarded store may pass an end of its array, at points where the nest's others still
      // count.
      const bool is_first = start == -first_, is_last = start + length == held.volume() - first_;
      const Index begin = is_first ? 0 : std::max<Index>(start, 0);
      const Index end = is_last ? span_ : std::min(start + length, span_);
      if (begin >= end) continue;
      Shape& ends = regions_[tile];
      if (!ends.empty() && ends.back() == begin) {
        ends.back() = end;
      } else {
        ends.insert(ends.end(), {begin, end});
      }
    }
  });
}

Indices TileWalk::open(KernelBuilder& builder, Context& context, Index group_size) const {
  // The table says where in itself each group's regions start, and then holds them.
  Shape table(groups() + 1, groups() + 1);
  for (std::size_t group = 0; const auto& [tile, ends] : regions_) {
    table.insert(table.end(), ends.begin(), ends.end());
    table[++group] = std::ssize(table);
  }
  const int array = context.add_scratch(i64, std::ssize(table));
  const Index entries = std::ssize(table);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(table));
  const int regions =
      builder.table(array, std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end()));
  const IndexExpr group = builder.group(groups()), thread = builder.thread(group_size);
  const IndexExpr region =
      builder.open_loop("region", builder.element(regions, group),
                        builder.element(regions, group + 1), {.step = 2, .extent = entries});
  const ir::Expr begin =
      ir::arithmetic(Op::add, builder.element(regions, region), ir::index(thread));
  IndexExpr rest = builder.open_loop("offset", begin, builder.element(regions, region + 1),
                                     {.step = group_size, .extent = span_});
  Indices point(loops_);
  Guard is_stored;
  for (const auto& [loop, extent, stride] : digits_) {
    const IndexExpr digit = rest / std::abs(stride);
    rest = rest % std::abs(stride);
    is_stored.require_within(digit, 0, extent);
    point[loop] = stride > 0 ? digit : IndexExpr(extent - 1) - digit;
  }
  is_stored.require(rest * -1);
  if (!is_stored.always()) builder.open(ir::holds(is_stored));
  return point;
}

}  // namespace tilewright::detail
