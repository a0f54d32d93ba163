#include "runtime/opencl/build.hpp"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <utility>

#include "codegen/passes/ptx_extremes.hpp"
#include "codegen/passes/quirks.hpp"
#include "codegen/print/hopper_lines.hpp"
#include "codegen/print/printer.hpp"
#include "graph/base/error.hpp"
#include "runtime/opencl/disk_cache.hpp"

namespace tilewright::detail {
namespace {

// The largest group that every kernel too large for the device could run in.
std::optional<Index> lowered_limit(const OpenClDevice& device, const BuiltProgram& built) {
  if (has_quirk(device.traits, QuirkId::flat_group_limit)) return std::nullopt;
  std::optional<Index> limit;
  std::vector<bool> is_checked(built.code.kernels);
  for (const auto& routine : built.code.routines) {
    for (const Launch& launch : routine) {
      if (launch.is_swap || is_checked[launch.number]) continue;
      is_checked[launch.number] = true;
      const cl::Kernel kernel = built.kernel(launch.number);
      const auto own =
          static_cast<Index>(kernel.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(device.handle));
      if (own < launch.kernel.group_size) limit = std::min(limit.value_or(own), own);
    }
  }
  return limit;
}

DiskCache cache_for(const OpenClDevice& device) {
  return has_quirk(device.traits, QuirkId::compiles_twice) ? DiskCache("") : DiskCache();
}

void check_dtypes(const OpenClDevice& device, const Module& module) {
  if (device.about.has_f64) return;
  for (const auto& routine : module.routines) {
    for (const Stage& stage : routine) {
      if (std::ranges::count(stage.body, f64, &Value::type) == 0) continue;
      fail(
          "Engine: {} has no f64, which the value of '{}' needs; use f32 and c64, or choose a "
          "device that has it (see `tilewright devices`)",
          device.about.name, module.arrays[stage.store.buffer].name);
    }
  }
}

std::string build_options(const OpenClDevice& device, const Schedule& schedule, bool exact) {
  std::string options = "-w";
  if (!exact) options += " -cl-mad-enable";
  if (exact && device.rounds_division) options += " -cl-fp32-correctly-rounded-divide-sqrt";
  if (has_quirk(device.traits, QuirkId::vector_optimiser) && schedule.form == DeviceKind::cpu)
    options += " -cl-opt-disable";
  return options;
}

class BuildFailure : public Error {
 public:
  using Error::Error;
};

void build_or_fail(const cl::Program& program, const OpenClDevice& device,
                   const std::string& options) {
  try {
    program.build({device.handle}, options.c_str());
  } catch (const cl::BuildError& error) {
    if (error.err() != CL_BUILD_PROGRAM_FAILURE && error.err() != CL_INVALID_BINARY) throw;
    throw BuildFailure(fmt::format(
        "Engine: {} could not build the generated kernels; please report this, with the output "
        "of `tilewright emit`:\n{}",
        device.about.name,
        program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device.handle).substr(0, 2000)));
  }
}

// A driver's own cache may fail a build while another process, such as another rank, stores the
// same program there. PoCL's does. The log then names no error, and the next try finds the entry.
cl::Program from_source(const OpenClDevice& device, const std::string& source,
                        const std::string& options) {
  constexpr int most_tries = 4;
  for (int tries = 1;; ++tries) {
    cl::Program program(device.context, source);
    try {
      build_or_fail(program, device, options);
      return program;
    } catch (const BuildFailure&) {
      const std::string log = program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device.handle);
      if (tries == most_tries || log.find("error") != std::string::npos) throw;
    }
  }
}

cl::Program with_binary(const OpenClDevice& device, const std::string& binary,
                        const std::string& options) {
  const cl::Program program(device.context, {device.handle},
                            cl::Program::Binaries{{binary.begin(), binary.end()}});
  build_or_fail(program, device, options);
  return program;
}

std::string binary_of(const cl::Program& program) {
  const auto binary = program.getInfo<CL_PROGRAM_BINARIES>().front();
  return {binary.begin(), binary.end()};
}

cl::Program build_program(const OpenClDevice& device, const std::string& source,
                          const std::string& options) {
  const bool mends_ptx = has_quirk(device.traits, QuirkId::fused_extremes);
  const DiskCache cache = cache_for(device);
  const std::string key =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", device.about.platform, device.about.name,
                  device.about.driver, options, mends_ptx, source);
  if (const std::optional<std::string> binary = cache.find(key)) {
    try {
      return with_binary(device, *binary, options);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the source is built instead
    }
  }
  cl::Program program = from_source(device, source, options);
  if (cache.is_off() && !mends_ptx) return program;
  std::string binary = binary_of(program);
  const std::string as_built = binary;
  if (mends_ptx) binary = unchain_extremes(binary).value_or(binary);
  if (mends_ptx && ir::has_hopper_lines(binary)) {
    if (ir::ptx_version(binary) < ir::least_hopper_ptx)
      throw BuildFailure("Engine: the driver's PTX is too old for warpgroups");
    binary = ir::with_hopper_lines_on(std::move(binary));
  }
  if (binary != as_built) program = with_binary(device, binary, options);
  cache.put(key, binary);
  return program;
}

