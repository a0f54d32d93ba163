// The variables that hold a program's cotangents, and the transpose of an assignment on them.
#pragma once

#include "autodiff/liveness.hpp"

namespace tilewright::detail {

// Makes a variable of the graph.
using NewVariable = std::function<Tensor(DType, const Shape&)>;

// Those that depend on a source and on which the loss depends, somewhere in the program.
Variables active_variables(const Program&, const NodePtr& loss, const Variables& sources);

class AdjointVariables {
 public:
  explicit AdjointVariables(Cotangents of_active) : of_(std::move(of_active)) {}

  [[nodiscard]] Tensor of(const NodePtr& view) const;  // zeros for what is not active
  [[nodiscard]] Program seed(const NodePtr& loss) const;
  // From the cotangents after an assignment or a from_host to those before it. It reads the other
  // variables as they were before it.
  [[nodiscard]] Program transpose(const Statement&) const;

 private:
  [[nodiscard]] bool is_active(const NodePtr& variable) const { return of_.contains(variable); }
  [[nodiscard]] Tensor cleared(const NodePtr& variable,
                               const std::vector<NodePtr>& destinations) const;

  Cotangents of_;
};

}  // namespace tilewright::detail
