// Tiny tasks that follow one another share a launch, as a multigrid cycle's coarse levels do.
#pragma once

#include "codegen/tasks.hpp"

namespace tilewright::detail {

// A run may span routines. One of them gets its kernel, and the others lose their part. Returns the
// tasks that were replaced.
Tasks join_tiny_runs(std::vector<Tasks>& routines, const Module&,
                     const std::map<int, Blocked>& blocked, const Context&);

}  // namespace tilewright::detail
