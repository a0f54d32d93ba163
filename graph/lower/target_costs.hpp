// What `materialise` knows of a target: a GPU, a CPU or the core of a tile machine.
#pragma once

#include <cstddef>
#include <optional>

#include "graph/stage/op_costs.hpp"

namespace tilewright::detail {

// What a tile machine adds. Costs are in the simple instructions of one tile.
struct TileCosts {
  double count = 1;
  double stage_start = 0;
  double fetched_byte = 0;  // to bring a byte from another tile
  double table_bytes = 0;   // a larger table is read where it lies, not copied to its readers
  bool streams = false;  // a product and the stage after it can run as one, with no wide temporary
};

// Other figures give other temporaries, which saved schedules and mappings name by number. So all
// who lower a graph for one target must pass the same ones.
struct TargetCosts {
  // In simple instructions.
  OpCosts ops = recomputation_costs;
  double memory_access = 40;  // to move one element through main memory
  double negligible = 5;      // a formula that costs no more is always computed again

  double few_evaluations = 4;  // worth making, to keep a very large formula out of memory
  double operand_reuse = 12;   // a tiled contraction evaluates an operand about this often

  // A stage takes its buffers as kernel arguments, and must compile quickly.
  double max_values = 1000;
  std::size_t max_buffers = 28;
  std::size_t max_uses = 32;  // different indices at which one formula is computed

  std::optional<TileCosts> tiles = {};  // only these heed `on_tiles` and `with_layout`
};

}  // namespace tilewright::detail
