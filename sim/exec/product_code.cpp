#include "sim/exec/product_code.hpp"

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <vector>

#include "graph/stage/carried.hpp"
#include "graph/stage/sum_of_products.hpp"

namespace tilewright::detail {
namespace {

using LoopList = std::vector<int>;
using EightFloats [[gnu::vector_size(32)]] = float;

constexpr Index block_rows = 4, block_columns = 8;
constexpr Index block_terms = 128;         // summed in turn, which bounds the rounding error
constexpr Index most_in_panels = 1 << 24;  // elements

Index extent_of(const Stage& stage, const LoopList& loops) {
  Index extent = 1;
  for (const int loop : loops) extent *= stage.extents[loop];
  return extent;
}

// The stage over these loops alone, in this order.
Stage over_loops(Stage stage, std::initializer_list<const LoopList*> lists) {
  Indices point(stage.extents.size());
  Shape extents;
  for (const LoopList* loops : lists) {
    for (const int loop : *loops) {
      point[loop] = IndexExpr::loop(static_cast<int>(extents.size()), stage.extents[loop]);
      extents.push_back(stage.extents[loop]);
    }
  }
  const auto moved = [&](const Atom& leaf) {
    return leaf.kind == Atom::Kind::loop ? point[leaf.id]
                                         : IndexExpr::data(leaf.id, leaf.bounds.max + 1);
  };
  for (Value& value : stage.body) value.access = rewrite(value.access, moved);
  stage.store = rewrite(stage.store, moved);
  stage.parallel = static_cast<int>(extents.size());
  stage.extents = std::move(extents);
  return stage;
}

void evaluate_into(std::vector<float>& panel, Index count, const Routine& factor, Batch& batch) {
  // Blocks may read past the end, but never use what they find there.
  if (std::ssize(panel) < count + block_columns) panel.resize(count + block_columns);
  for (Index begin = 0; begin < count; begin += batch_points) {
    const Index end = std::min(begin + batch_points, count);
    factor.run(batch, begin, end);
    std::copy_n(batch.lanes<float>(factor.result), end - begin, &panel[begin]);
  }
}

struct PanelProduct {
  const float *left, *right;
  float* sums;
  Index rows, columns, terms;

  [[gnu::always_inline]] void add_block(Index row, Index column, Index first_term,
                                        Index end_term) const {
    std::array<const float*, block_rows> of_row{};
    for (Index r = 0; r < block_rows; ++r) of_row[r] = left + std::min(row + r, rows - 1) * terms;
    EightFloats block[block_rows] = {};
    for (Index term = first_term; term < end_term; ++term) {
      EightFloats across;
      std::memcpy(&across, right + term * columns + column, sizeof across);
#pragma GCC unroll 4
      for (Index r = 0; r < block_rows; ++r) block[r] += of_row[r][term] * across;
    }
    std::array<std::array<float, block_columns>, block_rows> found{};
    std::memcpy(&found, &block, sizeof found);
    for (Index r = 0; r < std::min(block_rows, rows - row); ++r) {
      for (Index c = 0; c < std::min(block_columns, columns - column); ++c)
        sums[(row + r) * columns + column + c] += found[r][c];
    }
  }
};

#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#endif
void multiply_panels(const PanelProduct& product) {
  for (Index term = 0; term < product.terms; term += block_terms) {
    for (Index column = 0; column < product.columns; column += block_columns) {
      for (Index row = 0; row < product.rows; row += block_rows)
        product.add_block(row, column, term, std::min(term + block_terms, product.terms));
    }
  }
}

}  // namespace

std::shared_ptr<const ProductCode> ProductCode::of(const Stage& stage,
                                                   std::span<const LocalArray> arrays) {
  constexpr Index fewest_points = 512, most_terms = block_terms * 256;
  const Value& term = stage.body[stage.results.front()];
  const auto checks = [](const Value& value) { return value.op == Op::checked; };
  if (!stage.combiner || term.type != f32 || product(stage.extents) < fewest_points ||
      has_loops(stage.body) || std::ranges::any_of(stage.body, checks))
    return nullptr;
  LoopSet is_reduced(stage.parallel, false);
  is_reduced.resize(stage.extents.size(), true);
  auto loops = match_contraction(*stage.combiner, term,
                                 loops_of_values(stage.body, stage.extents.size()), is_reduced);
  if (!loops) return nullptr;
  const auto padded = [&](int across) {
    return ceil_div(extent_of(stage, loops->free[across]), block_columns) *
           ceil_div(extent_of(stage, loops->free[1 - across]), block_rows);
  };
  const int across = padded(0) < padded(1) ? 0 : 1, down = 1 - across;
  const LoopList &rows = loops->free[down], &columns = loops->free[across];

  const auto code = std::make_shared<ProductCode>();
  code->batches_ = extent_of(stage, loops->batch);
  code->rows_ = extent_of(stage, rows);
  code->columns_ = extent_of(stage, columns);
  code->terms_ = extent_of(stage, loops->k);
  const Index in_panels = code->batches_ * ((code->rows_ + code->columns_) * code->terms_ +
                                            code->rows_ * code->columns_);
  if (in_panels > most_in_panels || code->terms_ > most_terms) return nullptr;
  const auto factor = [&](int side, std::initializer_list<const LoopList*> order) {
    Stage alone = stage;
    alone.results = {term.operands[side]};
    drop_unused_values(alone);
    return translate_terms(over_loops(std::move(alone), order), arrays);
  };
  code->factors_ = {factor(down, {&loops->batch, &rows, &loops->k}),
                    factor(across, {&loops->batch, &loops->k, &columns})};
  code->store_ =
      translate_reduced_store(over_loops(stage, {&loops->batch, &rows, &columns}), arrays);
  return code;
}

void ProductCode::run(Batch& scratch) const {
  const std::size_t registers =
      std::max({factors_[0].registers, factors_[1].registers, store_.registers});
  if (scratch.registers.size() < registers) scratch.registers.resize(registers);
  thread_local std::vector<float> left, right, sums;
  evaluate_into(left, batches_ * rows_ * terms_, factors_[0], scratch);
  evaluate_into(right, batches_ * terms_ * columns_, factors_[1], scratch);
  sums.assign(batches_ * rows_ * columns_, 0);
  for (Index batch = 0; batch < batches_; ++batch) {
    multiply_panels({&left[batch * rows_ * terms_], &right[batch * terms_ * columns_],
                     &sums[batch * rows_ * columns_], rows_, columns_, terms_});
  }
  for (Index begin = 0; begin < std::ssize(sums); begin += batch_points) {
    const Index end = std::min(begin + batch_points, std::ssize(sums));
    std::copy_n(&sums[begin], end - begin, scratch.lanes<float>(Routine::reduced));
    store_.run(scratch, begin, end);
  }
}

}  // namespace tilewright::detail
