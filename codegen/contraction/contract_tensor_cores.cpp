// Tensor cores through mma.sync. Each warp has a part of the tile, made of squares.
#include "codegen/contraction/contract_multiplier.hpp"
#include "codegen/contraction/fragments.hpp"

namespace tilewright::detail {
namespace {

class TensorCoreMultiplier : public Multiplier {
 public:
  TensorCoreMultiplier(KernelBuilder& builder, Loaders& loaders, const Blocking& blocking,
                       const IndexExpr& thread)
      : builder_(builder),
        loaders_(loaders),
        type_(loaders[0].type()),
        steps_(blocking.k / tensor_depth(type_)),
        squares_{blocking.item[0] / 2, blocking.item[1] / 4},
        lane_(thread % ptx_warp) {
    const Pair extents = {squares_[0] * square_side, squares_[1] * square_side};
    const Indices position = unflatten(
        thread / ptx_warp, {blocking.tile[0] / extents[0], blocking.tile[1] / extents[1]});
    origin_ = {position[0] * extents[0], position[1] * extents[1]};
    declare_registers(builder, type_ == f64 ? ir::Type{f64, 2} : ir::Type{u32, 4}, squares_,
                      {tensor_sum_type(type_), 4}, squares_[0] * 2 * squares_[1]);
  }

  [[nodiscard]] Index steps() const override { return steps_; }

  void load(Index step, const IndexExpr& stage) override {
    for (const int side : {0, 1}) {
      const LocalMatrix matrix{loaders_[side], stage};
      for (Index at = 0; at < squares_[side]; ++at) {
        builder_.store(factors_[side], step % 2 * squares_[side] + at,
                       matrix.fragments(side, origin_[side] + at * square_side,
                                        step * tensor_depth(type_), lane_));
      }
    }
  }

  void multiply(Index step) override {
    const IndexExpr row = open_unrolled(builder_, "r", squares_[0]);
    const IndexExpr column = open_unrolled(builder_, "c", squares_[1]);
    const ir::Expr left = builder_.element(factors_[0], row + step % 2 * squares_[0]);
    const ir::Expr right = builder_.element(factors_[1], column + step % 2 * squares_[1]);
    for (const Index half : {0, 1}) {
      const IndexExpr sum = (row * squares_[1] + column) * 2 + half;
      builder_.store(sums_, sum,
                     multiply_fragments(type_, left, right, half, builder_.element(sums_, sum)));
    }
    builder_.close(2);
  }

  std::vector<TileSum> row(Index number) override {
    std::vector<TileSum> sums;
    for (Index column = 0; column < squares_[1]; ++column) {
      const auto held = [&](Index half, Index at) {
        const Index sum = (number / 2 * squares_[1] + column) * 2 + half;
        return ir::extract(builder_.element(sums_, sum), number % 2 * 2 + at);
      };
      append_square_row(builder_, lane_,
                        {origin_[0] + number * fragment, origin_[1] + column * square_side}, held,
                        sums);
    }
    return sums;
  }

 private:
  KernelBuilder& builder_;
  Loaders& loaders_;
  DType type_;
  Index steps_;
  Pair squares_;  // in a warp's part of the tile
  IndexExpr lane_;
  std::array<IndexExpr, 2> origin_;
};

}  // namespace

std::unique_ptr<Multiplier> tensor_core_multiplier(KernelBuilder& builder, Loaders& loaders,
                                                   const Blocking& blocking,
                                                   const IndexExpr& thread) {
  return std::make_unique<TensorCoreMultiplier>(builder, loaders, blocking, thread);
}

}  // namespace tilewright::detail
