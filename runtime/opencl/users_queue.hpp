// Working in a context and a queue that the user has made.
#pragma once

#include "runtime/opencl/device_options.hpp"

namespace tilewright::detail {

// Checks Options::queue, if there is one, and names its device in Options::devices.
Options with_device_of_queue(Options);
std::shared_ptr<const OpenClDevice> device_of_queue(const Options&);

// As open_device, but in the user's context if they gave a queue.
const OpenClDevice& open_device(int number, const DeviceOptions&);

}  // namespace tilewright::detail
