// A work-item of the GPU form, as the parts of its kernel's builder see it.
#pragma once

#include "codegen/stencil/local_exchange.hpp"

namespace tilewright::detail {

struct StencilItem {
  KernelBuilder& builder;
  PlaneLoop& planes;
  const StencilPart& part;
  const StencilTile& shape;
  const Timing& timing;
  Threads threads;
  IndexExpr thread = {}, first_row = {}, column = {};  // once the kernel has begun

  [[nodiscard]] IndexExpr plane_of(int field, const IndexExpr& time) const {
    return time + (timing.start - timing.lag[field]);
  }
  [[nodiscard]] Indices point(const IndexExpr& plane, Index row, Index lane) const {
    return planes.point(plane, first_row + row, column, lane);
  }
};

}  // namespace tilewright::detail
