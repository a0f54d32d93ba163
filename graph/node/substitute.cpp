#include "graph/node/substitute.hpp"

#include <algorithm>

namespace tilewright::detail {

NodePtr Substitution::operator()(const NodePtr& root) {
  for (std::vector<NodePtr> path{root}; !path.empty();) {
    const NodePtr node = path.back();
    const std::size_t depth = path.size();
    if (!nodes_.contains(node)) {
      std::copy_if(node->inputs.rbegin(), node->inputs.rend(), std::back_inserter(path),
                   [&](const NodePtr& input) { return !nodes_.contains(input); });
      if (path.size() > depth) continue;
      std::vector<NodePtr> inputs = node->inputs;
      for (NodePtr& input : inputs) input = nodes_.at(input);
      const auto* view = node->as<Restride>();
      nodes_[node] =
          inputs == node->inputs ? node
          : view                 ? restride(inputs[0], node->shape, *view)
                 : make_node("substitute", node->primitive, node->dtype, node->shape, inputs);
    }
    path.pop_back();
  }
  return nodes_.at(root);
}

StatementPtr Substitution::operator()(const StatementPtr& root) {
  std::unordered_map<const Statement*, StatementPtr> changed;
  const auto copy_of = [&](const StatementPtr& old) {
    return changed.contains(old.get()) ? changed.at(old.get()) : old;
  };
  for (const Statement* old : statements_of({.programs = {{"", root}}})) {
    if (old == nullptr) continue;
    const auto copy = std::make_shared<Statement>(*old);
    const auto update = [&](auto& part, const auto& replacement) {
      if (part == replacement) return;
      part = replacement;
      copy->graph = std::max(copy->graph, part->graph);
      changed[old] = copy;
    };
    for (auto& [destination, value] : copy->assignments) {
      update(destination, (*this)(destination));
      update(value, (*this)(value));
    }
    if (copy->tensor) update(copy->tensor, (*this)(copy->tensor));
    for (StatementPtr& child : copy->children) update(child, copy_of(child));
  }
  return copy_of(root);
}

}  // namespace tilewright::detail
