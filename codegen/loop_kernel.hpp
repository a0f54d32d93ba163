// A loop of tiny steps inside one kernel.
#pragma once

#include "codegen/tasks.hpp"

namespace tilewright::detail {

constexpr Index least_loop_passes = 16;  // that repay the building of one more kernel
constexpr std::size_t most_loop_nests = 24;

struct LoopKernel {
  Launch launch;
  Index passes;  // or fewer, when a while_loop's test fails. Each pass begins with that test
};

// `routines` are the module's. Nothing when the loop is better off with launches.
std::optional<LoopKernel> schedule_loop(const BlockLoop&, const std::vector<Tasks>& routines,
                                        Context&);

}  // namespace tilewright::detail
