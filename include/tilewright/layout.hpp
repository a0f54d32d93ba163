// Rules that deal elements to tiles, and the interval lists that describe the outcome.
#pragma once

#include <memory>

#include <tilewright/types.hpp>

namespace tilewright {

namespace detail {
struct LayoutRule;
}

// A rule that deals a view's elements to tiles. Tiles are numbered row-major over `grid`.
class Layout {
 public:
  // Consecutive pieces of the flattened view, as even as whole grains and the minimum allow.
  [[nodiscard]] static Layout linear(Index grain = 1, Index min_per_tile = 1, Index first_tile = 0);
  // Part p of an axis of n elements starts at n * p / parts.
  [[nodiscard]] static Layout blocks(Shape grid, Index first_tile = 0);
  // Index i is in part (i / block) % grid.
  [[nodiscard]] static Layout block_cyclic(Shape block, Shape grid, Index first_tile = 0);
  // Off chip, interleaved over the target's channels. Tiles stream what they need of it.
  [[nodiscard]] static Layout dram();

 private:
  friend detail::Internals;
  Layout() = default;
  std::shared_ptr<const detail::LayoutRule> node_;
};

struct Interval {
  Index begin, end;
  bool operator==(const Interval&) const = default;
};
using Intervals = std::vector<Interval>;  // positions in a view's own flattened order

std::ostream& operator<<(std::ostream&, const Interval&);

struct RegionCursor {
  Index interval = 0, offset = 0, region = 0;
};
// The next `length` elements of `region`. At its end the cursor moves to {0, 0, region + 1}.
Intervals cut_region(const Intervals& region, Index length, RegionCursor&);

}  // namespace tilewright
