#include "codegen/contraction/register_block.hpp"

#include <utility>

namespace tilewright::detail {

// CPUs with vectors of 64 bytes have 32 registers, and the others 16.
Pair register_block_shape(const DeviceTraits& device) {
  return device.vector_bytes >= 64 ? Pair{8, 3} : Pair{6, 2};
}

RegisterBlock::RegisterBlock(KernelBuilder& builder, std::string name, ir::Type vector, Pair shape)
    : builder_(builder),
      type_(vector),
      shape_(shape),
      sums_(builder.array({std::move(name), ir::Space::registers, vector, shape[0] * shape[1]})) {}

void RegisterBlock::for_each(const std::function<void(At, At, const ir::Expr&)>& build) {
  for (Index row = 0; row < shape_[0]; ++row) {
    for (Index vector = 0; vector < shape_[1]; ++vector)
      build(row, vector, builder_.element(sums_, row * shape_[1] + vector));
  }
}

void RegisterBlock::set(const std::function<ir::Expr(At, At, const ir::Expr&)>& value) {
  for_each([&](At row, At vector, const ir::Expr& sum) {
    builder_.store(sums_, row * shape_[1] + vector, value(row, vector, sum));
  });
}

void RegisterBlock::multiply(const std::function<ir::Expr(At)>& scalar,
                             const std::function<ir::Expr(At)>& vector) {
  set([&](At row, At at, const ir::Expr& sum) {
    return ir::call(ir::Intrinsic::multiply_add, type_,
                    {ir::broadcast(scalar(row), type_.lanes), vector(at), sum});
  });
}

VectorAxis::VectorAxis(const Axis& axis, Index lanes) : vectors(axis), lanes(lanes) {
  if (axis.loops.empty()) return;
  inner_extent = axis.extents.back();
  vectors.extents.back() = ceil_div(inner_extent, lanes);
}

Guard VectorAxis::place(const IndexExpr& vector, const IndexExpr& lane, Indices& point) const {
  Guard exists;
  if (vectors.loops.empty()) return exists;
  vectors.place(vector, point);
  IndexExpr& inner = point[vectors.loops.back()];
  inner = inner * lanes + (lanes > 1 ? lane : 0);
  exists.require_within(inner, 0, inner_extent);
  return exists;
}

IndexExpr open_bounded_loop(KernelBuilder& builder, std::string name, Index extent,
                            const IndexExpr& first, Index end, ir::Loop loop) {
  if (first.bounds().max + extent <= end) return builder.open_loop(std::move(name), extent, loop);
  const ir::Expr count =
      ir::arithmetic(Op::minimum, ir::integer(extent), ir::index(IndexExpr(end) - first));
  loop.extent = extent;
  return builder.open_loop(std::move(name), ir::integer(0),
                           builder.let("end", ir::cast(i32, count)), loop);
}

IndexExpr index_below(KernelBuilder& builder, Index extent, const IndexExpr& index, bool clamps) {
  if (index.bounds().max < extent) return index;
  return clamps ? builder.define_clamped("i", extent, index)
                : builder.define("i", extent, ir::index(index));
}

}  // namespace tilewright::detail
