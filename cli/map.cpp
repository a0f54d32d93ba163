#include "cli/commands.hpp"
#include "cli/json_text.hpp"

namespace cli {
namespace {

struct MapFlags {
  GraphFlags graph;
  std::string ranks;
  bool plan = false, json = false;
};

void print_mapping(const MapFlags& flags) {
  const tw::Graph graph = flags.graph.load();
  if (!flags.ranks.empty()) {
    if (flags.plan) throw tw::Error("--plan is for tiles; leave out it or --ranks");
    return print_line(tw::ranks_json(graph, number<int>("--ranks", flags.ranks)));
  }
  if (!flags.plan) return print_line(tw::mapping_json(graph));
  const std::string plan = tw::plan_text(graph);
  print_line(flags.json ? "{\"plan\": " + json_string(plan) + "}" : plan);
}

}  // namespace

Command map_command() {
  const auto flags = std::make_shared<MapFlags>();
  return {
      "map", "Print, as JSON, which tile holds each element",
      flags->graph.flags_and(
          {{"--plan", &flags->plan, "Print the stages and exchanges instead"},
           {"--ranks", &flags->ranks, "Print the shares and traffic of so many MPI ranks instead"},
           json_flag(flags->json)}),
      [flags] { print_mapping(*flags); }};
}

}  // namespace cli
