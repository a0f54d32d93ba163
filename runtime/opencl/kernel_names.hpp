// What a profile calls a kernel.
#pragma once

#include "codegen/kernel/code.hpp"
#include "codegen/kernel/module.hpp"

namespace tilewright::detail {

// [launch of the routine]: the named formulas that it computes, what it writes and what it reads,
// as in "layer/norm: y <- x, bias".
std::vector<std::string> kernel_names(const Module&, const DeviceCode&, int routine);

}  // namespace tilewright::detail
