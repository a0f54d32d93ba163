// Interleaved results, as a stack and a reshape give them in multigrid's prolongation.
#pragma once

#include "codegen/nest/nest.hpp"

namespace tilewright::detail {

// Where a map chooses its formula by a small remainder of a loop, each point takes a whole period
// of that loop. The choices vanish, and the formulas share what they have in common. With
// `needs_lanes`, so does a small division of the last loop.
Nest unroll_periods(Nest, bool needs_lanes);

}  // namespace tilewright::detail
