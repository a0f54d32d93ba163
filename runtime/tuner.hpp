// Finds faster choices for one device's work by timing candidates on scratch memory.
#pragma once

#include "codegen/kernel.hpp"
#include "runtime/journal.hpp"
#include "runtime/opencl.hpp"

namespace tilewright::detail {

// The options' schedule with the winners added. They are kept by device, driver and kernels.
Schedule tune(const OpenClDevice&, const Work&, const DeviceOptions&);

}  // namespace tilewright::detail
