// Makes every stage that has tiles of its own touch only buffers that lie on them.
#pragma once

#include "mapping/network/tile_lowering.hpp"

namespace tilewright::detail {

// A buffer with no layout belongs to the tiles of the first stage to touch it. Operands from
// elsewhere are copied in, and results copied out, by new stages without tiles. Copies between
// chips come as early or as late as they can, so that neither chip waits for the other's work.
// The buffer that a copy in fills is annotated with its tiles.
void add_transfers(Lowered&, const Layouts&, const Hardware&);

}  // namespace tilewright::detail
