#include "runtime/build.hpp"

#include <cstdio>
#include <cstdlib>

#include "graph/error.hpp"
#include "runtime/disk_cache.hpp"

namespace tilewright::detail {
namespace {

std::optional<cl::Program> from_binary(const OpenClDevice& device, const std::string& binary,
                                       const std::string& options) {
  try {
    const cl::Program program(device.context, {device.handle},
                              cl::Program::Binaries{{binary.begin(), binary.end()}});
    program.build({device.handle}, options.c_str());
    return program;
  } catch (const cl::Error&) {
    return std::nullopt;
  }
}

// The largest group that every kernel too large for the device could run in.
std::optional<Index> lowered_limit(const OpenClDevice& device, const Build& built) {
  // NVIDIA's driver answers 256 for every kernel, and its compiler fits the required size.
  if (device.traits.has_ptx) return std::nullopt;
  std::optional<Index> limit;
  std::vector<bool> is_checked(built.code.kernels);
  for (const auto& routine : built.code.routines) {
    for (const Launch& launch : routine) {
      if (launch.is_swap() || is_checked[launch.kernel]) continue;
      is_checked[launch.kernel] = true;
      const cl::Kernel kernel(built.program, kernel_name(launch.kernel).c_str());
      const auto own =
          static_cast<Index>(kernel.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(device.handle));
      if (own < launch.group_size) limit = std::min(limit.value_or(own), own);
    }
  }
  return limit;
}

// PoCL has a cache of its own. Asked for a binary, it compiles every kernel for any group size, and
// at the first launch it compiles the kernel again.
DiskCache cache_for(const OpenClDevice& device) {
  return device.traits.is_pocl ? DiskCache("") : DiskCache();
}

void check_dtypes(const OpenClDevice& device, const Work& work) {
  if (device.about.has_f64) return;
  for (const auto& routine : work.routines) {
    for (const Stage& stage : routine) {
      if (std::ranges::count(stage.body, f64, &Value::type) == 0) continue;
      fail(
          "Engine: {} has no f64, which the value of '{}' needs; use f32 and c64, or choose a "
          "device that has it (see `tilewright devices`)",
          device.about.name, work.arrays[stage.store.buffer].name);
    }
  }
}

std::string build_options(const OpenClDevice& device, const Schedule& schedule, bool exact) {
  std::string options = "-w";
  if (!exact) options += " -cl-mad-enable";
  if (exact && device.rounds_division) options += " -cl-fp32-correctly-rounded-divide-sqrt";
  // NVIDIA's optimiser has several faults with vectors and with long loops over them.
  if (device.traits.has_ptx && schedule.form == DeviceKind::cpu) options += " -cl-opt-disable";
  return options;
}

cl::Program build_program(const OpenClDevice& device, const std::string& source,
                          const std::string& options) {
  const DiskCache cache = cache_for(device);
  const std::string key = fmt::format("{}\n{}\n{}\n{}\n{}", device.about.platform,
                                      device.about.name, device.about.driver, options, source);
  if (const std::optional<std::string> binary = cache.find(key)) {
    if (auto program = from_binary(device, *binary, options)) return *program;
  }
  cl::Program program(device.context, source);
  try {
    program.build({device.handle}, options.c_str());
  } catch (const cl::BuildError& error) {
    if (error.err() != CL_BUILD_PROGRAM_FAILURE) throw;
    fail(
        "Engine: {} could not build the generated kernels; please report this, with the output "
        "of `tilewright emit`:\n{}",
        device.about.name,
        program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device.handle).substr(0, 2000));
  }
  if (!cache.is_off()) {
    const auto binary = program.getInfo<CL_PROGRAM_BINARIES>().front();
    cache.put(key, {binary.begin(), binary.end()});
  }
  return program;
}

}  // namespace

Build build(const OpenClDevice& device, const Work& work, const Schedule& schedule, bool exact) {
  check_dtypes(device, work);
  DeviceTraits traits = device.traits;
  while (true) {
    Build built{generate(work, traits, schedule, exact), {}};
    if (built.code.kernels == 0) return built;
    if (std::getenv("TILEWRIGHT_DEBUG")) std::fputs(built.code.source.c_str(), stderr);
    built.program =
        build_program(device, built.code.source, build_options(device, schedule, exact));
    const std::optional<Index> limit = lowered_limit(device, built);
    if (!limit) return built;
    invariant(*limit < traits.max_group);
    traits.max_group = *limit;
  }
}

}  // namespace tilewright::detail
