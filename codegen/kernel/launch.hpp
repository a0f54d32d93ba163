// What a schedule gives.
#pragma once

#include <map>
#include <set>

#include "codegen/ir/kernel.hpp"

namespace tilewright::detail {

constexpr std::size_t most_kernel_arrays = 112;  // within 1,024 bytes of arguments

// A routine that does several steps of another in one pass over memory, or in one launch.
struct Blocked {
  int routine;
  Index steps;
  int prologue = -1;  // a routine to run before the first pass
};

using TableBytes = std::shared_ptr<const std::vector<std::byte>>;

// One kernel with its arrays. Its pointers are those, then perhaps the fault flag and a gate.
struct Launch {
  std::vector<int> arrays;
  std::set<int> written = {};
  bool is_swap = false;  // in place of a kernel, the two arrays trade their memory
  ir::Kernel kernel = {};
  bool may_fault = false;
  bool is_gated = false;   // see gate.hpp
  bool is_early = false;   // it reads no halo, and may run while those of its pass travel
  bool runs_once = false;  // it packs constants, so what it writes is kept and serves every run
  bool must_not_spill = false;  // its loads would drive spilled registers out of the cache
  std::map<int, TableBytes> tables = {};  // the contents of scratch arrays that never change
  Index bytes = 0;                        // that it must move; 0 if that is all of its arrays
  Index groups = 1;
  int number = -1;  // of the kernel in the program; launches with equal kernels share one

  static Launch swap(int from, int to) { return {.arrays = {from, to}, .is_swap = true}; }
};

}  // namespace tilewright::detail
