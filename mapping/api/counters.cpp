// Variables that the library adds to a graph, such as the counters of `repeat`.
#include <algorithm>
#include <set>

#include "graph/base/error.hpp"
#include "graph/node/substitute.hpp"
#include "mapping/api/mapped_graph.hpp"

namespace tilewright::detail {

NodePtr MappedGraph::add_hidden_variable(std::string_view purpose, DType dtype, Shape shape) {
  std::string name = fmt::format("%{}{}", purpose, dataflow.variables.size());
  while (dataflow.named.contains(name)) name.insert(0, 1, '%');
  return add_variable(std::move(name), dtype, std::move(shape));
}

StatementPtr MappedGraph::with_own_counters(const StatementPtr& program) {
  const std::vector<NodePtr> roots = roots_of({.programs = {{"", program}}});
  std::vector<NodePtr> counters = in_order(roots);
  std::erase_if(counters,
                [](const NodePtr& node) { return !node->as<Variable>() || node->graph != 0; });
  if (counters.empty()) return program;
  std::set<NodePtr> counted;
  for (const Statement* statement : statements_of({.programs = {{"", program}}})) {
    if (statement && statement->assignments.size() == 1)
      counted.insert(statement->assignments[0].destination);
  }
  if (!std::ranges::all_of(counters,
                           [&](const NodePtr& counter) { return counted.contains(counter); }))
    fail("add_program: the program uses the pass's number of a repeat that it does not hold");
  Substitution own;
  for (const NodePtr& counter : counters)
    own.replace(counter, add_hidden_variable("pass", i64, {}));
  return own(program);
}

}  // namespace tilewright::detail
