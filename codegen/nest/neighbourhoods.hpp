// A nest's loads, sorted into those that read one array around each point.
#pragma once

#include "codegen/nest/nest.hpp"

namespace tilewright::detail {

struct Neighbourhood {
  std::vector<int> loads;
  std::vector<Shape> offsets;  // [load, loop], from the first load
  Shape strides;               // [loop], in real numbers
  Index element_bytes;

  [[nodiscard]] int leader() const;  // the load that is farthest ahead
  [[nodiscard]] bool spreads_along(int loop) const;
  // How many elements a box of points loads, if the last loop's come in runs of `unit`.
  [[nodiscard]] Index elements(const Shape& box, Index unit = 1) const;
};

// Rare loads are left out, and so are those at positions that are data or have a division.
std::vector<Neighbourhood> neighbourhoods_of(const Nest&, const std::vector<Buffer>&);

}  // namespace tilewright::detail
