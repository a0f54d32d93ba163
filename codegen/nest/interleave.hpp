// Interleaved results, as a stack and a reshape give them in multigrid's prolongation.
#pragma once

#include "codegen/nest/nest.hpp"

namespace tilewright::detail {

// Where a map chooses its formula by a small remainder of a loop, each point takes a whole period
// of that loop. The choices vanish, and the formulas share what they have in common. With
// `needs_lanes`, so do a small division of the last loop, and a choice by a short loop.
Nest unroll_periods(Nest, bool needs_lanes);

// The way back, as in restriction: a reduction of a few neighbours becomes a map, whose lanes can
// then lie along a long loop.
Nest unroll_short_reductions(Nest);

}  // namespace tilewright::detail
