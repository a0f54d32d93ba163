// Some OpenCL calls of the library pass through the test program on their way to the driver, so
// that a test can count them, change their answers, or make them fail.
#pragma once

#include <atomic>
#include <cstddef>
#include <limits>
#include <map>
#include <string>

#include "runtime/opencl/opencl.hpp"

namespace tilewright::testing {

struct MockDriver {
  static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

  std::size_t kernel_group_limit = unlimited, largest_allocation = unlimited;
  Index launches_before_failure = -1;  // negative: none fails
  std::atomic<int> builds_to_fail = 0;
  std::atomic<int> builds_to_lose = 0;  // they fail with no error in their log
  // Answers of clGetDeviceInfo.
  std::map<cl_device_info, std::string> device_texts;
  std::map<cl_device_info, cl_ulong> device_numbers;

  std::atomic<int> builds = 0;  // from source or from binaries
  std::atomic<int> builds_from_source = 0;

  void reset();  // to the real driver's behaviour; the counts stay
};

extern MockDriver mock_driver;

}  // namespace tilewright::testing
