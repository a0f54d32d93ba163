#include "codegen/contraction/fragments.hpp"

namespace tilewright::detail {

ir::Expr LocalMatrix::fragments(int side, const IndexExpr& outer, const IndexExpr& depth,
                                const IndexExpr& lane) const {
  if (loader.type() == f64) {
    const auto element = [&](Index first) {
      return ir::load({f64}, at(outer + first + lane / 4, depth + lane % 4));
    };
    return ir::pack({element(0), element(fragment)});
  }
  // Each lane points at one line of one of the four fragments.
  const Indices digits = unflatten(lane, {2, 2, fragment});
  IndexExpr across = outer + digits[1 - side] * fragment;
  IndexExpr along = depth + digits[side] * (tensor_depth(loader.type()) / 2);
  IndexExpr& line = is_transposed() ? along : across;
  line = line + digits[2];
  return ir::call(
      is_transposed() ? ir::Intrinsic::load_transposed_matrices : ir::Intrinsic::load_matrices,
      {u32, 4}, {at(across, along)});
}

// One instruction's depth never leaves a piece of a line, and then the leading offset is unused.
ir::Expr LocalMatrix::descriptor(const IndexExpr& outer, const IndexExpr& depth) const {
  const Index leading = is_transposed() ? loader.lines() * bank_bytes : widest_access;
  const IndexExpr vectors = position(outer, depth) / (widest_access / size_of(loader.type()));
  return ir::call(ir::Intrinsic::describe_matrix, {i64},
                  {loader.at(0, 0, 0), ir::index(vectors), ir::integer(leading)});
}

IndexExpr warpgroup_of(KernelBuilder& builder, const IndexExpr& thread) {
  const IndexExpr number = thread / ptx_warpgroup;
  if (number.is_constant()) return number;
  return builder.define("warpgroup", number.bounds().max + 1,
                        ir::call(ir::Intrinsic::uniform_in_warp, {i32}, {ir::index(number)}));
}

ir::Expr multiply_fragments(DType type, const ir::Expr& rows, const ir::Expr& columns, Index half,
                            const ir::Expr& sums) {
  const Index lanes = columns->type.lanes / 2;
  return ir::call(ir::Intrinsic::multiply_matrices, sums->type,
                  {ir::zero({type}), rows, ir::extract(columns, half * lanes, lanes), sums});
}

void start_product(KernelBuilder& builder, const TileProduct& product, const LocalMatrix& columns,
                   const IndexExpr& depth) {
  const auto flag = [](bool is_set) { return ir::integer(is_set ? 1 : 0); };
  builder.perform(ir::Intrinsic::multiply_tiles,
                  {ir::zero({columns.loader.type()}), product.sums, ir::integer(product.columns),
                   flag(product.adds), flag(product.rows_are_transposed),
                   flag(columns.is_transposed()), product.rows, columns.descriptor(0, depth)});
}

void append_square_row(KernelBuilder& builder, const IndexExpr& lane,
                       const std::array<IndexExpr, 2>& corner,
                       const std::function<ir::Expr(Index, Index)>& held,
                       std::vector<TileSum>& sums) {
  const IndexExpr row = corner[0] + lane / 4;
  const IndexExpr column = corner[1] + lane % 2 * fragment + lane / 2 % 2 * 4;
  const ir::Expr is_odd = ir::index(lane % 2);
  std::array<ir::Expr, 2> traded;
  for (const Index at : {0, 1}) {
    const ir::Expr given = ir::select(is_odd, held(0, at), held(1, at));
    traded[at] = builder.let(
        "v", ir::call(ir::Intrinsic::shuffle_xor, given->type, {given, ir::integer(1)}));
  }
  for (Index at = 0; at < 4; ++at) {
    const ir::Expr value = at < 2 ? ir::select(is_odd, traded[at], held(0, at))
                                  : ir::select(is_odd, held(1, at - 2), traded[at - 2]);
    sums.push_back({{row, column + at}, builder.constant(value)});
  }
}

}  // namespace tilewright::detail
