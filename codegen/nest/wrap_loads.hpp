// Periodic shifts as indices that wrap.
#pragma once

#include "graph/stage/stage.hpp"

namespace tilewright::detail {

// A periodic shift chooses between two copies of a formula, of which one loads from the far end.
// This leaves one copy, whose loads have a remainder in their indices.
Stage with_wrapped_loads(Stage, const std::vector<Buffer>&);

}  // namespace tilewright::detail
