#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <unordered_map>

#include "graph/base/error.hpp"
#include "graph/io/annotation_json.hpp"
#include "graph/io/dataflow_file.hpp"
#include "graph/io/element_json.hpp"

namespace tilewright::detail {
namespace {

using JsonRow = nlohmann::ordered_json;

// Sets the name of a node's op, and adds the members that only that op has.
struct WriteFields {
  const Node& node;
  const ConstantWriter& constants;
  JsonRow& row;

  void operator()(const Variable& variable) const { set("variable", "name", variable.name); }
  void operator()(const Constant& constant) const {
    if (const ConstantWriter::Entry* outside = constants.find(node)) {
      set("constant", "start", outside->offset);
      row["crc64"] = fmt::format("{:016x}", outside->checksum);
      return;
    }
    JsonRow::array_t values;
    values.reserve(node.size());
    for (std::size_t at = 0; at < constant.bytes.size(); at += size_of(node.dtype)) {
      values.push_back(element_json(node.dtype, &constant.bytes[at]));
    }
    set("constant", "values", std::move(values));
  }
  void operator()(const Literal& literal) const {
    std::vector<std::byte> bytes(size_of(node.dtype));
    store_scalar(literal.value, node.dtype, bytes.data());
    set("literal", "value", element_json(node.dtype, bytes.data()));
  }
  void operator()(const Restride& restride) const {
    set("restride", "offset", restride.offset);
    row["matrix"] = restride.matrix;
  }
  void operator()(const Reduce& reduce) const {
    set("reduce", "combiner", name_of(reduce.combiner));
    row["axes"] = reduce.axes;
  }
  void operator()(const Annotation& annotation) const { write_annotation(annotation, row); }
  void operator()(const Reshape&) const { row["op"] = "reshape"; }
  void operator()(const Elementwise& elementwise) const { row["op"] = name_of(elementwise.op); }
  void operator()(const Iota& iota) const { set("iota", "axis", iota.axis); }
  void operator()(const Concat& concat) const { set("concat", "axis", concat.axis); }
  void operator()(const Take& take) const { set("take", "axis", take.axis); }
  void operator()(const Scatter& scatter) const {
    set(scatter.adds ? "scatter_add" : "scatter", "axis", scatter.axis);
  }

  void operator()(const State& state) const {
    set("state", "level", state.level);
    row["slot"] = state.slot;
  }
  void operator()(const Current& current) const { set("current", "level", current.level); }
  void operator()(const Iterate& loop) const {
    set("iterate", "level", loop.level);
    row.update({{"slot", loop.slot}, {"max_passes", loop.max_passes}});
  }
  void operator()(const Scan& scan) const {
    set("scan", "level", scan.level);
    row.update({{"slot", scan.slot}, {"axis", scan.axis}, {"reverse", scan.reverse}});
  }
  void operator()(const Prefix& prefix) const {
    set(prefix.combiner == Op::add ? "cumsum" : "cumprod", "axis", prefix.axis);
  }
  void operator()(const Sort& sort) const {
    set(sort.gives_positions ? "argsort" : "sort", "axis", sort.axis);
    row["reverse"] = sort.descending;
  }
  void operator()(const Fourier& fourier) const {
    set("fourier", "axis", fourier.axis);
    row["reverse"] = fourier.inverse;
  }

  void set(std::string_view op, const char* key, JsonRow value) const {
    row["op"] = op;
    row[key] = std::move(value);
  }
};

JsonRow node_json(const Node& node, const std::vector<NodePtr>& table,
                  const ConstantWriter& constants) {
  JsonRow row;
  row["op"] = nullptr;  // so that it comes first
  row["dtype"] = name_of(node.dtype);
  row["shape"] = node.shape;
  for (const NodePtr& input : node.inputs) row["inputs"].push_back(row_of(table, input));
  std::visit(WriteFields{node, constants, row}, node.primitive);
  return row;
}

struct StatementTable {
  explicit StatementTable(const Dataflow& dataflow) : rows(statements_of(dataflow)) {
    for (const Statement* row : rows) numbers.emplace(row, numbers.size());
  }

