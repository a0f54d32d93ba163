#include "codegen/contraction/register_block.hpp"

#include <algorithm>
#include <utility>

namespace tilewright::detail {

namespace {

// With 64-bit indices, the constant parts of neighbouring addresses fold into the instructions.
ir::Expr with_wide_indices(const ir::Expr& load) {
  return ir::rewrite(load, [](const ir::Expr& expr) {
    return expr->as<ir::Affine>() ? ir::make(expr->content, {i64}) : nullptr;
  });
}

}  // namespace

// CPUs with vectors of 64 bytes have 32 registers, and the others 16.
Pair register_block_shape(const DeviceTraits& device, Pair sizes) {
  const auto fitted = [&](Pair most) {
    return Pair{even_piece(sizes[0], most[0]), even_piece(sizes[1], most[1])};
  };
  // A block that is not full takes about as long as one that is.
  const auto blocks = [&](Pair shape) {
    return ceil_div(sizes[0], shape[0]) * ceil_div(sizes[1], shape[1]);
  };
  return device.vector_bytes >= 64 ? std::ranges::min({fitted({8, 3}), fitted({6, 4})}, {}, blocks)
                                   : std::ranges::min({fitted({6, 2}), fitted({4, 3})}, {}, blocks);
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

// Left to itself, a driver may write the loop out whole, and overflow the cache of instructions.
void RegisterBlock::multiply(const Depth& depth, const Factor& scalar, const Factor& vector) {
  constexpr Index unrolled = 4;
  const auto add_products = [&](At k) {
    set([&](At row, At at, const ir::Expr& sum) {
      return ir::call(ir::Intrinsic::multiply_add, type_,
                      {ir::broadcast(with_wide_indices(scalar(row, k)), type_.lanes),
                       with_wide_indices(vector(at, k)), sum});
    });
  };
  set([&](At, At, const ir::Expr&) { return ir::zero(type_); });
  const IndexExpr left = IndexExpr(depth.end) - depth.first;
  IndexExpr count = depth.extent;
  if (left.bounds().min < depth.extent) {
    count = builder_.define("count", depth.extent + 1,
                            ir::arithmetic(Op::minimum, ir::index(count), ir::index(left)));
  }
  if (depth.extent >= unrolled) {
    const IndexExpr run =
        builder_.open_loop("run", ir::integer(0), ir::index(count / unrolled),
                           {.extent = depth.extent / unrolled, .driver_unrolls = 1});
    for (Index k = 0; k < unrolled; ++k) add_products(run * unrolled + k);
    builder_.close();
  }
  if (depth.extent % unrolled == 0 && (count.is_constant() || left % unrolled == 0)) return;
  add_products(builder_.open_loop("k", ir::index(count / unrolled * unrolled), ir::index(count),
                                  {.extent = depth.extent, .driver_unrolls = 1}));
  builder_.close();
}

VectorAxis::VectorAxis(const Axis& axis, Index width) : vectors(axis), lanes(width) {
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
