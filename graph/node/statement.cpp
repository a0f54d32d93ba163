#include "graph/node/statement.hpp"

#include <unordered_set>
#include <utility>

#include "graph/base/release.hpp"

namespace tilewright::detail {

Statement::~Statement() { release(children); }

std::vector<const Statement*> flatten(const StatementPtr& root) {
  std::vector<const Statement*> steps;
  std::vector<const Statement*> pending{root.get()};
  while (!pending.empty()) {
    const Statement* next = pending.back();
    pending.pop_back();
    if (next == nullptr) continue;
    if (next->kind != Statement::Kind::sequence) {
      steps.push_back(next);
      continue;
    }
    for (auto part = next->children.rbegin(); part != next->children.rend(); ++part) {
      pending.push_back(part->get());
    }
  }
  return steps;
}

std::vector<const Statement*> statements_of(const Dataflow& dataflow) {
  std::vector<const Statement*> statements;
  std::unordered_set<const Statement*> listed;
  for (const auto& [name, root] : dataflow.programs) {
    std::vector<std::pair<const Statement*, std::size_t>> path = {{root.get(), 0}};
    while (!path.empty()) {
      const auto [statement, child] = path.back();
      if (!listed.contains(statement) && statement && child < statement->children.size()) {
        ++path.back().second;
        path.emplace_back(statement->children[child].get(), 0);
        continue;
      }
      if (listed.insert(statement).second) statements.push_back(statement);
      path.pop_back();
    }
  }
  return statements;
}

std::vector<NodePtr> roots_of(const Dataflow& dataflow) {
  std::vector<NodePtr> roots;
  for (const Statement* statement : statements_of(dataflow)) {
    if (!statement) continue;
    if (statement->tensor) roots.push_back(statement->tensor);
    for (const auto& [destination, value] : statement->assignments)
      roots.insert(roots.end(), {destination, value});
  }
  return roots;
}

}  // namespace tilewright::detail
