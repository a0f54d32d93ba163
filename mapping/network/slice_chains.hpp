// Chooses the chains to slice: those that would not fit whole, and those that span several chips.
#pragma once

#include <map>

#include "graph/lower/lower.hpp"
#include "mapping/target/hardware.hpp"

namespace tilewright::detail {

// [buffer]: an axis of it that slices work through in turn. If that is not cut among the tiles,
// all of them work in every slice.
using SlicedAxes = std::map<int, int>;

// Slices chains until the live temporaries take at most `bytes` of a tile, or come nearest to that.
void slice_to_fit(Lowered&, double bytes, const Hardware&, SlicedAxes&);

// Slices a chain that passes from chip to chip into micro-batches, so that all can work at once.
// They are made thinner if their temporaries would take more than `bytes` of a tile.
void slice_into_micro_batches(Lowered&, double bytes, const Hardware&, SlicedAxes&);

}  // namespace tilewright::detail
