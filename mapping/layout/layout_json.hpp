// A distribution over tiles in JSON, as graph files and mapping dumps hold it.
#pragma once

#include "graph/base/json.hpp"
#include "mapping/layout/distribution.hpp"

namespace tilewright::detail {

// A grid, a linear rule, DRAM, or else a list of boxes that leaves out what is unmapped.
std::string layout_json(const Distribution&);

// What a layout is read for. Errors quote the name.
struct LayoutSubject {
  std::string name;
  Shape shape;
  Index tiles = 1;

  [[noreturn]] void refuse(const JsonField&, std::string_view problem) const;
  void check_tile(const JsonField&, Index tile) const;
};
Distribution read_layout(const JsonField&, const LayoutSubject&);

}  // namespace tilewright::detail
