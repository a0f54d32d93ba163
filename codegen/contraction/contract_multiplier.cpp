#include "codegen/contraction/contract_multiplier.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

// A work-item's rows and columns come in strips of one vector, between which lie those of all
// the others, so that a warp reads local memory and writes its sums without gaps.
class PortableMultiplier : public Multiplier {
 public:
  PortableMultiplier(KernelBuilder& builder, Loaders& loaders, const Blocking& blocking, DType type,
                     Index columns, const IndexExpr& thread)
      : builder_(builder),
        loaders_(loaders),
        blocking_(blocking),
        type_(type),
        strip_(widest_access / size_of(type)),
        items_{blocking.tile[0] / blocking.item[0], blocking.tile[1] / blocking.item[1]} {
    // A warp is 4 x 8 work-items in a zigzag: neighbours that share an address share its read.
    const Index across = std::min<Index>(items_[1], 8);
    const Index down = std::min(items_[0], 32 / across);
    const Index pair = std::min<Index>(down, 2);
    const Indices digits =
        unflatten(thread, {items_[0] / down, items_[1] / across, down / pair, across, pair});
    item_ = {digits[0] * down + digits[2] * pair + digits[4], digits[1] * across + digits[3]};
    declare_registers(builder, {type}, blocking.item, {type}, blocking.item[0] * blocking.item[1]);
    // Sums that go straight to a vector store may get its registers. Each then shares a bank with
    // its column's factor, which costs a twentieth. Adding a -0 that is an argument parts them.
    if (builder.device().has_ptx() && type == f32 && columns % strip_ == 0 &&
        blocking.item[0] > 4 && blocking.item[1] > 4) {
      const int zero = builder.kernel.add(ir::Variable{"nothing", {type}});
      builder.kernel.arguments.push_back({zero, Scalar{.real = -0.0}});
      nothing_ = builder.kernel.use(zero);
    }
  }

  [[nodiscard]] Index steps() const override { return blocking_.k; }

  void load(Index step, const IndexExpr& stage) override {
    for (const int side : {0, 1}) {
      for (Index first = 0; first < blocking_.item[side]; first += strip_) {
        const ir::Expr strip = builder_.let(
            "v", ir::load({type_, strip_}, loaders_[side].at(stage, position(side, first), step)));
        for (Index at = 0; at < strip_; ++at) {
          builder_.store(factors_[side], step % 2 * blocking_.item[side] + first + at,
                         ir::extract(strip, at));
        }
      }
    }
  }

  void multiply(Index step) override {
    const auto [rows, columns] = blocking_.item;
    const IndexExpr row = open_unrolled(builder_, "r", rows);
    const IndexExpr column = open_unrolled(builder_, "c", columns);
    builder_.store(sums_, row * columns + column,
                   ir::call(ir::Intrinsic::multiply_add, {type_},
                            {builder_.element(factors_[0], row + step % 2 * rows),
                             builder_.element(factors_[1], column + step % 2 * columns),
                             builder_.element(sums_, row * columns + column)}));
    builder_.close(2);
  }

  std::vector<TileSum> row(Index number) override {
    std::vector<TileSum> sums;
    for (Index column = 0; column < blocking_.item[1]; ++column) {
      const ir::Expr sum = builder_.element(sums_, number * blocking_.item[1] + column);
      sums.push_back(
          {{position(0, number), position(1, column)},
           builder_.named(nothing_ ? ir::apply(Op::add, {type_}, {sum, nothing_}) : sum)});
    }
    return sums;
  }

 private:
  [[nodiscard]] IndexExpr position(int side, Index number) const {
    return (item_[side] + number / strip_ * items_[side]) * strip_ + number % strip_;
  }

  KernelBuilder& builder_;
  Loaders& loaders_;
  const Blocking& blocking_;
  DType type_;
  Index strip_;
  Pair items_;  // of a group
  std::array<IndexExpr, 2> item_;
  ir::Expr nothing_;
};

}  // namespace

void Multiplier::declare_registers(KernelBuilder& builder, ir::Type factor, Pair factors,
                                   ir::Type sum, Index sums) {
  constexpr ir::Space space = ir::Space::registers;
  sums_ = builder.array(
      {.name = "sums", .space = space, .type = sum, .size = sums, .starts_as_zero = true});
  factors_ = {builder.array({"row_factors", space, factor, 2 * factors[0]}),
              builder.array({"column_factors", space, factor, 2 * factors[1]})};
}

std::unique_ptr<Multiplier> portable_multiplier(KernelBuilder& builder, Loaders& loaders,
                                                const Blocking& blocking, DType type, Index columns,
                                                const IndexExpr& thread) {
  return std::make_unique<PortableMultiplier>(builder, loaders, blocking, type, columns, thread);
}

IndexExpr open_unrolled(KernelBuilder& builder, std::string counter, Index extent) {
  return builder.open_loop(std::move(counter), extent, {.driver_unrolls = extent});
}

}  // namespace tilewright::detail
