// NVIDIA's driver compiles one program at a time in each process. So helper processes build some of
// a long source's parts, and leave them in the disk cache. Whatever they miss is built as usual.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <span>

#include "runtime/opencl/opencl.hpp"

namespace tilewright::detail {

class BuildHelpers {
 public:
  BuildHelpers() = default;
  BuildHelpers(const BuildHelpers&) = delete;
  BuildHelpers& operator=(const BuildHelpers&) = delete;
  ~BuildHelpers();  // ends those that still run

  void start(const OpenClDevice&, std::span<const std::string> sources, const std::string& options);
  // For all, but no longer than that. Gives how many have built all of their sources.
  int wait(std::chrono::steady_clock::duration patience);

 private:
  std::vector<pid_t> running_;
};

}  // namespace tilewright::detail
