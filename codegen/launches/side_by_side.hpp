// A small kernel takes a GPU little longer than its launch. So small kernels that need nothing of
// each other share one.
#pragma once

#include "codegen/kernel/context.hpp"

namespace tilewright::detail {

std::vector<Launch> with_small_kernels_side_by_side(std::vector<Launch>, const Context&);

}  // namespace tilewright::detail
