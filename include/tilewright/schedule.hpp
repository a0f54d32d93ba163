// How kernels are laid out on an OpenCL device.
#pragma once

#include <optional>

#include <tilewright/graph.hpp>

namespace tilewright {

enum class DeviceKind { gpu, cpu };

// The compiler chooses what is left unset. No choice changes a bit-identical result.
struct Schedule {
  std::optional<DeviceKind> form = {};   // unset: the device's own kind
  std::optional<int> vector_width = {};  // 1, 2, 4, 8 or 16 elements
};

// The OpenCL C of every program of the graph. Needs no device; an unset form is the GPU's.
[[nodiscard]] std::string opencl_source(const Graph&, const Schedule& = {});

}  // namespace tilewright
