// A periodic or mirrored boundary chooses between two loads. One load at a chosen address needs
// half the registers, and nothing waits for it until its value is used.
#pragma once

#include "graph/stage/body.hpp"

namespace tilewright::detail {

// Whether the value chooses by position between two loads of one array.
bool chooses_a_load(const std::vector<Value>&, int value);

// The same value, as one load if it is such a choice. The lanes of a vector share their address.
int with_loads_joined(Body&, int value);

}  // namespace tilewright::detail
