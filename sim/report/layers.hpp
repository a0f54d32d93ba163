// A run's cycles, memory and exchange by named formula.
#pragma once

#include "sim/report/profile.hpp"

namespace tilewright::detail {

std::vector<LayerCost> layers_of(const Profile&);

}  // namespace tilewright::detail
