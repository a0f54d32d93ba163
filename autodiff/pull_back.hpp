// Reverse-mode differentiation of nodes. A node's cotangent is the loss's gradient by it, and has
// its dtype and shape.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_set>

#include <tilewright/ops.hpp>
#include "graph/builders/build.hpp"

namespace tilewright::detail {

struct ByAge {
  bool operator()(const NodePtr& a, const NodePtr& b) const { return a->serial < b->serial; }
};
using Cotangents = std::map<NodePtr, Tensor, ByAge>;
using NodeTest = std::function<bool(const NodePtr&)>;

// Whether a change in that input can change the node smoothly.
bool passes_derivative(const Node&, std::size_t input);

class PullBack {
 public:
  // Only what depends on a source gets a cotangent, and none goes further than a leaf.
  PullBack(std::string_view caller, const Cotangents& seeds, const NodeTest& is_source,
           const NodeTest& is_leaf);

  [[nodiscard]] const Cotangents& cotangents() const { return complete_; }

  // ---- For the rules ----
  [[nodiscard]] bool is_active(const NodePtr& node) const { return active_.contains(node.get()); }
  void add(const NodePtr&, const Tensor& cotangent);  // unless the node is inactive
  // What the other results of the same scan have been given so far, by slot. It is then theirs no
  // more.
  std::map<int, Tensor> take_from_siblings(const NodePtr& scan);

  const std::string_view op;

 private:
  void pull(const NodePtr&, const Tensor& cotangent);

  std::unordered_set<const Node*> active_;
  Cotangents pending_, complete_;
};

void accumulate(Cotangents&, const NodePtr&, const Tensor&);

// ---- The rules, by kind of primitive ----

// Nothing if the op has no rule.
std::optional<Tensor> through_elementwise(const NodePtr&, std::size_t input,
                                          const Tensor& cotangent);
// Only `wanted` of the input's cotangent need be right.
Tensor through_restride(const Node&, const Tensor& cotangent, const Box& wanted);
Tensor through_reduction(const NodePtr&, const Tensor& cotangent);
Tensor through_line_op(const NodePtr&, const Tensor& cotangent);  // but a scan
void through_scan(const NodePtr&, const Tensor& cotangent, PullBack&);

}  // namespace tilewright::detail
