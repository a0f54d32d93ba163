// A graph's compiled plan on its target, which every report of it and the simulator share.
#pragma once

#include <memory>
#include <string>

#include "mapping/api/mapped_graph.hpp"
#include "mapping/planner/tile_planner.hpp"

namespace tilewright::detail {

// What is not mapped goes where auto_map would put it. Every storage has a reason. The first call
// searches, and later ones get the same plan until the graph changes.
std::shared_ptr<const TilePlan> plan_on_tiles(const Graph&);

// For a further program over the same storages, which is placed by rule and not by search.
Places places_of(const Plan&);

// For a graph whose plan overflows: by how much, at which step, and how many devices would do.
std::string shortfall_text(const Graph&);

}  // namespace tilewright::detail
