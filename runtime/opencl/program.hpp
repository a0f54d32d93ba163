// From OpenCL C to built programs, through the disk cache.
#pragma once

#include "graph/base/error.hpp"
#include "runtime/opencl/opencl.hpp"

namespace tilewright::detail {

class BuildFailure : public Error {
 public:
  using Error::Error;
};

cl::Program build_program(const OpenClDevice&, const std::string& source,
                          const std::string& options);

// On all cores where the driver allows, and in other processes too unless it must be `alone`.
std::vector<cl::Program> build_programs(const OpenClDevice&,
                                        const std::vector<std::string>& sources,
                                        const std::string& options, bool alone);

}  // namespace tilewright::detail
