// Tiny nests inside one kernel. One group runs them all, with a barrier where there would be a
// launch, which costs many times as much.
#pragma once

#include "codegen/emit/kernel_builder.hpp"
#include "codegen/tasks.hpp"

namespace tilewright::detail {

// Nothing unless one group is done with the task before a launch would be. The host could not
// tell how many swaps a kernel has made, so they become copies.
std::optional<Nest> as_tiny_nest(const Task&, const std::vector<Buffer>&);

std::set<int> arrays_used_by(const Nest&);

class OneGroupKernel {
 public:
  explicit OneGroupKernel(const Context&);

  void add(const std::vector<Nest>&);  // in turn
  [[nodiscard]] KernelBuilder& builder() { return builder_; }
  Launch finish();

 private:
  Context context_;
  KernelBuilder builder_;
  Index size_;
  IndexExpr thread_;
};

}  // namespace tilewright::detail
