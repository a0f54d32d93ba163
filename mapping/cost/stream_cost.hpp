// What a streamed phase costs. One typical step of each kind is routed, and stands for the others.
#pragma once

#include "mapping/cost/phase_cost.hpp"

namespace tilewright::detail {

PhaseCost stream_cost_of(const PhaseContext&, const Hardware&, Detail);

}  // namespace tilewright::detail
