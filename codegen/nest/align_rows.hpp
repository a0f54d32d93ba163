// A CPU stores past its caches only in whole lines. So each row of a map starts at the line that
// holds its first element, and the points before that one do nothing.
//
//   lines   |       |       |       |
//   row 0   o o o o o o o o o o .
//   row 1           . . o o o o o o o o o o
#pragma once

#include <optional>

#include "codegen/nest/nest.hpp"

namespace tilewright::detail {

struct ShiftedRows {
  Nest nest;
  Nest to_tile;  // with the same loops, and the plain indices that show its strides
};

// For the first store to one of `uncached`. Nothing if its rows are aligned already or, unless
// `always`, would lose by their longer ends, as short rows and a stencil's do. Only the most
// contiguous loop of the result can be lanes.
std::optional<ShiftedRows> with_aligned_rows(const Nest&, const std::set<int>& uncached,
                                             const std::vector<Buffer>&, bool always);

}  // namespace tilewright::detail
