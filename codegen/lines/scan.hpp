// Kernels that carry a state along lines.
#pragma once

#include "codegen/lines/lines.hpp"

namespace tilewright::detail {

// `load` gives a step's operands, and `store` takes the state after it.
struct ScanLines : Lines {
  std::vector<DType> operand_types = {}, state_types = {};
  std::function<Values(KernelBuilder&, const LinePoint&)> initial = {};
  std::function<Values(KernelBuilder&, const LinePoint&, const Values& state,
                       const Values& operands)>
      step = {};
  bool allows_lanes = false;  // along `inner`
  Op combiner = Op::add;      // of a running total
};

// Each line's steps run in order.
Launch schedule_scan(const ScanLines&, const Context&);

// Running totals, from `initial` if that is set and otherwise from the combiner's identity.
ScanLines running_totals(Lines, Op combiner, DType);
// They are grouped as suits the device, and in the same way on every run.
void schedule_totals(const ScanLines&, Context&, Launches&);

}  // namespace tilewright::detail
