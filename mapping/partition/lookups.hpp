// Looking up rows of a large table, such as an embedding, on tiles. A tile that holds some columns
// of every row needs only the indices. Where rows are cut, see owner_lookups.hpp.
#pragma once

#include "mapping/partition/plan.hpp"

namespace tilewright::detail {

// The load of a table with columns that has more rows than are worth copying, if the stage has one.
const Access* looked_up_table(const Stage&, const std::vector<Buffer>&);

// Cuts a table that has no layout by columns, and runs the lookup where the columns lie. If the
// results belong elsewhere, that stage is added, and the one that copies them is returned.
Stage beside_table(Stage, Plan&, std::vector<PlacedStage>& stages);

// Even blocks in which the marked axes are not cut.
Distribution blocks_along_others(const Shape&, const std::vector<bool>& is_whole, Index places);

// Makes the stage store its results densely in a buffer with the shape of its parallel loops.
// Returns the stage that copies them from there to where they went before.
Stage store_by_way_of(int buffer, DType, Stage&);

}  // namespace tilewright::detail
