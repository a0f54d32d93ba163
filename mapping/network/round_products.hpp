// A product of 16-bit reals is summed in f32, and whatever uses it rounds it first. A matrix unit
// rounds for nothing, and the rounded results take half the memory, traffic and vectors.
#pragma once

#include "graph/lower/lower.hpp"

namespace tilewright::detail {

// Follows each such product of so many results or more with a stage that stores it rounded, which
// its users then read.
void round_products(Lowered&, Index fewest_results);

}  // namespace tilewright::detail
