// The arithmetic of a long stencil formula, when a GPU's work-item takes several points in a row
// and computes what they have in common once.
#pragma once

#include "graph/stage/stage.hpp"

namespace tilewright::detail {

constexpr Index fewest_swept_points = 1 << 20;  // a smaller grid stays in the cache

// Whether these values would keep a GPU busier than the few arrays of a stencil do.
bool is_long_formula(const std::vector<Value>&, const std::vector<int>& live);

// For each point of a run of the usual length, with its loads and choices.
double ops_in_run(const std::vector<Value>&, const std::vector<int>& live, const Shape& extents,
                  int loop);

}  // namespace tilewright::detail
