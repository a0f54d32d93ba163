#include "tests/support/mock_driver.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>

namespace tilewright::testing {

MockDriver mock_driver;

void MockDriver::reset() {
  kernel_group_limit = largest_allocation = unlimited;
  launches_before_failure = -1;
  builds_to_fail = builds_to_lose = 0;
  device_texts.clear();
  device_numbers.clear();
}

}  // namespace tilewright::testing

using tilewright::testing::mock_driver;

#define REAL(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, std::size_t size, void* value,
                       std::size_t* size_given) {
  if (mock_driver.device_numbers.contains(name) && value != nullptr) {
    std::memcpy(value, &mock_driver.device_numbers.at(name), size);
    return CL_SUCCESS;
  }
  if (!mock_driver.device_texts.contains(name))
    return REAL(clGetDeviceInfo)(device, name, size, value, size_given);
  const std::string& text = mock_driver.device_texts.at(name);
  if (size_given != nullptr) *size_given = text.size() + 1;
  if (value != nullptr) std::copy_n(text.c_str(), text.size() + 1, static_cast<char*>(value));
  return CL_SUCCESS;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info name, std::size_t size, void* value,
                                std::size_t* size_given) {
  const cl_int status =
      REAL(clGetKernelWorkGroupInfo)(kernel, device, name, size, value, size_given);
  if (name == CL_KERNEL_WORK_GROUP_SIZE && value != nullptr) {
    auto* limit = static_cast<std::size_t*>(value);
    *limit = std::min(*limit, mock_driver.kernel_group_limit);
  }
  return status;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                              const std::size_t* offset, const std::size_t* items,
                              const std::size_t* group, cl_uint waits, const cl_event* awaited,
                              cl_event* event) {
  static const auto real = REAL(clEnqueueNDRangeKernel);
  if (group != nullptr && *group > mock_driver.kernel_group_limit)
    return CL_INVALID_WORK_GROUP_SIZE;
  if (mock_driver.launches_before_failure >= 0 && mock_driver.launches_before_failure-- == 0)
    return CL_OUT_OF_RESOURCES;
  return real(queue, kernel, axes, offset, items, group, waits, awaited, event);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, std::size_t bytes, void* host,
                      cl_int* status) {
  if (bytes <= mock_driver.largest_allocation)
    return REAL(clCreateBuffer)(context, flags, bytes, host, status);
  *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return nullptr;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts,
                                     const std::size_t* lengths, cl_int* status) {
  ++mock_driver.builds_from_source;
  return REAL(clCreateProgramWithSource)(context, count, texts, lengths, status);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void (*notify)(cl_program, void*), void* data) {
  ++mock_driver.builds;
  if (mock_driver.builds_to_lose > 0) {
    --mock_driver.builds_to_lose;
    REAL(clBuildProgram)(program, count, devices, options, notify, data);  // so that it has a log
    return CL_BUILD_PROGRAM_FAILURE;
  }
  if (mock_driver.builds_to_fail > 0) {
    --mock_driver.builds_to_fail;
    options = "-Dglobal=@";  // the real compiler then fails, and has a log to show
  }
  return REAL(clBuildProgram)(program, count, devices, options, notify, data);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#undef REAL
