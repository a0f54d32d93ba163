// Saying why each buffer got its layout.
#pragma once

#include "mapping/planner/tile_plan.hpp"

namespace tilewright::detail {

Reason reason_for(const TilePlan&, int buffer);

}  // namespace tilewright::detail
