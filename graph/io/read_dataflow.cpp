// Statements are rebuilt through the public functions, so a file meets the same checks as a
// program.
#include "graph/base/error.hpp"
#include "graph/io/dataflow_file.hpp"
#include "graph/node/strips.hpp"

namespace tilewright::detail {
namespace {

Program read_statement(const JsonField& row, const std::vector<NodePtr>& nodes,
                       const std::vector<Program>& earlier) {
  const auto tensor = [&](const JsonField& number) {
    return tensor_of(earlier_row(number, nodes));
  };
  const auto step = [&](std::string_view key) { return earlier_row(row[key], earlier); };
  const auto call = [&](auto function, const auto&... arguments) {
    return at_field(row, [&] { return function(arguments...); });
  };
  using Form = Statement::Kind;
  const auto form = static_cast<Form>(row["op"].one_of(
      {"assign", "sequence", "repeat", "while_loop", "if_else", "to_host", "from_host"}));
  switch (form) {
    case Form::assign: {
      row.allow_only({"op", "pairs"});
      std::vector<std::pair<Tensor, Tensor>> pairs;
      for (const JsonField& pair : row["pairs"].items()) {
        pairs.emplace_back(tensor(pair.items(2)[0]), tensor(pair.items(2)[1]));
      }
      return at_field(row, [&] { return assign(pairs); });
    }
    case Form::sequence: {
      row.allow_only({"op", "steps"});
      std::vector<Program> steps;
      for (const JsonField& number : row["steps"].items())
        steps.push_back(earlier_row(number, earlier));
      return sequence(steps);
    }
    case Form::repeat:
      row.allow_only({"op", "times", "body"});
      return call([](Index times, const Program& body) { return repeat(times, body); },
                  row["times"].integer(0), step("body"));
    case Form::while_loop:
      row.allow_only({"op", "condition", "body"});
      return call(while_loop, tensor(row["condition"]), step("body"));
    case Form::if_else:
      row.allow_only({"op", "condition", "body", "otherwise"});
      return call(if_else, tensor(row["condition"]), step("body"),
                  row.find("otherwise") ? step("otherwise") : Program());
    case Form::to_host:
    case Form::from_host:
      break;
  }
  row.allow_only({"op", "stream", "tensor"});
  return call(form == Form::to_host ? to_host : from_host, row["stream"].string(),
              tensor(row["tensor"]));
}

void read_views(const JsonField& views, const std::vector<NodePtr>& nodes, Dataflow& dataflow) {
  for (const auto& [name, number] : views.members()) {
    const NodePtr view = earlier_row(number, nodes);
    const auto named = dataflow.named.find(name);
    if (named == dataflow.named.end())
      number.refuse(fmt::format("no variable is named '{}'", name));
    if (!is_view_of_variables(view)) number.refuse("this node is not a view of variables");
    named->second = view;
  }
}

}  // namespace

std::vector<NodePtr> read_dataflow(const JsonField& file, ConstantReader& constants,
                                   Dataflow& dataflow) {
  std::vector<NodePtr> nodes;
  for (const JsonField& row : file["nodes"].items()) {
    nodes.push_back(read_node(row, nodes, constants, dataflow.id));
    if (row["op"].string() != "variable") continue;
    const std::string name = row["name"].string();
    if (!dataflow.named.emplace(name, nodes.back()).second) {
      row.refuse(fmt::format("the name '{}' is taken", name));
    }
    dataflow.variables.push_back(nodes.back());
  }
  if (const auto views = file.find("views")) read_views(*views, nodes, dataflow);
  std::vector<Program> statements;
  for (const JsonField& row : file["statements"].items()) {
    statements.push_back(read_statement(row, nodes, statements));
  }
  for (const auto& [name, number] : file["programs"].members()) {
    const Program program = earlier_row(number, statements);
    dataflow.programs.emplace(name, Internals::node(program));
  }
  return nodes;
}

}  // namespace tilewright::detail
