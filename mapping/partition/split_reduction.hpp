// Reductions whose reduced loops are shared among places.
#pragma once

#include "mapping/partition/plan.hpp"

namespace tilewright::detail {

constexpr Index tile_fan_in = 64;  // partial results that one tile combines into one

// Many results on a tile are better shared out and combined in one step.
inline bool combines_in_a_tree(Index slots, Index results_on_a_tile) {
  return slots > tile_fan_in && results_on_a_tile * 8 < slots;
}

// A new buffer for what one stage leaves for another. It has the owners' shape.
int add_partial(DType, Distribution owners, Plan&);
// An axis with one element for each part of the given one, on that part's places.
GridAxis one_for_each_part(GridAxis);

bool can_split(const Stage&);

// How to deal out a reduction's loops, when that beats leaving each result to its owner: with the
// largest operand, so that it stays where it is, or else evenly when there are few results. The
// operands' distributions are in the plan.
std::optional<Distribution> choose_split(const Stage&, const Plan&, const Places&);

// Whether the results' owners would run just these loops, so that nothing need be combined.
bool owners_run(const Stage&, const Distribution& owners, const Distribution& loops);

// Adds the stages that leave partial results on the places of `loops`, and on tiles a tree that
// thins them out. Returns the stage that combines the rest into the original's store.
Stage split_reduction(Stage, const Distribution& loops, const Places&, Plan&,
                      std::vector<PlacedStage>& stages);

// Runs each point where the element that it stores lives.
PlacedStage on_owners(Stage, const Plan&);

}  // namespace tilewright::detail
