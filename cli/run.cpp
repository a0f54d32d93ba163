#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <chrono>
#include <set>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"

namespace cli {
namespace {

struct RunFlags {
  GraphFlags graph;
  DeviceFlags device;
  std::vector<std::string> inputs, outputs, weights;
  std::string backend = "opencl", program = "main", trace, load, save;
  tw::Index times = 1;
  bool tune = false, profile = false, blocking = false, json = false;

  std::vector<Flag> list() {
    return graph.flags_and(device.flags_and(
        {{"--in", &inputs, "NAME=FILE.npy: load a variable first; the rest are zeros"},
         {"--out", &outputs, "NAME=FILE.npy: save a variable afterwards"},
         {"--load", &load, "Load variables from a safetensors file, before any --in"},
         {"--save", &save, "Save all variables to a safetensors file afterwards"},
         {"--backend", &backend, "What runs it", {"opencl", "simulator", "reference"}},
         {"--program", &program, "Which program"},
         {"--times", &times, "How many times"},
         {"--weight", &weights, "The relative speed of each --device"},
         {"--blocking", &blocking, "Do not overlap exchanges with computation"},
         {"--tune", &tune, "Use the tuner's choices, searching first if it has none"},
         {"--profile", &profile, "Print the time and bytes of each kernel, copy and message"},
         {"--trace", &trace, "Save them as a Chrome trace"},
         json_flag(json)}));
  }
};

struct ArrayFile {
  std::string name, path;
  tw::Tensor tensor;
};

std::vector<ArrayFile> array_files(const tw::Graph& graph, std::string_view flag,
                                   const std::vector<std::string>& arguments) {
  std::vector<ArrayFile> files;
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.find('=');
    if (equals == std::string::npos || equals + 1 == argument.size()) {
      throw UsageError(fmt::format("{0} {1}: write it as {0} NAME=FILE.npy", flag, argument));
    }
    const std::string name = argument.substr(0, equals);
    files.push_back({name, argument.substr(equals + 1), graph.find(name)});
  }
  return files;
}

// One variable may well be saved to two files, but of two loads the first would be lost.
void check_each_loaded_once(const std::vector<ArrayFile>& inputs) {
  std::set<std::string> names;
  for (const ArrayFile& input : inputs) {
    if (names.insert(input.name).second) continue;
    throw UsageError(fmt::format("--in names '{}' twice; give it one file", input.name));
  }
}

tw::Options options_of(const RunFlags& flags) {
  tw::Options options = flags.device.options();
  options.tune = flags.tune;
  options.profile = flags.profile || !flags.trace.empty();
  if (flags.backend == "simulator") options.backend = tw::Backend::simulator;
  if (flags.backend == "reference") options.backend = tw::Backend::reference;
  if (options.profile && options.backend != tw::Backend::opencl) {
    throw UsageError("--profile and --trace time OpenCL kernels; for cycles use `tilewright sim`");
  }
  for (const auto& weight : flags.weights) {
    options.weights.push_back(number<double>("--weight", weight));
  }
  options.overlap = !flags.blocking;
  options.ranks = tw::Ranks::launched();
  return options;
}

void run(const RunFlags& flags) {
  const tw::Options options = options_of(flags);
  const bool is_first = options.ranks.rank() == 0;
  const tw::Graph graph = flags.graph.load();
  const std::vector<ArrayFile> inputs = array_files(graph, "--in", flags.inputs);
  const std::vector<ArrayFile> outputs = array_files(graph, "--out", flags.outputs);
  check_each_loaded_once(inputs);
  std::vector<std::string> paths = {flags.trace, flags.save};
  for (const ArrayFile& output : outputs) paths.push_back(output.path);
  std::FILE* const out = prepare_outputs(paths, options.ranks);

  tw::Engine engine(graph, options);
  if (!flags.load.empty()) engine.load(flags.load);
  for (const ArrayFile& input : inputs) engine.load(input.tensor, input.path);
  const auto start = std::chrono::steady_clock::now();
  engine.run(flags.program, flags.times);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  for (const ArrayFile& output : outputs) engine.save(output.tensor, output.path);
  if (!flags.save.empty()) engine.save(flags.save);

  if (!is_first) return;
  const tw::RunProfile profile = options.profile ? engine.profile() : tw::RunProfile();
  if (!flags.trace.empty()) profile.save_trace(flags.trace);
  const int ranks = options.ranks.size();
  if (flags.json) {
    Json result = {{"program", flags.program},
                   {"backend", flags.backend},
                   {"ranks", ranks},
                   {"times", flags.times},
                   {"seconds", elapsed.count()}};
    if (flags.profile) result["profile"] = Json::parse(profile.json());
    print_json(result, flags.profile ? 2 : -1, out);
  } else {
    fmt::print(out, "Ran '{}' on {}{} in {:.3g} s\n", flags.program, flags.backend,
               ranks > 1 ? fmt::format(" on {} ranks", ranks) : "", elapsed.count());
    if (flags.profile) print_line(profile.text(), out);
  }
}

}  // namespace

Command run_command() {
  return make_command("run", "Run a program of a graph on arrays from .npy files", run);
}

}  // namespace cli
