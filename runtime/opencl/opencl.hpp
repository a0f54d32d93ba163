// The OpenCL devices of this machine.
#pragma once

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include <tilewright/engine.hpp>
#include "codegen/kernel/context.hpp"

namespace tilewright::detail {

struct OpenClDevice {
  Device about;
  DeviceTraits traits;
  Index largest_buffer = 0;
  bool rounds_division = false;   // correctly, when asked to; square roots too
  bool keeps_subnormals = false;  // of f32
  bool is_integrated = false;     // it shares the host's memory
  cl::Device handle;
  cl::Context context;
};

// The full profile promises a compiler, 64-bit integers and 1,024 bytes of kernel arguments.
bool is_usable(const cl::Device&);

OpenClDevice describe_device(const cl::Device&);  // without a context

// `number` is a position in devices(). Contexts are slow to make, so each lasts as the process
// does.
const OpenClDevice& open_device(int number);

int number_of(cl::Device);  // or of the device that it is a part of

// The numbers of the best device and of the others of its model. GPUs come first,
// discrete before integrated and then by memory; others go by compute units. None is an Error.
std::vector<int> best_devices();
std::vector<int> best_among(const std::vector<OpenClDevice>&);
int default_device(int rank_on_node);  // the ranks of a node take its best devices in turn

[[noreturn]] void fail_on(const cl::Error&, const Device&);

// Turns a failed OpenCL call into an Error.
template <class Action>
decltype(auto) checked(const OpenClDevice& device, Action action) {
  try {
    return action();
  } catch (const cl::Error& error) {
    fail_on(error, device.about);
  }
}

}  // namespace tilewright::detail
