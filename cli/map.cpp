#include "cli/commands.hpp"
#include "cli/json_text.hpp"

namespace cli {
namespace {

struct MapFlags {
  GraphFlags graph;
  std::string ranks;
  bool plan = false, explain = false, json = false;
};

void print_mapping(const MapFlags& flags) {
  const tw::Graph graph = flags.graph.load();
  if (int{flags.plan} + int{flags.explain} + int{!flags.ranks.empty()} > 1) {
    throw UsageError("give only one of --plan, --explain and --ranks");
  }
  if (!flags.ranks.empty()) {
    return print_line(tw::ranks_json(graph, number<int>("--ranks", flags.ranks)));
  }
  if (!flags.plan && !flags.explain) return print_line(tw::mapping_json(graph));
  const std::string text = flags.plan ? tw::plan_text(graph) : tw::explain_mapping(graph);
  const std::string key = flags.plan ? "plan" : "explanation";
  print_line(flags.json ? "{\"" + key + "\": " + json_string(text) + "}" : text);
}

}  // namespace

Command map_command() {
  const auto flags = std::make_shared<MapFlags>();
  return {
      "map", "Print, as JSON, which tile holds each element",
      flags->graph.flags_and(
          {{"--plan", &flags->plan, "Print the stages and exchanges instead"},
           {"--explain", &flags->explain, "Say instead why each tensor got its layout"},
           {"--ranks", &flags->ranks, "Print the shares and traffic of so many MPI ranks instead"},
           json_flag(flags->json)}),
      [flags] { print_mapping(*flags); }};
}

}  // namespace cli
