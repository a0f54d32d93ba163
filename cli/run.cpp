#include <fmt/core.h>

#include <chrono>
#include <map>

#include "cli/commands.hpp"
#include "cli/json_text.hpp"

namespace cli {
namespace {

struct RunFlags {
  GraphFlags graph;
  std::vector<std::string> inputs, outputs;
  std::string backend = "opencl", program = "main";
  tw::Index times = 1, device = -1;
  bool inexact = false, json = false;
};

struct ArrayFile {
  tw::Tensor tensor;
  std::filesystem::path path;
};

std::vector<ArrayFile> array_files(const tw::Graph& graph, std::string_view flag,
                                   const std::vector<std::string>& arguments) {
  std::vector<ArrayFile> files;
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.find('=');
    if (equals == std::string::npos || equals + 1 == argument.size()) {
      throw tw::Error(fmt::format("{0} {1}: write it as {0} NAME=FILE.npy", flag, argument));
    }
    files.push_back({graph.find(argument.substr(0, equals)), argument.substr(equals + 1)});
  }
  return files;
}

// A slip in a path should not surface only after a long run.
void check_destinations(const std::vector<ArrayFile>& outputs) {
  namespace fs = std::filesystem;
  std::map<fs::path, int> uses;
  for (const ArrayFile& output : outputs) {
    const fs::path path = fs::absolute(output.path).lexically_normal();
    const char* fault = !fs::is_directory(path.parent_path()) ? "its folder does not exist"
                        : fs::is_directory(path)              ? "it is a folder"
                        : uses[path]++ > 0                    ? "two outputs name it"
                                                              : nullptr;
    if (fault) throw tw::Error(fmt::format("cannot write {}: {}", output.path.string(), fault));
  }
}

tw::Options options_of(const RunFlags& flags) {
  tw::Options options{.exact = !flags.inexact};
  if (flags.backend == "simulator") options.backend = tw::Backend::simulator;
  if (flags.backend == "reference") options.backend = tw::Backend::reference;
  if (flags.device != -1) {
    if (!std::in_range<int>(flags.device)) throw tw::Error("--device: see `tilewright devices`");
    options.devices = {static_cast<int>(flags.device)};
  }
  return options;
}

void run(const RunFlags& flags) {
  const tw::Graph graph = flags.graph.load();
  const std::vector<ArrayFile> inputs = array_files(graph, "--in", flags.inputs);
  const std::vector<ArrayFile> outputs = array_files(graph, "--out", flags.outputs);
  check_destinations(outputs);

  tw::Engine engine(graph, options_of(flags));
  for (const ArrayFile& input : inputs) engine.load(input.tensor, input.path);
  const auto start = std::chrono::steady_clock::now();
  engine.run(flags.program, flags.times);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  for (const ArrayFile& output : outputs) engine.save(output.tensor, output.path);

  if (flags.json) {
    print_line(fmt::format(R"({{"program": {}, "backend": "{}", "times": {}, "seconds": {}}})",
                           json_string(flags.program), flags.backend, flags.times,
                           elapsed.count()));
  } else {
    fmt::print("Ran '{}' on {} in {:.3g} s\n", flags.program, flags.backend, elapsed.count());
  }
}

}  // namespace

Command run_command() {
  const auto flags = std::make_shared<RunFlags>();
  return {"run", "Run a program of a graph on arrays from .npy files",
          flags->graph.flags_and(
              {{"--in", &flags->inputs, "NAME=FILE.npy: load a variable first; the rest are zeros"},
               {"--out", &flags->outputs, "NAME=FILE.npy: save a variable afterwards"},
               {"--backend", &flags->backend, "What runs it", {"opencl", "simulator", "reference"}},
               {"--program", &flags->program, "Which program"},
               {"--times", &flags->times, "How many times"},
               {"--device", &flags->device, "A number from `tilewright devices`; -1 is the best"},
               {"--inexact", &flags->inexact, "Allow FMA and fast division everywhere"},
               json_flag(flags->json)}),
          [flags] { run(*flags); }};
}

}  // namespace cli
