// Decides what lies in DRAM: what the program put there, and what the tiles have no room for.
#pragma once

#include <map>

#include "mapping/network/tile_lowering.hpp"

namespace tilewright::detail {

// Marks the buffers that `pinned` has in DRAM, and the temporaries that then only pass through a
// stream. Pins that the target cannot honour are an Error.
void honour_dram_pins(Lowered&, const Layouts& pinned, const Hardware&);

// Marks more of what is not pinned, until the rest never takes more than this share of the tiles.
// Returns whether anything moved.
bool spill(Lowered&, const Layouts& pinned, double share, const Hardware&);

// The pins for the search of layouts, to which it is free who computes what lies in DRAM.
Layouts without_dram(Layouts pinned, const std::vector<Buffer>&);

void explain_dram(const Plan&, const Layouts& pinned, std::map<int, Reason>& reasons);

// What to pin so that a storage stays where the plan has it.
Distribution placement_of(const Plan&, int buffer);

}  // namespace tilewright::detail
