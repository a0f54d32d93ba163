// The search over ways to write a graph as stages: what is stored, on which chips, in what slices.
#pragma once

#include "mapping/planner/tile_planner.hpp"

namespace tilewright::detail {

// Every storage has a reason.
TilePlan search_plan(const MappedGraph&, const Hardware&);

}  // namespace tilewright::detail
