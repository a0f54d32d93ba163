// On NVIDIA's GPUs a stencil's inputs come by asynchronous copies, some planes ahead. Each
// work-item has its own ring of slots in local memory. A load into registers would be at most one
// plane ahead, and the assembler may move it next to its use.
#pragma once

#include "codegen/stencil/stencil_item.hpp"

namespace tilewright::detail {

// [field]: whether it can come that way.
std::vector<bool> copied_inputs(const StencilPart&, const StencilTile&, const std::vector<Buffer>&);

class InputCopies {
 public:
  InputCopies(const StencilItem& item, const std::vector<Buffer>& arrays)
      : item_(item), arrays_(arrays) {}

  // Starts the copy of one of the work-item's runs. It gets zeros unless it is `needed`.
  void start(int field, Index row, const IndexExpr& time, const Guard& needed);
  void commit();  // those of one time
  void await();   // those of the earliest time
  void await_all();
  std::vector<int> read(int field, Index row, const IndexExpr& time);

 private:
  struct Wanted {
    int field;
    Index row;
    IndexExpr time;
    Guard needed;
  };

  // Of the work-item's run, in a periodic row that whole runs do not fill.
  [[nodiscard]] Guard is_within_ring() const;
  [[nodiscard]] ir::Expr wraps_around() const;  // it passes an end, and the tile may need it
  void copy_around_ends();
  std::vector<Access> wrapped_run_of(int field, Index row, const IndexExpr& time);
  [[nodiscard]] DType type_of(int field) const;  // in memory
  std::vector<Access> run_of(int field, Index row, const IndexExpr& time);
  ir::Expr slot(int field, Index row, const IndexExpr& time, Index lane);
  void copy(int field, Index row, const IndexExpr& time, std::vector<Access> run,
            const Guard& needed, const ir::Expr& is_wanted = nullptr);

  const StencilItem& item_;
  const std::vector<Buffer>& arrays_;
  std::map<std::pair<int, Index>, Index> rings_;  // [field, row]: its start in its type's array
  std::vector<Wanted> around_ends_;
};

}  // namespace tilewright::detail
