#include "bench/mapping/network_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>
#include <vector>

#include "bench/harness/timing.hpp"
#include "bench/mapping/networks.hpp"
#include "cli/command.hpp"

namespace bench {
namespace {

namespace tw = tilewright;

void add_network(const std::string& name, tw::Graph& graph, const Network& network) {
  const std::map<std::string, void (*)(tw::Graph&, const Network&)> builders = {
      {"bert", add_bert},
      {"encoder", add_encoder},
      {"resnet50", add_resnet50},
      {"gpt2", add_decoder_step}};
  if (!builders.contains(name))
    throw cli::UsageError("the networks are bert, encoder, gpt2 and resnet50");
  builders.at(name)(graph, network);
}

struct Row {
  std::string name;
  Network network;
  std::string target;
  tw::Index chips = 1;
};

tw::Report estimated(const Row& row, Form form) {
  tw::Graph graph(tw::Target::preset(row.target, row.chips));
  Network network = row.network;
  network.form = form;
  add_network(row.name, graph, network);
  return tw::estimate(graph);
}

// Its cycles over those of the best form with activations stored by hand, if any fits.
std::string against_hand_stored(const Row& row, const tw::Report& formula) {
  double ratio = 0;
  for (const Form form : {Form::layers, Form::ops}) {
    const tw::Report other = row.chips == 1 ? estimated(row, form) : tw::Report{.fits = false};
    if (other.fits)
      ratio =
          std::max(ratio, static_cast<double>(formula.cycles) / static_cast<double>(other.cycles));
  }
  return ratio > 0 ? fmt::format("{:.3f}", ratio) : "";
}

}  // namespace

void print_networks(const std::string& only) {
  const std::vector<Row> rows = {
      {"bert", {1, 128}, "ipu-mk2"},
      {"bert", {64, 128}, "ipu-mk2"},
      {"bert", {1024, 128}, "ipu-mk2", 4},
      {"gpt2", {1, 1024}, "ipu-mk2"},
      {"resnet50", {32, 224}, "ipu-mk2"},
      {"resnet50", {64, 224}, "ipu-mk2"},
      {"resnet50", {24, 224}, "wormhole"},
      {"encoder", {.batch = 1, .length = 512, .transformer = {.layers = 1}}, "wse-2"}};
  fmt::print(
      "| Network, batch × length | Cycles | Samples a second | Formula ÷ hand-stored "
      "| Seconds to plan | Processor seconds |\n|---|--:|--:|--:|--:|--:|\n");
  for (const Row& row : rows) {
    const std::string name = fmt::format("{} {} × {}, {} {}", row.name, row.network.batch,
                                         row.network.length, row.chips, row.target);
    if (name.find(only) == std::string::npos) continue;
    tw::Report report;
    const std::clock_t start = std::clock();
    const double wall = seconds_of([&] { report = estimated(row, Form::formula); });
    const double processor = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    const double hertz =
        1e9 * nlohmann::json::parse(report.json())["target"]["clock_ghz"].get<double>();
    fmt::print("| {} | {}{} | {:.0f} | {} | {:.1f} | {:.1f} |\n", name, report.cycles,
               report.fits ? "" : " (does not fit)",
               hertz * static_cast<double>(row.network.batch) / static_cast<double>(report.cycles),
               against_hand_stored(row, report), wall, processor);
    std::fflush(stdout);
  }
}

void save_network(const std::string& what, const std::string& path) {
  std::istringstream words(what);
  std::string name;
  Network network;
  char comma = 0;
  if (!(std::getline(words, name, ',') >> network.batch >> comma >> network.length) || path.empty())
    throw cli::UsageError("give a network as in --network bert,8,384 --save bert.json");
  tw::Graph graph;
  add_network(name, graph, network);
  graph.save(path);
}

}  // namespace bench
