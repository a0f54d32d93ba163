// Integers are summed in i64, which matrix units and most vector units lack. Sums and products
// wrap, so their low 32 bits depend only on those of their operands.
#pragma once

#include "graph/lower/lower.hpp"

namespace tilewright::detail {

// Makes i32 of each temporary i64 sum that is only ever cast to i32, or that cannot leave its
// range.
void narrow_sums(Lowered&);

}  // namespace tilewright::detail
