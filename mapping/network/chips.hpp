// Giving stages chips of their own. Links between chips are slow, so work that keeps to one chip
// is often quicker than the same work on all, and other chips can work meanwhile.
#pragma once

#include "mapping/network/tile_lowering.hpp"

namespace tilewright::detail {

TileRange whole_chips(const TileRange&, const Hardware&);
bool has_ranges(const Lowered&);

// Keeps each stage that has no tiles to the chips of its weights, or of its largest operand.
// Returns the share of all cycles that it has confined.
double keep_near_operands(Lowered&, const Layouts& pinned, const Hardware&);

// Keeps a network to the first rows of a wafer, if that has many more tiles than its layers can
// use. Messages then go less far, and the cost model, which routes them all, takes seconds. False
// also if anything is mapped to other rows.
bool keep_to_part_of_wafer(Lowered&, const Layouts& pinned, const Hardware&);

// Cuts the heaviest block into a run of stages for each chip, with even work, few values crossing
// the cuts, and weights that fit. False if there are too few products for that.
bool cut_into_chips(Lowered&, const Hardware&);

}  // namespace tilewright::detail
