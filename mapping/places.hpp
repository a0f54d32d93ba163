// A graph's mapping, as the partitioner takes it. Both keep a copy of what they need of the graph.
#pragma once

#include <tilewright/graph.hpp>
#include "mapping/plan.hpp"

namespace tilewright::detail {

const Dataflow& dataflow_of(const Graph&);

// The target's tiles. Elements that are not mapped go where auto_map would put them.
Places tile_places(const Graph&);

// Tile t belongs to device ⌊t · devices / tiles⌋. Unmapped storages are split over the devices.
Places device_places(const Graph&, Index devices);

}  // namespace tilewright::detail
