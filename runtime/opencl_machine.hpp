// The backend that runs generated kernels.
#pragma once

#include "graph/machine.hpp"
#include <tilewright/engine.hpp>

namespace tilewright::detail {

std::unique_ptr<Machine> make_opencl_machine(const Graph&, const Options&);

}  // namespace tilewright::detail
