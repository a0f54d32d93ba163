#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"

namespace cli {
namespace {

struct SimFlags {
  GraphFlags graph;
  std::string program = "main", html, trace, other_graph, other_target;
  std::vector<std::string> targets;
  tw::Index layers = 0;
  bool json = false;

  std::vector<Flag> list() {
    return graph.flags_and({{"--program", &program, "Which program"},
                            {"--html", &html, "Write the report as a page"},
                            {"--compare", &other_graph, "Show this graph beside it on the page"},
                            {"--compare-target", &other_target, "Show it on this target too"},
                            {"--layers", &layers, "List the named formulas, to this depth"},
                            {"--fit-on", &targets, "Give this target a row in a comparison"},
                            {"--trace", &trace, "Write the timeline as a Chrome trace"},
                            json_flag(json)});
  }
};

void print_summary(const tw::Report& report, const tw::Target& target, std::FILE* out) {
  const auto fullest = std::ranges::max_element(report.peak_bytes);
  const auto used = std::ranges::count_if(report.peak_bytes, [](auto bytes) { return bytes > 0; });
  const bool limited = target.bytes_per_tile() != std::numeric_limits<tw::Index>::max();
  fmt::print(out, "cycles        {}\n", report.cycles);
  fmt::print(out, "  compute     {}\n", report.compute_cycles);
  fmt::print(out, "  exchange    {}\n", report.exchange_cycles);
  fmt::print(out, "  sync        {}\n", report.sync_cycles);
  fmt::print(out, "exchanged     {}\n", bytes_text(report.exchange_bytes));
  fmt::print(out, "tiles used    {} of {}\n", used, target.tiles());
  fmt::print(out, "fullest tile  {}, with {}{}\n", fullest - report.peak_bytes.begin(),
             bytes_text(*fullest), limited ? " of " + bytes_text(target.bytes_per_tile()) : "");
  fmt::print(out, "\n");
  for (const std::string& finding : report.findings()) print_line(finding, out);
}

tw::Report other_report(const SimFlags& flags) {
  GraphFlags other = flags.graph;
  if (!flags.other_graph.empty())
    other = {flags.other_graph, other.target, "", other.target_devices};
  if (!flags.other_target.empty()) other = {other.path, flags.other_target};
  return tw::estimate(other.load(), flags.program);
}

void print_targets(const SimFlags& flags, const tw::Graph& graph, std::FILE* out) {
  std::vector<tw::Target> targets;
  targets.reserve(flags.targets.size());
  for (const std::string& name : flags.targets) targets.push_back(target_named(name, 1));
  fmt::print(out, "{}", tw::compare_targets(graph, targets, flags.program));
}

void simulate(const SimFlags& flags) {
  const bool compares = !flags.other_graph.empty() || !flags.other_target.empty();
  if (compares && flags.html.empty()) throw UsageError("a comparison is a page; add --html FILE");
  if (!flags.targets.empty() &&
      (flags.json || flags.layers != 0 || !(flags.html + flags.trace).empty()))
    throw UsageError("--fit-on prints its table alone; ask for other output in another command");
  std::FILE* const out = prepare_outputs({flags.html, flags.trace});
  const tw::Graph graph = flags.graph.load();
  if (!flags.targets.empty()) return print_targets(flags, graph, out);
  const tw::Report report = tw::estimate(graph, flags.program);
  if (compares) {
    report.save_html(flags.html, other_report(flags));
  } else if (!flags.html.empty()) {
    report.save_html(flags.html);
  }
  if (!flags.trace.empty()) report.save_trace(flags.trace);
  if (flags.json) {
    print_line(report.json(), out);
  } else {
    print_summary(report, graph.target(), out);
    if (flags.layers != 0) fmt::print(out, "\n{}", report.layers_text(flags.layers));
  }
  // The simulator's refusal names the tile and the largest tensors on it.
  if (!report.fits) const tw::Engine refused(graph, {.backend = tw::Backend::simulator});
}

}  // namespace

Command sim_command() {
  return make_command("sim", "Count a program's cycles, exchange and memory on a tile machine",
                      simulate);
}

}  // namespace cli
