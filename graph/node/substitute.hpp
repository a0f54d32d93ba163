// Copies of formulas and programs with some nodes replaced.
#pragma once

#include <unordered_map>

#include "graph/node/statement.hpp"

namespace tilewright::detail {

// What uses no replaced node is shared with the original.
class Substitution {
 public:
  void replace(const NodePtr& old, NodePtr replacement) { nodes_[old] = std::move(replacement); }

  NodePtr operator()(const NodePtr&);
  StatementPtr operator()(const StatementPtr&);

 private:
  std::unordered_map<NodePtr, NodePtr> nodes_;
};

}  // namespace tilewright::detail
