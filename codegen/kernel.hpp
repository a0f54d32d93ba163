// What the generator takes and gives. It needs no device, only the figures of one.
#pragma once

#include <limits>
#include <set>

#include "codegen/chooser.hpp"
#include "graph/stage.hpp"

namespace tilewright::detail {

struct DeviceTraits {
  DeviceKind kind = DeviceKind::gpu;
  Index compute_units = 128;
  Index max_group = 1024;  // work-items
  Index local_bytes = 49152;
  Index spare_bytes = std::numeric_limits<Index>::max();  // that a plan may fill to run faster
  bool has_ptx = false;                                   // NVIDIA's compiler takes inline PTX
};

// Lists of stages over the arrays of one device.
struct Work {
  std::vector<Buffer> arrays;
  // [array]: whether anything but these stages uses it. The others may be fused away, and share
  // memory outside the routines from their first use to their last.
  std::vector<bool> is_visible;
  std::vector<std::vector<Stage>> routines;
  std::set<int> repeated = {};  // routines that may run many times with nothing between
};

// A routine that does several steps of another in one pass over memory.
struct Blocked {
  int routine;
  Index steps;
};

struct TypedScalar {
  DType type;
  Scalar value;
};

// One kernel with its arguments: the arrays, the numbers, and then perhaps the fault flag.
struct Launch {
  std::string definition;         // from the parameter list on
  std::set<std::string> helpers;  // the definitions of the functions that it calls
  std::vector<int> arrays;
  std::set<int> written;
  std::vector<TypedScalar> numbers;
  bool may_fault = false;
  Index groups = 1, group_size = 1;
  int kernel = -1;  // launches with the same definition share one

  // In place of a kernel: the two arrays trade their memory.
  [[nodiscard]] bool is_swap() const { return group_size == 0; }
  static Launch swap(int from, int to) { return {.arrays = {from, to}, .group_size = 0}; }
};

// What every schedule is told.
struct Setting {
  std::vector<Buffer>& arrays;  // a schedule adds its scratch arrays
  DeviceTraits device;          // its kind is the form to generate
  const Schedule& schedule;
  Decisions& decisions;
  // Offsets and literals become arguments, so that many similar launches share one kernel.
  bool lifts_constants = false;
  bool has_streamed = false;

  // For a kernel that writes these arrays. The same ones give the same chooser at any time.
  [[nodiscard]] Chooser chooser_for(const std::set<int>& written) const {
    std::vector<std::string> names;
    for (const int array : written) names.push_back(arrays[array].name);
    return {schedule, decisions, std::move(names)};
  }

  int add_scratch(DType dtype, Index size) {
    arrays.push_back({"%" + std::to_string(arrays.size()), dtype, {size}, nullptr});
    return static_cast<int>(arrays.size()) - 1;
  }
};

}  // namespace tilewright::detail
