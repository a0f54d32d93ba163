// A boundary chooses by position between copies of a formula, which differ only in their loads.
//
//   i >= 1 ? f(u[i - 1]) : f(u[n - 1])    becomes    f(i >= 1 ? u[i - 1] : u[n - 1])
#pragma once

#include "graph/stage/stage.hpp"

namespace tilewright::detail {

// The stage must have no loops among its values.
Stage with_choices_sunk(Stage);

}  // namespace tilewright::detail
