// The search for the layouts of all that is not mapped. docs/auto-map.md describes it.
#pragma once

#include "mapping/planner/tile_planner.hpp"

namespace tilewright::detail {

struct Found {
  Layouts layouts;
  TilePlan plan;         // with a reason for each storage that the search placed
  bool is_final = true;  // or else a longer search might do better
};

enum class Effort { first_plans, whole_budget };

// `pinned` has a distribution for every storage, in which `unmapped` owns what is free to move.
Found search_layouts(TilePlanner&, const Layouts& pinned, Effort);

}  // namespace tilewright::detail
