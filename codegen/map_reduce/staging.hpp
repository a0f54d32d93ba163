// Loads that a group makes together, in the order of their own array, into local memory.
#pragma once

#include "codegen/emit/kernel_builder.hpp"
#include "codegen/nest/footprint.hpp"

namespace tilewright::detail {

Index staged_elements(const Footprint&, const Shape& box);  // with padding

class Staging {
 public:
  // The size of the group is a power of two, and so is the box along each load's shortest stride.
  Staging(KernelBuilder& builder, const Nest& nest, const std::vector<Footprint>& loads, Shape box,
          Index group_size)
      : builder_(builder),
        nest_(nest),
        loads_(loads),
        box_(std::move(box)),
        group_size_(group_size) {}

  // Fetches the box that starts at `origin`, where the guard holds, and waits for the whole group.
  // `others` are loads of the kernel's body that travel at the same time.
  void fill(const IndexExpr& thread, const Indices& origin, const Guard&, std::vector<int> others);
  // Makes `move` take the loads from local memory, for the point at `offset` within the box.
  void supply(Cloner& move, const Indices& offset);

 private:
  int array_of(const Footprint&);

  KernelBuilder& builder_;
  const Nest& nest_;
  const std::vector<Footprint>& loads_;
  Shape box_;
  Index group_size_;
  std::map<std::pair<int, IndexExpr>, int> read_;  // since the last fill
};

}  // namespace tilewright::detail
