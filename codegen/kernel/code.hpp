// What the generator gives: one OpenCL program, and the launches of its kernels.
#pragma once

#include "codegen/kernel/context.hpp"

namespace tilewright::detail {

struct DeviceCode {
  std::vector<Buffer> arrays;                 // the module's, and then scratch arrays
  std::vector<std::vector<Launch>> routines;  // the module's, and then blocked ones
  std::map<int, Blocked> blocked;             // by the routine whose steps it does
  std::vector<std::string> notes;             // for the profile
  std::string source;                         // holds none of the user's names
  std::set<int> gated_conditions;             // of the while_loops that may run ahead
  std::map<int, int> swapped_into;            // [scratch array]: the variable that it becomes
  std::map<int, Index> pool_offsets;          // [array]: in bytes, if it lies in the pool
  Index pool_bytes = 0;
  int kernels = 0;
  std::vector<std::size_t> kernel_lengths;  // of their texts, with which the source ends
  Decisions decisions;

  void for_each_kernel(const std::function<void(Launch&)>& visit) {
    for (std::vector<Launch>& routine : routines) {
      for (Launch& launch : routine) {
        if (!launch.is_swap) visit(launch);
      }
    }
  }
};

}  // namespace tilewright::detail
