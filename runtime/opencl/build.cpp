#include "runtime/opencl/build.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <utility>

#include "codegen/passes/quirks.hpp"
#include "codegen/print/hopper_lines.hpp"
#include "codegen/print/printer.hpp"
#include "graph/base/error.hpp"
#include "runtime/opencl/program.hpp"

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

// The most that any kernel spills, of those that must not.
cl_ulong spilled_bytes(const OpenClDevice& device, BuiltProgram& built) {
  cl_ulong most = 0;
  built.code.for_each_kernel([&](const Launch& launch) {
    if (!launch.must_not_spill) return;
    const cl::Kernel kernel = built.kernel(launch.number);
    most = std::max(most, kernel.getWorkGroupInfo<CL_KERNEL_PRIVATE_MEM_SIZE>(device.handle));
  });
  return most;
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

// Runs of kernels, each a program with the prelude. They depend on the source alone, so that the
// disk cache serves any number of cores.
std::vector<cl::Program> build_in_parts(const OpenClDevice& device, const DeviceCode& code,
                                        const std::string& options, bool has_peers) {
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

  const std::vector<cl::Program> parts = build_programs(device, sources, options, has_peers);
  std::vector<cl::Program> programs;
  programs.reserve(lengths.size());
  for (const std::size_t part : part_of_kernel) programs.push_back(parts[part]);
  return programs;
}

// Lowers the traits until the driver builds the kernels, and can launch them.
BuiltProgram build_what_runs(const OpenClDevice& device, const Module& module,
                             const DeviceOptions& options, DeviceTraits& traits) {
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
        built.programs = build_in_parts(device, built.code, flags, options.has_peers);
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
  BuiltProgram best = build_what_runs(device, module, options, traits);
  constexpr Index more_registers = 24;
  constexpr cl_ulong bearable_bytes = 8;  // that cost less than smaller tiles
  for (cl_ulong spilled = spilled_bytes(device, best); spilled > bearable_bytes;) {
    traits.unforeseen_registers += more_registers;
    BuiltProgram other = build_what_runs(device, module, options, traits);
    const cl_ulong before = std::exchange(spilled, spilled_bytes(device, other));
    if (spilled >= before) break;
    best = std::move(other);
    best.code.notes.emplace_back(
        "A stencil has smaller tiles than planned: the driver spilled the registers of the first.");
  }
  return best;
}

}  // namespace tilewright::detail
