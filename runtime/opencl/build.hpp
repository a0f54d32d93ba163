// From a module to kernels that a device can launch.
#pragma once

#include <list>

#include "codegen/driver.hpp"
#include "runtime/opencl/device_options.hpp"
#include "runtime/opencl/opencl.hpp"

namespace tilewright::detail {

struct BuiltProgram {
  DeviceCode code;
  std::vector<cl::Program> programs;  // [kernel]: the one that holds it

  [[nodiscard]] cl::Kernel kernel(int number) const;
};
// Generates again for smaller groups when a kernel's own limit is under what it asks for; when
// the driver refuses a program, without warpgroups and then for the local memory that it reports;
// and for smaller tiles when a stencil spills its registers.
BuiltProgram build(const OpenClDevice&, const Module&, const DeviceOptions&);

// Built programs by their source, for one engine's host programs.
class RecentPrograms {
 public:
  cl::Program build(const OpenClDevice&, const std::string& source, const std::string& options);

 private:
  struct Entry {
    const OpenClDevice* device;
    std::string source;
    cl::Program program;
  };
  std::list<Entry> entries_;  // the last used first
};

// Host programs are many and short, so they share built kernels where they can.
DeviceOptions for_host_programs(const DeviceOptions&);

}  // namespace tilewright::detail
