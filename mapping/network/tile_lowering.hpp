// Lowering for a tile machine: what it costs there to store a formula, and what users have placed.
#pragma once

#include "mapping/api/mapped_graph.hpp"
#include "mapping/partition/plan.hpp"
#include "mapping/target/hardware.hpp"

namespace tilewright::detail {

using Layouts = std::vector<Distribution>;  // [buffer]; placeholders for what has none

// What `materialise` is to save. Temporaries are cheap in cycles, since they stay on their tiles.
enum class Saving { cycles, memory };

// Tiles that the target lacks are an Error.
Lowered lower_for_tiles(const Dataflow&, const Hardware&, Saving);

// Of each storage, in which `unmapped` owns what is free to move, and of each formula that was
// given a layout. A layout that contradicts the formula's tiles or the target is an Error.
Layouts pinned_layouts(const MappedGraph&, const std::vector<Buffer>&, const Hardware&);

// From the lowest tile that owns something to the highest. Nothing for what is not all placed.
std::optional<TileRange> tiles_under(const Distribution&);

}  // namespace tilewright::detail
