// Which place owns each element of an array. A place is a tile, or a device of some rank.
#pragma once

#include <functional>
#include <memory>

#include "graph/box.hpp"

namespace tilewright::detail {

// How one axis is dealt into parts.
struct GridAxis {
  Shape cuts;       // part p is [cuts[p], cuts[p + 1]), and may be empty; unused when cyclic
  Index block = 0;  // when positive the axis is cyclic: index i is in part (i / block) % parts
  Index parts = 1;
  Index place_stride = 0;  // may be negative
  bool operator==(const GridAxis&) const = default;
};

// The element in parts (p0, p1, ...) belongs to first_place + Σ p · place_stride, and no two
// combinations of parts share a place.
struct Grid {
  std::vector<GridAxis> axes;
  Index first_place = 0;
  bool operator==(const Grid&) const = default;
};

struct OwnedBox {
  Index place;
  Box box;
  bool operator==(const OwnedBox&) const = default;
};

// How evenly an array lies on its places.
struct Spread {
  Index peak = 0;  // elements on the fullest place
  Index places = 0;
  Index runs = 0;                                       // maximal row-major stretches on one place
  [[nodiscard]] bool better_than(const Spread&) const;  // lower peak, more places, fewer runs
};

// A cheap, immutable handle that gives every element an owner. Rules stay rules, so that cost
// follows the description and not the number of elements or places.
class Distribution {
 public:
  Distribution() = default;  // a placeholder
  static Distribution on_one_place(Shape, Index place);
  static Distribution of_grid(Shape, Grid);
  static Distribution blocks(Shape, const Shape& grid, Index first_place = 0);
  // Consecutive pieces of the flattened array, in whole grains, on `places` consecutive places.
  static Distribution linear(Shape, Index grain, Index places, Index first_place = 0);
  static Distribution listed(Shape, std::vector<OwnedBox>);  // disjoint, and covering the shape
  static Distribution replicated(Shape, Index places);       // each place owns a copy of it all

  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] bool is_replicated() const;
  [[nodiscard]] const Grid* grid() const;  // null unless it is one; so are one place and 1-D linear

  [[nodiscard]] std::vector<Index> places() const;          // that own something, rising
  [[nodiscard]] std::vector<Box> owned(Index place) const;  // disjoint, none empty, a fixed order
  // Cuts `box` into parts that each lie within one of their owner's boxes. Replicas: place 0's.
  void for_each_owner(const Box& box, const std::function<void(Index place, const Box&)>&) const;
  [[nodiscard]] Spread spread() const;

  // Each point of `domain` goes with the element that it projects to, or with the nearest one when
  // that lies outside. No two axes share a source. Grids stay grids, and an identity changes
  // nothing.
  [[nodiscard]] Distribution pull_back(const Shape& domain, const Projection&) const;

  [[nodiscard]] std::string text() const;  // the rule, such as "blocks [4, 2] from 0"
  // True only for equal owners and boxes; equal ones that were built differently may compare
  // unequal.
  bool operator==(const Distribution&) const;

  struct Rule;

 private:
  explicit Distribution(std::shared_ptr<const Rule> rule) : rule_(std::move(rule)) {}
  std::shared_ptr<const Rule> rule_;
};

// At most `places` blocks with the lowest peak, and of those the least surface.
Distribution even_blocks(const Shape&, Index places);

}  // namespace tilewright::detail
