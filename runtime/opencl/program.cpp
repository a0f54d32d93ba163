#include "runtime/opencl/program.hpp"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>

#include "codegen/passes/quirks.hpp"
#include "codegen/print/hopper_lines.hpp"
#include "runtime/opencl/build_helpers.hpp"
#include "runtime/opencl/disk_cache.hpp"

namespace tilewright::detail {
namespace {

DiskCache cache_for(const OpenClDevice& device) {
  return has_quirk(device.traits, QuirkId::compiles_twice) ? DiskCache("") : DiskCache();
}

std::string cache_key(const OpenClDevice& device, const std::string& source,
                      const std::string& options) {
  std::string mended;  // so that a binary which lacks a remedy is never found
  for (const Quirk& quirk : ptx_quirks(device.traits)) mended += quirk.symptom;
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}", device.about.platform, device.about.name,
                     device.about.driver, options, mended, source);
}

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

// Each process has a context on the device, which takes about a second and 500 MB of its memory.
void fill_cache_with_helpers(const OpenClDevice& device, const std::vector<std::string>& sources,
                             const std::string& options) {
  constexpr Index fewest_sources = 4, most_helpers = 8, bytes_to_a_helper = Index{4} << 30;
  const DiskCache cache = cache_for(device);
  if (cache.is_off() || std::ssize(sources) < fewest_sources) return;
  std::vector<std::string> missing;
  std::ranges::copy_if(sources, std::back_inserter(missing), [&](const std::string& source) {
    return !cache.may_have(cache_key(device, source, options));
  });
  const Index processes = std::min({std::ssize(missing) / 2, most_helpers + 1,
                                    Index{tbb::this_task_arena::max_concurrency()},
                                    device.about.memory_bytes / bytes_to_a_helper});
  if (processes < 2) return;
  std::ranges::sort(missing, std::greater{}, &std::string::size);
  std::vector<std::vector<std::string>> shares(processes);
  for (Index at = 0; at < std::ssize(missing); ++at)
    shares[at % processes].push_back(std::move(missing[at]));
  BuildHelpers helpers;
  for (Index share = 1; share < processes; ++share) helpers.start(device, shares[share], options);
  for (const std::string& source : shares[0]) build_program(device, source, options);
  helpers.wait(std::chrono::minutes(2));
}

}  // namespace

cl::Program build_program(const OpenClDevice& device, const std::string& source,
                          const std::string& options) {
  const std::vector<Quirk> to_mend = ptx_quirks(device.traits);
  const bool mends_ptx = !to_mend.empty();
  const DiskCache cache = cache_for(device);
  const std::string key = cache_key(device, source, options);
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
  for (const Quirk& quirk : to_mend)
    binary = std::get<PtxRemedy>(quirk.remedy)(binary).value_or(binary);
  if (mends_ptx && ir::has_hopper_lines(binary)) {
    if (ir::ptx_version(binary) < ir::least_hopper_ptx)
      throw BuildFailure("Engine: the driver's PTX is too old for warpgroups");
    binary = ir::with_hopper_lines_on(std::move(binary));
  }
  if (binary != as_built) program = with_binary(device, binary, options);
  cache.put(key, binary);
  return program;
}

std::vector<cl::Program> build_programs(const OpenClDevice& device,
                                        const std::vector<std::string>& sources,
                                        const std::string& options, bool alone) {
  std::vector<cl::Program> programs(sources.size());
  const auto build_one = [&](std::size_t at) {
    programs[at] = build_program(device, sources[at], options);
  };
  // OpenCL allows builds on several threads, but compilers on LLVM often crash, as Oclgrind's does.
  if (programs.size() > 1 && device.traits.driver == Driver::nvidia) {
    if (!alone) fill_cache_with_helpers(device, sources, options);
    tbb::this_task_arena::isolate(
        [&] { tbb::parallel_for(std::size_t{0}, programs.size(), build_one); });
  } else {
    for (std::size_t at = 0; at < programs.size(); ++at) build_one(at);
  }
  return programs;
}

}  // namespace tilewright::detail
