#include "cli/commands.hpp"
#include "cli/json_text.hpp"

namespace cli {
namespace {

struct MapFlags {
  GraphFlags graph;
  bool plan = false, json = false;
};

void print_mapping(const MapFlags& flags) {
  const tw::Graph graph = flags.graph.load();
  if (!flags.plan) return print_line(tw::mapping_json(graph));
  const std::string plan = tw::plan_text(graph);
  print_line(flags.json ? "{\"plan\": " + json_string(plan) + "}" : plan);
}

}  // namespace

Command map_command() {
  const auto flags = std::make_shared<MapFlags>();
  return {
      "map", "Print, as JSON, which tile holds each element",
      flags->graph.flags_and({{"--plan", &flags->plan, "Print the stages and exchanges instead"},
                              json_flag(flags->json)}),
      [flags] { print_mapping(*flags); }};
}

}  // namespace cli
