// One workload on a tile machine: mapped by the compiler, by hand, and linearly.
#include <fmt/core.h>

#include <algorithm>

#include "cli/command.hpp"
#include "examples/hand_layouts.hpp"

namespace {

namespace tw = tilewright;

struct Settings {
  std::string name = "blur", target = "ipu-mk2", path;
  bool by_hand = false, explain = false;
};

void print_cost(std::string_view layout, const tw::Graph& graph) {
  const tw::Report report = tw::estimate(graph);
  fmt::print("{:<10}{:>12} cycles{:>10} bytes on the fullest tile{}\n", layout, report.cycles,
             std::ranges::max(report.peak_bytes), report.fits ? "" : ", which is too many");
}

void run(const Settings& settings) {
  for (const examples::Example& example : examples::tile_examples()) {
    if (example.name != settings.name || example.target != settings.target) continue;
    const auto chosen = [&] { return settings.by_hand ? example.by_hand() : example.unmapped(); };
    if (!settings.path.empty()) return chosen().save(settings.path);
    if (settings.explain) return fmt::print("{}", tw::explain_mapping(chosen()));
    print_cost("automatic", example.unmapped());
    print_cost("by hand", example.by_hand());
    print_cost("linear", example.linear());
  }
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  return cli::execute(
      {"tilewright-layouts",
       "Compare the automatic layout of a workload with an expert's",
       {{"WORKLOAD",
         &settings.name,
         "What to map",
         {"blur", "lbm", "matmul", "transformer", "yee"}},
        {"--target", &settings.target, "The machine", {"ipu-mk2", "wormhole"}},
        {"--explain", &settings.explain, "Say instead why each tensor got its layout"},
        {"--save", &settings.path, "Write the graph file instead"},
        {"--by-hand", &settings.by_hand, "Explain or save the expert's layout"}},
       [&] { run(settings); }},
      argc, argv);
}
