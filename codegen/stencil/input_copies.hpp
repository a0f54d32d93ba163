// On NVIDIA's GPUs a stencil's inputs come by asynchronous copies, some planes ahead. Each
// work-item has its own ring of slots in local memory. A load into registers would be at most one
// plane ahead, and the assembler may move it next to its use.
#pragma once

#include "codegen/stencil/stencil_forms.hpp"

namespace tilewright::detail {

// [field]: whether it can come that way.
std::vector<bool> copied_inputs(const StencilPart&, const StencilTile&, const std::vector<Buffer>&);

class InputCopies {
 public:
  InputCopies(KernelBuilder& builder, const StencilTile& shape, Index group_size)
      : builder_(builder), shape_(shape), group_size_(group_size) {}

  // Starts the copy of one of the work-item's runs, whose points have these accesses.
  void start(int field, Index row, const IndexExpr& time, const IndexExpr& thread, DType,
             const std::vector<Access>&, const Guard& is_wanted = {});
  void commit();  // those of one time
  void await();   // those of the earliest time
  void await_all();
  std::vector<int> read(int field, Index row, const IndexExpr& time, const IndexExpr& thread,
                        DType);

 private:
  ir::Expr slot(int field, Index row, const IndexExpr& time, const IndexExpr& element, DType);

  KernelBuilder& builder_;
  const StencilTile& shape_;
  Index group_size_;
  std::map<std::pair<int, Index>, Index> rings_;  // [field, row]: its start in its type's array
};

}  // namespace tilewright::detail
