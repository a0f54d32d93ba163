// A thin layer fills a GPU only with groups of a few planes, which mostly warm up. So the layers on
// opposite sides of a grid take one tile and one launch, and each a share of the device.
#pragma once

#include "codegen/stencil/stencil_plan.hpp"

namespace tilewright::detail {

// Puts such parts next to each other, where that is quicker. The interior stays last.
void join_opposite_layers(std::vector<PlannedPart>&, const TileWishes&, const Context&);

}  // namespace tilewright::detail
