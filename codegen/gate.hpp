// Lets the host enqueue the passes of a while_loop before it knows that they are wanted.
//
// The gate is a counter on the device: how many times the loop's test has held. A gated kernel
// takes it and the number of its own pass, and does nothing if that is the larger. Pass 0 always
// runs; it is the first test, and whatever runs outside the loop.
#pragma once

#include "codegen/generate.hpp"

namespace tilewright::detail {

// Changes nothing unless a single group sets the condition.
void add_gates(const WhileLoop&, Code&);

}  // namespace tilewright::detail
