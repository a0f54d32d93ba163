// Loads whose index is data. Either the part of the table that may be read is fetched, or the
// indices go to the table's owners and the elements come back.
#pragma once

#include "mapping/partition/plan.hpp"

namespace tilewright::detail {

// As touched_box, but it knows the values of indices that are constants.
std::optional<Box> reach_of(const Access& load, const Stage&, const Box& points, const Plan&);

// Has the owners look up the elements for each load for which that moves less. `add` places a stage
// that sums their answers, and `stage` then loads from that. Where a place has room for neither
// way, the table passes by in slices.
void look_up_at_owners(Stage& stage, const Places&, Plan&, std::vector<PlacedStage>&,
                       const std::function<void(Stage)>& add);

}  // namespace tilewright::detail
