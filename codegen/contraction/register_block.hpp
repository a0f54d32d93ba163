// The innermost work of a CPU's products: a block of sums in vector registers.
#pragma once

#include <functional>
#include <string>

#include "codegen/contraction/contract_blocking.hpp"
#include "codegen/emit/kernel_builder.hpp"

namespace tilewright::detail {

// Rows and vectors whose sums fill most of the registers, for a result with so many of each.
Pair register_block_shape(const DeviceTraits&, Pair sizes);

class RegisterBlock {
 public:
  using At = const IndexExpr&;
  RegisterBlock(KernelBuilder&, std::string name, ir::Type vector, Pair shape);

  void set(const std::function<ir::Expr(At row, At vector, const ir::Expr& sum)>& value);
  void for_each(const std::function<void(At row, At vector, const ir::Expr& sum)>& build);
  // Sets the sums to those of scalar(row, k) * vector(at, k). `k` counts as open_bounded_loop does.
  struct Depth {
    Index extent;
    IndexExpr first = 0;
    Index end = extent;
  };
  using Factor = std::function<ir::Expr(At, At k)>;
  void multiply(const Depth&, const Factor& scalar, const Factor& vector);

 private:
  KernelBuilder& builder_;
  ir::Type type_;
  Pair shape_;
  int sums_;
};

// An axis in vectors. Each lies within the innermost loop, whose end is padded.
struct VectorAxis {
  VectorAxis(const Axis&, Index width);

  [[nodiscard]] Index size() const { return vectors.size(); }
  // Puts a vector's elements into `point`, and gives the guard of its lanes.
  Guard place(const IndexExpr& vector, const IndexExpr& lane, Indices& point) const;

  Axis vectors;
  Index lanes, inner_extent = 1;
};

// Counts to `extent`, or until `first` and the count make `end`.
IndexExpr open_bounded_loop(KernelBuilder&, std::string name, Index extent, const IndexExpr& first,
                            Index end, ir::Loop = {});
// Names an index that the loops keep below `extent`, or else clamps it there.
IndexExpr index_below(KernelBuilder&, Index extent, const IndexExpr&, bool clamps = false);

}  // namespace tilewright::detail
