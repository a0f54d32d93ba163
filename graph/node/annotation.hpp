// What a user can say of a formula besides its value.
#pragma once

#include <optional>
#include <string>

#include <tilewright/types.hpp>

namespace tilewright::detail {

struct TileRange {
  Index first = 0, count = 1;

  [[nodiscard]] Index end() const { return first + count; }
  [[nodiscard]] bool contains(const TileRange& other) const {
    return first <= other.first && other.end() <= end();
  }
  friend auto operator<=>(const TileRange&, const TileRange&) = default;
};

// What lies behind a Layout.
struct LayoutRule {
  enum class Kind { linear, blocks, block_cyclic, dram };
  Kind kind = Kind::linear;
  Index first_tile = 0, grain = 1, min_per_tile = 1;
  Shape grid = {}, block = {};

  friend bool operator==(const LayoutRule&, const LayoutRule&) = default;
};

// As a primitive it is the identity of its one input.
struct Annotation {
  std::string name = {};
  std::optional<TileRange> tiles = {};
  std::optional<LayoutRule> layout = {};
  bool stops_gradient = false;
};

std::string_view name_of(LayoutRule::Kind);
std::string text(const TileRange&);
std::string text(const LayoutRule&);
std::string text(const Annotation&);  // its parts, between commas

}  // namespace tilewright::detail
