// How the compiler's time and memory grow when a program or its data become ten times as large.
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <span>
#include <stdexcept>

#include "bench/growth/cases.hpp"
#include "cli/command.hpp"

namespace {

namespace fs = std::filesystem;
namespace tw = tilewright;
using growth::Case, growth::Problem;

constexpr double most_growth = 15;

void require(bool holds, const char* fault) {
  if (!holds) throw std::runtime_error(fault);
}

void run_and_check(const tw::Graph& graph, const Problem& problem, const tw::Options& options) {
  std::vector<float> x(graph.find("x").size());
  for (std::size_t at = 0; at < x.size(); ++at) x[at] = static_cast<float>(at * 7 % 251);
  tw::Engine engine(graph, options);
  engine.write(graph.find("x"), x);
  if (problem.has_stream) engine.connect<float>("h", [](std::span<float>) {});
  engine.run();
  require(engine.read<float>(graph.find("y")) == problem.expected(x), "the result is wrong");
}

// Returns a graph that is still to be checked, if it made one.
std::optional<tw::Graph> run_pass(const std::string& pass, const Problem& problem,
                                  const fs::path& folder) {
  const tw::Graph& graph = problem.graph;
  if (pass == "files") {
    graph.save(folder / "graph.json");
    return tw::Graph::load(folder / "graph.json");
  }
  if (pass == "source") {
    require(opencl_source(graph).find("kernel void") != std::string::npos, "there is no kernel");
  } else if (pass == "estimate") {
    const tw::Report report = estimate(graph);
    const tw::Index share = 4 * graph.find("y").size() / graph.target().tiles();
    require(report.cycles > 0 && std::ranges::max(report.peak_bytes) >= share, "it is too low");
  } else if (pass == "dump") {
    require(mapping_json(graph).find(R"("name": "y")") != std::string::npos, "y is not listed");
  } else if (pass == "simulator") {
    run_and_check(graph, problem, {.backend = tw::Backend::simulator});
  } else {
    run_and_check(graph, problem, {.devices = std::vector(pass == "opencl" ? 1 : 2, 0)});
  }
  return std::nullopt;
}

struct Usage {
  double seconds = 0, mebibytes = 0;
};

// With the processes that a driver starts.
Usage usage_so_far() {
  Usage total;
  for (const auto who : {RUSAGE_CHILDREN, RUSAGE_SELF}) {
    rusage usage{};
    getrusage(who, &usage);
    for (const timeval& time : {usage.ru_utime, usage.ru_stime}) {
      total.seconds += static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
    }
    total.mebibytes = static_cast<double>(usage.ru_maxrss) / 1024;
  }
  return total;
}

Usage measure_here(const Case& one, tw::Index size, const std::string& pass,
                   const fs::path& folder) {
  constexpr double long_enough = 0.2;
  constexpr int fewest_runs = 3;
  for (const char* cache : {"TILEWRIGHT_CACHE", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"}) {
    setenv(cache, (folder / cache).c_str(), 1);
  }
  const Usage before = usage_so_far();
  const Problem problem = one.build(size);
  const std::optional<tw::Graph> made = run_pass(pass, problem, folder);
  Usage used = usage_so_far();
  used = {used.seconds - before.seconds, used.mebibytes - before.mebibytes};
  if (made) run_and_check(*made, problem, {.backend = tw::Backend::reference});
  // The least of several, unless a second run would find its kernels cached.
  const bool builds = pass == "opencl" || pass == "two-devices";
  double spent = used.seconds;
  for (int runs = 1; !builds && (runs < fewest_runs || spent < long_enough); ++runs) {
    const double start = usage_so_far().seconds;
    run_pass(pass, one.build(size), folder);
    const double seconds = usage_so_far().seconds - start;
    used.seconds = std::min(used.seconds, seconds);
    spent += seconds;
  }
  return used;
}

// In a process of its own, so that the peak is its own and every cache is empty.
Usage measure(const Case& one, tw::Index size, const std::string& pass) {
  static void* const shared =
      mmap(nullptr, sizeof(Usage), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::string folder = fs::temp_directory_path() / "tilewright-growth-XXXXXX";
  require(shared != MAP_FAILED && mkdtemp(folder.data()) != nullptr, "there is no scratch space");
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    try {
      *static_cast<Usage*>(shared) = measure_here(one, size, pass, folder);
      _exit(0);
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}, {} at {}: {}\n", one.name, pass, size, error.what());
      _exit(1);
    }
  }
  int status = 1;
  if (child > 0) waitpid(child, &status, 0);
  fs::remove_all(folder);
  require(status == 0, "a measurement failed");
  return *static_cast<Usage*>(shared);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> all_passes = {"source",    "estimate", "dump",       "files",
                                               "simulator", "opencl",   "two-devices"};
  std::vector<std::string> only, passes, names;
  for (const Case& one : growth::cases()) names.push_back(one.name);
  const auto admits = [](const std::vector<std::string>& chosen, const std::string& name) {
    return chosen.empty() || std::ranges::count(chosen, name) > 0;
  };
  const auto run = [&] {
    fmt::print(
        "| Case | Size | Pass | CPU ms | At ten times | Ratio | MiB | At ten times | Ratio |\n");
    fmt::print("|---|--:|---|--:|--:|--:|--:|--:|--:|\n");
    bool grows_too_fast = false;
    for (const Case& one : growth::cases()) {
      for (const std::string& pass : all_passes) {
        if (!admits(only, one.name) || !admits(passes, pass) || !admits(one.passes, pass)) continue;
        const Usage small = measure(one, one.size, pass), large = measure(one, 10 * one.size, pass);
        const double time = large.seconds / small.seconds,
                     memory = large.mebibytes / small.mebibytes;
        fmt::print("| {} | {} | {} | {:.2f} | {:.2f} | {:.1f} | {:.0f} | {:.0f} | {:.1f} |\n",
                   one.name, one.size, pass, small.seconds * 1e3, large.seconds * 1e3, time,
                   small.mebibytes, large.mebibytes, memory);
        grows_too_fast = grows_too_fast || std::max(time, memory) > most_growth;
      }
    }
    std::fflush(stdout);
    require(!grows_too_fast, "a ratio is above 15");
  };
  return cli::execute({"tilewright-growth-bench",
                       "Measure how time and memory grow with a program's size",
                       {{"--only", &only, "Only this case", names},
                        {"--pass", &passes, "Only this pass", all_passes}},
                       run},
                      argc, argv);
}