  std::vector<const Statement*> rows;
  std::unordered_map<const Statement*, std::size_t> numbers;
};

JsonRow statement_json(const Statement& statement, const StatementTable& statements,
                       const std::vector<NodePtr>& nodes) {
  std::vector<std::size_t> children;
  children.reserve(statement.children.size());
  for (const StatementPtr& child : statement.children)
    children.push_back(statements.numbers.at(child.get()));
  const std::size_t tensor = statement.tensor ? row_of(nodes, statement.tensor) : 0;
  switch (statement.kind) {
    case Statement::Kind::assign: {
      JsonRow::array_t pairs;
      for (const auto& [destination, value] : statement.assignments) {
        pairs.push_back({row_of(nodes, destination), row_of(nodes, value)});
      }
      return {{"op", "assign"}, {"pairs", std::move(pairs)}};
    }
    case Statement::Kind::sequence:
      return {{"op", "sequence"}, {"steps", children}};
    case Statement::Kind::repeat:
      return {{"op", "repeat"}, {"times", statement.times}, {"body", children[0]}};
    case Statement::Kind::while_loop:
      return {{"op", "while_loop"}, {"condition", tensor}, {"body", children[0]}};
    case Statement::Kind::if_else:
      return {{"op", "if_else"},
              {"condition", tensor},
              {"body", children[0]},
              {"otherwise", children[1]}};
    case Statement::Kind::to_host:
    case Statement::Kind::from_host:
      break;
  }
  return {{"op", statement.kind == Statement::Kind::to_host ? "to_host" : "from_host"},
          {"stream", statement.stream},
          {"tensor", tensor}};
}

}  // namespace

std::size_t row_of(const std::vector<NodePtr>& table, const NodePtr& node) {
  return std::ranges::lower_bound(table, node->serial, {}, &Node::serial) - table.begin();
}

void append_table(std::string& out, std::string_view key, const std::vector<std::string>& rows) {
  out += rows.empty() ? fmt::format(R"(  "{}": [])", key)
                      : fmt::format("  \"{}\": [\n    {}\n  ]", key, fmt::join(rows, ",\n    "));
}

std::vector<NodePtr> nodes_of(const Dataflow& dataflow, std::vector<NodePtr> constants) {
  std::vector<NodePtr> roots = std::move(constants);
  roots.insert(roots.end(), dataflow.variables.begin(), dataflow.variables.end());
  for (const auto& [name, view] : dataflow.named) roots.push_back(view);
  std::ranges::move(roots_of(dataflow), std::back_inserter(roots));
  return in_order(roots);
}

void write_dataflow(const Dataflow& dataflow, const std::vector<NodePtr>& nodes,
                    const ConstantWriter& constants, std::string& out) {
  const StatementTable statements(dataflow);
  std::vector<std::string> rows;
  rows.reserve(nodes.size());
  for (const NodePtr& node : nodes) rows.push_back(node_json(*node, nodes, constants).dump());
  append_table(out, "nodes", rows);
  auto views = nlohmann::json::object();
  for (const auto& [name, view] : dataflow.named) {
    if (!view->is_storage()) views[name] = row_of(nodes, view);
  }
  out += ",\n  \"views\": " + views.dump() + ",\n";
  rows.clear();
  const Statement nothing;
  for (const Statement* statement : statements.rows) {
    rows.push_back(statement_json(statement ? *statement : nothing, statements, nodes).dump());
  }
  append_table(out, "statements", rows);
  auto programs = nlohmann::json::object();
  for (const auto& [name, program] : dataflow.programs)
    programs[name] = statements.numbers.at(program.get());
  out += ",\n  \"programs\": " + programs.dump();
}

}  // namespace tilewright::detail