// Runs of kernels, each a program with the prelude. They depend on the source alone, so that the
// disk cache serves any number of cores.
std::vector<cl::Program> build_in_parts(const OpenClDevice& device, const DeviceCode& code,
                                        const std::string& options) {
  constexpr std::size_t fewest_bytes = 32 << 10, most_parts = 32;
  const std::vector<std::size_t>& lengths = code.kernel_lengths;
  const std::size_t bytes = std::reduce(lengths.begin(), lengths.end());
  const std::size_t prelude = code.source.size() - bytes;
  const std::size_t enough = has_quirk(device.traits, QuirkId::compiles_in_turn)
                                 ? bytes
                                 : std::max(fewest_bytes, bytes / most_parts);
  std::vector<std::string> sources;
  std::vector<std::size_t> part_of_kernel;
  std::size_t start = prelude;
  for (const std::size_t length : lengths) {
    if (sources.empty() || sources.back().size() >= prelude + enough)
      sources.push_back(code.source.substr(0, prelude));
    sources.back().append(code.source, start, length);
    start += length;
    part_of_kernel.push_back(sources.size() - 1);
  }

  std::vector<cl::Program> parts(sources.size());
  const auto build_part = [&](std::size_t part) {
    parts[part] = build_program(device, sources[part], options);
  };
  // OpenCL allows builds on several threads, but compilers on LLVM often crash, as Oclgrind's does.
  if (parts.size() > 1 && device.traits.driver == Driver::nvidia) {
    tbb::this_task_arena::isolate(
        [&] { tbb::parallel_for(std::size_t{0}, parts.size(), build_part); });
  } else {
    for (std::size_t part = 0; part < parts.size(); ++part) build_part(part);
  }
  std::vector<cl::Program> programs;
  programs.reserve(lengths.size());
  for (const std::size_t part : part_of_kernel) programs.push_back(parts[part]);
  return programs;
}

}  // namespace

cl::Kernel BuiltProgram::kernel(int number) const {
  return {programs[number], ir::kernel_name(number).c_str()};
}

cl::Program RecentPrograms::build(const OpenClDevice& device, const std::string& source,
                                  const std::string& options) {
  constexpr std::size_t most_programs = 64;
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.device == &device && entry.source == source;
  });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    entries_.push_front({&device, source, build_program(device, source, options)});
    if (entries_.size() > most_programs) entries_.pop_back();
  }
  return entries_.front().program;
}

DeviceOptions for_host_programs(const DeviceOptions& given) {
  DeviceOptions options = for_one_run(given);
  options.recent_programs = std::make_shared<RecentPrograms>();
  return options;
}

BuiltProgram build(const OpenClDevice& device, const Module& module, const DeviceOptions& options) {
  check_dtypes(device, module);
  DeviceTraits traits = device.traits;
  traits.spare_bytes /= options.boxes;
  const std::string flags = build_options(device, options.schedule, options.exact);
  while (true) {
    BuiltProgram built{generate(module, traits, options.schedule, options.exact), {}};
    const std::string& source = built.code.source;
    if (traits.refuses_warpgroups) {
      built.code.notes.emplace_back(
          "Tensor cores run through mma.sync: the driver could not build Hopper's wgmma.");
    }
    if (built.code.kernels == 0) return built;
    if (std::getenv("TILEWRIGHT_DEBUG")) std::fputs(source.c_str(), stderr);
    try {
      if (options.recent_programs) {
        built.programs.assign(built.code.kernels,
                              options.recent_programs->build(device, source, flags));
      } else {
        built.programs = build_in_parts(device, built.code, flags);
      }
    } catch (const BuildFailure&) {
      if (ir::has_hopper_lines(source)) {
        traits.refuses_warpgroups = true;
      } else if (std::exchange(traits.unreported_local_bytes, 0) == 0) {
        throw;
      }
      continue;
    }
    const std::optional<Index> limit = lowered_limit(device, built);
    if (!limit) return built;
    invariant(*limit < traits.max_group);
    traits.max_group = *limit;
  }
}

}  // namespace tilewright::detail
