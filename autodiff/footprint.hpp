// Bounds inference: which parts of its variables a formula reads.
#pragma once

#include "autodiff/pull_back.hpp"

namespace tilewright::detail {

// For each variable, a few disjoint boxes that hold every element through which a derivative
// passes. They may hold more.
std::map<NodePtr, std::vector<Box>, ByAge> footprints_of(const std::vector<NodePtr>& formulas);

}  // namespace tilewright::detail
