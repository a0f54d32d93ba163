// Builds the generator's input from one place's shard of a plan.
#pragma once

#include <functional>
#include <set>

#include "codegen/kernel/context.hpp"
#include "mapping/devices/shard_program.hpp"

namespace tilewright::detail {

// The tiles of each storage; null unless the schedule follows them.
using TilesOf = std::function<Distribution(const NodePtr&)>;
TilesOf tiles_to_follow(const Graph&, const Schedule&);

// Takes the program's routines, and leaves the rest of it.
Module take_module(const Plan&, ShardProgram&, const TilesOf& = {});
// For a plan of one place, where arrays are buffers and routines are blocks.
Module module_of(const Plan&, const TilesOf& = {});
// One repeated routine alone, to see what the generator makes of it.
Module module_of_step(const Plan&, const Shard&, std::vector<Stage>);

}  // namespace tilewright::detail
