#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "bench/harness/raw_device.hpp"
#include "bench/suites.hpp"
#include "cli/command.hpp"

namespace bench {
namespace {

struct SuitePart {
  const char* suite;
  Cases (*cases)();
};
constexpr SuitePart suite_parts[] = {
    {"core", core_cases},        {"memory", memory_cases},          {"memory", latency_cases},
    {"memory", random_cases},    {"stencil", stencil_cases},        {"stencil", maxwell_cases},
    {"contract", matmul_cases},  {"contract", convolution_cases},   {"lines", loop_cases},
    {"lines", order_cases},      {"lines", fourier_cases},          {"gradients", gradient_cases},
    {"solvers", solver_cases},   {"spellings", spelling_cases},     {"extents", extent_cases},
    {"networks", network_cases}, {"networks", layer_product_cases},
};

struct Flags {
  std::vector<std::string> suites, only, choices;
  std::string graph_folder;
  Index device = -1, seed = 1;
  double scale = 1;
  bool gpu = false, list = false, json = false;
};

struct Chosen {
  std::string suite;
  Case which;
};

bool matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), FNM_LEADING_DIR) == 0;
}

std::vector<Chosen> chosen_cases(const Flags& flags) {
  std::vector<Chosen> chosen;
  for (const auto& [suite, cases] : suite_parts) {
    if (!flags.suites.empty() && std::ranges::count(flags.suites, suite) == 0) continue;
    for (const Case& one : cases()) {
      const auto names_it = [&](const std::string& pattern) { return matches(pattern, one.name); };
      if (flags.only.empty() || std::ranges::any_of(flags.only, names_it)) {
        chosen.push_back({suite, one});
      }
    }
  }
  for (const std::string& pattern : flags.only) {
    if (std::ranges::none_of(chosen, [&](auto& one) { return matches(pattern, one.which.name); })) {
      throw tw::Error(fmt::format("--only {} matches no case; see --list", pattern));
    }
  }
  return chosen;
}

int chosen_device(const std::vector<tw::Device>& devices, const Flags& flags) {
  if (devices.empty()) throw tw::Error("there is no OpenCL device; install a driver, or PoCL");
  Index index = flags.device;
  if (index == -1) {
    const auto gpu = std::ranges::find(devices, tw::DeviceKind::gpu, &tw::Device::kind);
    index = gpu == devices.end() ? 0 : gpu - devices.begin();
  }
  if (index < 0 || index >= std::ssize(devices)) {
    throw tw::Error(fmt::format("there is no device {}; see `tilewright devices`", index));
  }
  if (flags.gpu && devices[index].kind != tw::DeviceKind::gpu) {
    throw tw::Error(
        fmt::format("--gpu refuses {}, which is a CPU; is the GPU's OpenCL driver "
                    "installed?",
                    devices[index].name));
  }
  return static_cast<int>(index);
}

tw::Schedule chosen_schedule(const Flags& flags) {
  tw::Schedule schedule;
  for (const std::string& choice : flags.choices) {
    const std::size_t equals = choice.find('=');
    const char* const end = choice.data() + choice.size();
    const auto [last, error] =
        std::from_chars(choice.data() + (equals + 1), end, schedule.all[choice.substr(0, equals)]);
    if (equals == std::string::npos || error != std::errc() || last != end)
      throw tw::Error(
          fmt::format("--choose {} is not PARAMETER=NUMBER, such as contraction=3", choice));
  }
  return schedule;
}

Record run_case(const Setup& setup, const Chosen& chosen) {
  Record record{.suite = chosen.suite, .name = chosen.which.name};
  try {
    Trial trial(setup, record);
    chosen.which.run(trial);
  } catch (const std::exception& error) {
    record.error = error.what();
  }
  return record;
}

void run(const Flags& flags) {
  const std::vector<Chosen> chosen = chosen_cases(flags);
  if (flags.list) {
    for (const Chosen& one : chosen) fmt::print("{:<10}{}\n", one.suite, one.which.name);
    return;
  }
  if (!(flags.scale > 0 && flags.scale <= 64)) throw tw::Error("--scale must be above 0, up to 64");

  const std::vector<tw::Device> devices = tw::devices();
  const int device = chosen_device(devices, flags);
  RawDevice raw_device(device, devices[device].name);
  Setup setup{{devices[device], flags.scale, flags.seed},
              {.devices = {device}, .schedule = chosen_schedule(flags)},
              &raw_device,
              flags.graph_folder};
  Record unused;
  setup.conditions.copy_bytes_per_second =
      raw_device.copy_bytes_per_second(Trial(setup, unused).sized({1 << 28})[0]);

  // Beside JSON, the table still shows progress.
  std::FILE* table = flags.json ? stderr : stdout;
  fmt::print(table, "{}", table_heading(setup.conditions));
  std::vector<Record> records;
  for (const Chosen& one : chosen) {
    std::fflush(table);
    fmt::print(table, "{}",
               table_row(setup.conditions, records.emplace_back(run_case(setup, one))));
  }
  if (flags.json) fmt::print("{}", json(setup.conditions, records));
  std::fflush(table);

  const auto failed = std::ranges::count_if(records, [](auto& one) { return !one.error.empty(); });
  if (failed > 0) throw tw::Error(fmt::format("{} of {} cases failed", failed, records.size()));
}

std::vector<std::string> suite_names() {
  std::vector<std::string> names;
  for (const SuitePart& part : suite_parts) {
    if (names.empty() || names.back() != part.suite) names.emplace_back(part.suite);
  }
  return names;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::Flags flags;
  return cli::execute(
      {"tilewright-bench",
       "Time Tilewright on one OpenCL device, beside a plain copy on that device.",
       {{"--suite", &flags.suites, "Run this suite; may be repeated", bench::suite_names()},
        {"--only", &flags.only, "Run this case, group or wildcard pattern; may be repeated"},
        {"--list", &flags.list, "Name the cases and run nothing"},
        {"--gpu", &flags.gpu, "Refuse to run on a CPU"},
        {"--device", &flags.device, "A number from `tilewright devices`; -1 is the first GPU"},
        {"--scale", &flags.scale, "Multiply the size of every case"},
        {"--seed", &flags.seed, "Of the data and of the random graphs"},
        {"--choose", &flags.choices,
         "PARAMETER=NUMBER of a schedule, for every kernel; may be repeated"},
        {"--save-graphs", &flags.graph_folder, "Write each case's graph file into this folder"},
        {"--json", &flags.json, "Print JSON, which peers.py reads; the table goes to stderr"}},
       [&] { bench::run(flags); }},
      argc, argv);
}
