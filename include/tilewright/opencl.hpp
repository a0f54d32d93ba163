// For programs that have OpenCL kernels or libraries of their own.
//
// With Options::queue, an engine uses that queue's context and device, and enqueues its work there,
// so it runs in order with yours.
#pragma once

#include <tilewright/engine.hpp>

struct _cl_mem;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

namespace tilewright {

// One box of a variable. The element at index i of the box lies at offset + Σ strides · i, counted
// in elements of the variable's dtype.
struct DeviceArray {
  _cl_mem* memory = nullptr;  // a cl_mem
  std::vector<Range> box;     // for `variable.slice(box)`
  Index offset = 0;
  Shape strides;
};

// This rank's boxes of the variable: on one device, all of it, perhaps with padded rows. Between
// the engine's calls you may read and write them, for as long as the engine lives. Not collective.
[[nodiscard]] std::vector<DeviceArray> device_arrays(Engine&, const Tensor& variable);

}  // namespace tilewright
