#include "runtime/opencl/users_queue.hpp"

#include "graph/base/error.hpp"
#include "runtime/opencl/opencl.hpp"

namespace tilewright::detail {

Options with_device_of_queue(Options options) {
  if (options.queue == nullptr) return options;
  if (options.backend != Backend::opencl)
    fail("Engine: a queue needs the opencl backend; leave it out");
  try {
    const cl::CommandQueue queue(options.queue, true);
    const cl_command_queue_properties properties = queue.getInfo<CL_QUEUE_PROPERTIES>();
    if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0)
      fail("Engine: the queue runs out of order; give one that runs in order");
    if (options.profile && (properties & CL_QUEUE_PROFILING_ENABLE) == 0)
      fail("Engine: a profile needs a queue that was made with CL_QUEUE_PROFILING_ENABLE");
    const std::vector<int> own{number_of(queue.getInfo<CL_QUEUE_DEVICE>())};
    if (!options.devices.empty() && options.devices != own)
      fail("Engine: the queue is on device {}, so `devices` can name no other; leave it empty",
           own[0]);
    options.devices = own;
  } catch (const cl::Error& error) {
    fail_on(error, {.name = "the given queue"});
  }
  return options;
}

std::shared_ptr<const OpenClDevice> device_of_queue(const Options& options) {
  const cl::CommandQueue queue(options.queue, true);
  const auto device =
      std::make_shared<OpenClDevice>(describe_device(queue.getInfo<CL_QUEUE_DEVICE>()));
  device->context = queue.getInfo<CL_QUEUE_CONTEXT>();
  return device;
}

const OpenClDevice& open_device(int number, const DeviceOptions& options) {
  return options.users_device ? *options.users_device : open_device(number);
}

}  // namespace tilewright::detail
