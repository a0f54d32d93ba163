// From work to kernels that a device can launch.
#pragma once

#include "codegen/generate.hpp"
#include "runtime/opencl.hpp"

namespace tilewright::detail {

struct Build {
  Code code;
  cl::Program program;  // null when there is no kernel
};
// Generates again for smaller groups when a kernel's own limit is under what it asks for.
Build build(const OpenClDevice&, const Work&, const Schedule&, bool exact);

}  // namespace tilewright::detail
