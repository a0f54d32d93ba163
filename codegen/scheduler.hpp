// Gives each task to the schedule that suits it.
#pragma once

#include "codegen/kernel/code.hpp"
#include "codegen/tasks.hpp"

namespace tilewright::detail {

// Fills the code's routines with launches, and adds the kernels that hold whole loops.
void schedule_routines(std::vector<Tasks>, const Module&, Context&, DeviceCode&);

// Lets the host run ahead of the loop's test, if a single group sets its condition.
void gate_loop(const WhileLoop&, DeviceCode&);

}  // namespace tilewright::detail
