// Placing stages with a line op. A place runs whole lines, or a stretch that starts from carries.
#pragma once

#include "mapping/partition/plan.hpp"

namespace tilewright::detail {

// Blocks of an array that leave the axis uncut.
Distribution whole_lines(const Shape&, int axis, Index places);

// Whether the stage can store to a buffer with these owners, and needs no temporary.
bool suits_lines(const Stage&, const Distribution& owners);

// The stage's stored buffer has been placed.
void place_line_stage(Stage, Plan&, std::vector<PlacedStage>&);

}  // namespace tilewright::detail
