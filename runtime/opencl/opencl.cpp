#include "runtime/opencl/opencl.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include "codegen/passes/quirks.hpp"
#include "graph/base/error.hpp"

namespace tilewright {
namespace detail {
namespace {

constexpr cl_uint nvidia = 0x10de;

// The loader reports an absent platform or device as a failure, so these calls are the C ones.
std::vector<cl::Device> find_devices() {
  cl_uint count = 0;
  std::vector<cl::Platform> platforms;
  if (clGetPlatformIDs(0, nullptr, &count) == CL_SUCCESS && count > 0)
    cl::Platform::get(&platforms);
  std::vector<cl::Device> all;
  for (const cl::Platform& platform : platforms) {
    if (clGetDeviceIDs(platform(), CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    std::vector<cl::Device> found;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &found);
    std::ranges::copy_if(found, std::back_inserter(all), is_usable);
  }
  return all;
}

int compute_capability(const cl::Device& handle) {
  return static_cast<int>(10 * handle.getInfo<CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV>() +
                          handle.getInfo<CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV>());
}

}  // namespace

OpenClDevice describe_device(const cl::Device& handle) {
  const DeviceKind kind = (handle.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0
                              ? DeviceKind::gpu
                              : DeviceKind::cpu;
  const cl::Platform platform(handle.getInfo<CL_DEVICE_PLATFORM>());
  const std::string platform_name = platform.getInfo<CL_PLATFORM_NAME>();
  const bool is_nvidia =
      handle.getInfo<CL_DEVICE_VENDOR_ID>() == nvidia && platform_name.starts_with("NVIDIA");
  const cl_device_fp_config f32_config = handle.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>();
  return {
      .about = {.name = handle.getInfo<CL_DEVICE_NAME>(),
                .platform = platform_name,
                .driver = handle.getInfo<CL_DRIVER_VERSION>(),
                .kind = kind,
                .memory_bytes = static_cast<Index>(handle.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>()),
                .has_f64 = handle.getInfo<CL_DEVICE_DOUBLE_FP_CONFIG>() != 0},
      .traits = with_unreported_memory(
          {.kind = kind,
           .driver = is_nvidia                                        ? Driver::nvidia
                     : platform_name == "Portable Computing Language" ? Driver::pocl
                                                                      : Driver::other,
           .compute_capability = is_nvidia ? compute_capability(handle) : 0,
           .compute_units = handle.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>(),
           .max_group =
               static_cast<Index>(std::min(handle.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(),
                                           handle.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>()[0])),
           .local_bytes = static_cast<Index>(handle.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>()),
           .spare_bytes = static_cast<Index>(handle.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>() / 10 * 9),
           .vector_bytes = std::clamp<Index>(
               Index{4} * handle.getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>(), 16, 64)}),
      .largest_buffer = static_cast<Index>(handle.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>()),
      // Oclgrind interprets kernels with the host's arithmetic, though it does not say so.
      .rounds_division =
          (f32_config & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0 || platform_name == "Oclgrind",
      .keeps_subnormals = (f32_config & CL_FP_DENORM) != 0,
      .is_integrated = handle.getInfo<CL_DEVICE_HOST_UNIFIED_MEMORY>() != 0,
      .handle = handle,
      .context = {}};
}

namespace {

std::vector<OpenClDevice>& all_devices() {
  // Never destroyed: drivers may shut down before static destructors run.
  static auto* const all = [] {
    auto found = std::make_unique<std::vector<OpenClDevice>>();
    try {
      for (const cl::Device& handle : find_devices()) found->push_back(describe_device(handle));
    } catch (const cl::Error& error) {
      fail_on(error, {.name = "the driver"});
    }
    return found.release();
  }();
  return *all;
}

[[noreturn]] void fail_without_devices() {
  fail(
      "Engine: there is no OpenCL device with the full profile of version 1.2 or later; install a "
      "driver (on Debian or Ubuntu the package pocl-opencl-icd runs on any CPU), or choose the "
      "simulator or reference backend");
}

}  // namespace

bool is_usable(const cl::Device& handle) {
  const std::string version = handle.getInfo<CL_DEVICE_VERSION>();
  return !version.starts_with("OpenCL 1.0") && !version.starts_with("OpenCL 1.1") &&
         handle.getInfo<CL_DEVICE_PROFILE>() == "FULL_PROFILE" &&
         handle.getInfo<CL_DEVICE_AVAILABLE>() != 0 &&
         handle.getInfo<CL_DEVICE_ENDIAN_LITTLE>() != 0;
}

const OpenClDevice& open_device(int number) {
  std::vector<OpenClDevice>& all = all_devices();
  if (all.empty()) fail_without_devices();
  if (number < 0 || number >= std::ssize(all)) {
    fail("Engine: there is no device {}; choose from 0 to {}, as `tilewright devices` lists them",
         number, all.size() - 1);
  }
  static std::mutex opening;
  const std::scoped_lock lock(opening);
  OpenClDevice& device = all[number];
  if (device.context() == nullptr) {
    device.context = checked(device, [&] { return cl::Context(device.handle); });
  }
  return device;
}

int number_of(cl::Device handle) {
  const std::vector<OpenClDevice>& all = all_devices();
  for (; handle() != nullptr; handle = handle.getInfo<CL_DEVICE_PARENT_DEVICE>()) {
    const auto found =
        std::ranges::find(all, handle(), [](const OpenClDevice& one) { return one.handle(); });
    if (found != all.end()) return static_cast<int>(found - all.begin());
  }
  fail("Engine: the queue's device lacks the full profile of OpenCL 1.2; see `tilewright devices`");
}

std::vector<int> best_devices() { return best_among(all_devices()); }

std::vector<int> best_among(const std::vector<OpenClDevice>& all) {
  if (all.empty()) fail_without_devices();
  // Makers count compute units differently: an integrated GPU may have the most.
  const auto merit = [](const OpenClDevice& device) {
    const bool is_gpu = device.about.kind == DeviceKind::gpu;
    return std::tuple(is_gpu, is_gpu && !device.is_integrated,
                      is_gpu ? device.about.memory_bytes : 0, device.traits.compute_units);
  };
  const Device& best = std::ranges::max_element(all, {}, merit)->about;
  std::vector<int> numbers;
  for (int number = 0; number < std::ssize(all); ++number) {
    // Cards of one model report slightly different memory, such as when one drives a screen.
    const Device& device = all[number].about;
    if (device.name == best.name && device.platform == best.platform && device.kind == best.kind &&
        device.memory_bytes >= best.memory_bytes / 10 * 9) {
      numbers.push_back(number);
    }
  }
  return numbers;
}

void fail_on(const cl::Error& error, const Device& device) {
  if (error.err() == CL_MEM_OBJECT_ALLOCATION_FAILURE || error.err() == CL_OUT_OF_HOST_MEMORY) {
    fail("Engine: {} ran out of memory in {}; use smaller tensors, or more devices or ranks",
         device.name, error.what());
  }
  fail("Engine: {} failed on {} with OpenCL status {}; check the driver, or choose another device",
       error.what(), device.name, error.err());
}

int default_device(int rank_on_node) {
  const std::vector<int> best = best_devices();
  return best[rank_on_node % best.size()];
}

}  // namespace detail

std::vector<Device> devices() {
  std::vector<Device> list;
  for (const detail::OpenClDevice& device : detail::all_devices()) list.push_back(device.about);
  return list;
}

}  // namespace tilewright
