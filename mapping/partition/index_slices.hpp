// Indexing by data, when a place cannot hold all that it would fetch. The indices of a scatter, or
// the table of a lookup, then pass by in slices, each in a phase of its own.
#pragma once

#include "mapping/partition/plan.hpp"

namespace tilewright::detail {

// Of the part of a table on tiles that one point must fetch to look in it. 0 for any other value.
Index bytes_in_reach(const Value&, const Stage&, const std::vector<Buffer>&);

// 1 if the bytes fit whole, or if so many slices would be too slow to plan.
Index slices_to_fetch(Index bytes, const Places&);

// The scatter as several, in the order of its indices, so that the values stay the same. Empty if
// the stage is no scatter, or is best left whole.
std::vector<Stage> scatter_in_slices(const Stage&, const std::vector<Buffer>&, const Places&);

}  // namespace tilewright::detail
