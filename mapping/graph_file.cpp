// A whole graph in one JSON file: its target, its dataflow and what has been mapped.
#include "graph/dataflow_file.hpp"
#include "graph/error.hpp"
#include "graph/files.hpp"
#include "mapping/hardware.hpp"
#include "mapping/layout_json.hpp"
#include "mapping/mapped_graph.hpp"

namespace tilewright {

using namespace detail;

namespace {

constexpr std::string_view file_format = "tilewright-graph";
constexpr Index file_version = 1;

std::string indented(std::string_view lines) {
  std::string out;
  for (const char letter : lines.substr(0, lines.find_last_not_of('\n') + 1)) {
    out += letter;
    if (letter == '\n') out += "  ";
  }
  return out;
}

void read_mappings(const JsonField& mappings, const std::vector<NodePtr>& nodes,
                   MappedGraph& graph) {
  for (const JsonField& row : mappings.items()) {
    row.allow_only({"node", "layout"});
    const NodePtr storage = earlier_row(row["node"], nodes);
    if (!storage->is_storage()) row["node"].refuse("only a variable or a constant can be mapped");
    const auto* variable = storage->as<Variable>();
    const LayoutSubject subject{variable ? variable->name : "a constant", storage->shape,
                                graph.target.tiles()};
    graph.edit(storage).set_all(read_layout(row["layout"], subject));
  }
}

Graph load_on(const std::filesystem::path& path, std::optional<Target> target) {
  const JsonDocument document = JsonDocument::load("Graph::load", path);
  const JsonField file = document.root();
  file.expect_format(file_format, file_version);
  file.allow_only(
      {"format", "version", "target", "nodes", "views", "statements", "programs", "mappings"});
  if (const auto saved = file.find("target"); saved && !target) target = target_from_json(*saved);
  Graph graph = target ? Graph(std::move(*target)) : Graph();
  const std::vector<NodePtr> nodes = read_dataflow(file, state_of(graph).dataflow);
  if (const auto mappings = file.find("mappings")) read_mappings(*mappings, nodes, state_of(graph));
  return graph;
}

}  // namespace

std::string detail::graph_json(const MappedGraph& graph) {
  std::string out =
      fmt::format("{{\n  \"format\": \"{}\",\n  \"version\": {},\n  \"target\": {},\n", file_format,
                  file_version, indented(graph.target.json()));
  std::vector<NodePtr> mapped;
  mapped.reserve(graph.mappings.size());
  for (const auto& [serial, mapping] : graph.mappings) mapped.push_back(mapping.storage);
  const std::vector<NodePtr> nodes = write_dataflow(graph.dataflow, mapped, out);
  std::vector<std::string> rows;
  for (const NodePtr& storage : mapped) {
    const Distribution pinned = graph.pinned(*storage);
    if (count_unmapped(pinned) == storage->size()) continue;
    rows.push_back(fmt::format(R"({{"node": {}, "layout": {}}})", row_of(nodes, storage),
                               layout_json(pinned)));
  }
  out += ",\n";
  append_table(out, "mappings", rows);
  return out + "\n}\n";
}

void Graph::save(const std::filesystem::path& json) const {
  write_file("save", json, graph_json(state_of(*this)));
}

Graph Graph::load(const std::filesystem::path& json) { return load_on(json, std::nullopt); }

Graph Graph::load(const std::filesystem::path& json, Target target) {
  return load_on(json, std::move(target));
}

}  // namespace tilewright
