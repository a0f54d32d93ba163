// Beside tensor cores, each instruction for a score counts.
#pragma once

#include <map>

#include "codegen/attention/attention.hpp"

namespace tilewright::detail {

// The dot product is not rounded, and its scale is no division. If the score is just that, apart
// from a mask, the scale moves into the rate.
Attention with_quick_score(Attention);

// The masks of the score that compare positions, as a causal or a sliding one does.
struct PositionMasks {
  Guard all_are_open;          // affine in the nest's loops
  std::map<int, int> choices;  // [select]: what it gives then
};
PositionMasks position_masks(const Attention&);

}  // namespace tilewright::detail
