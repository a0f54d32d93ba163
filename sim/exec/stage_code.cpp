#include "sim/exec/stage_code.hpp"

#include <algorithm>

#include <tilewright/layout.hpp>
#include "sim/exec/line_code.hpp"
#include "sim/exec/product_code.hpp"

namespace tilewright::detail {
namespace {

constexpr Index leaf_terms = 512;  // of a tree, which bounds the rounding error

// Whether the terms of a short reduction, such as partial sums, lie in rows of one for each result.
bool has_terms_in_columns(const Stage& stage, Index depth) {
  constexpr Index most_in_turn = 64;
  const int last = static_cast<int>(stage.extents.size()) - 1;
  return depth <= most_in_turn && std::ranges::none_of(stage.body, [&](const Value& value) {
           return value.op == Op::load && !value.access.index.empty() &&
                  value.access.index.back().coefficient(last) == 1;
         });
}

}  // namespace

StageCode::StageCode(const Stage& stage, std::span<const LocalArray> arrays)
    : outputs_(product({stage.extents.begin(), stage.extents.begin() + stage.parallel})),
      depth_(product(stage.extents) / outputs_) {
  if (LineCode::suits(stage)) {
    lines_ = std::make_shared<LineCode>(stage, arrays);
    return;
  }
  product_ = ProductCode::of(stage, arrays);
  if (product_) return;
  if (!stage.combiner) {
    body_ = translate_stage(stage, arrays);
    return;
  }
  const DType type = stage.body[stage.results[0]].type;
  store_ = translate_reduced_store(stage, arrays);
  if (has_terms_in_columns(stage, depth_)) {
    body_ = translate_terms(stage, arrays, stage.parallel);
    column_fold_ = column_fold_kernel(*stage.combiner, type);
    return;
  }
  body_ = translate_terms(stage, arrays);
  fold_ = fold_kernel(*stage.combiner, type);
  value_bytes_ = size_of(type);
}

void StageCode::run(Index workers, Batch& scratch) const {
  if (lines_) return lines_->run(workers, scratch);
  if (product_) return product_->run(scratch);
  const std::size_t registers = std::max(body_.registers, store_.registers);
  if (scratch.registers.size() < registers) scratch.registers.resize(registers);
  if (outputs_ <= batch_points) return run_outputs(0, outputs_, scratch);

  const Intervals region = {{0, outputs_}};
  // Workers get whole batches, and batches whole rows, which changes no result.
  const Index length = body_.extents.back();
  const Index step = length < batch_points ? batch_points / length * length : batch_points;
  const Index per_worker = ceil_div(outputs_, workers * step) * step;
  RegionCursor cursor;
  for (Index left = outputs_; left > 0; left -= per_worker) {
    for (const auto [first, last] : cut_region(region, std::min(per_worker, left), cursor)) {
      for (Index begin = first; begin < last; begin += step) {
        run_outputs(begin, std::min(begin + step, last), scratch);
      }
    }
  }
}

void StageCode::run_outputs(Index begin, Index end, Batch& batch) const {
  if (fold_ != nullptr) return reduce_by_rows(begin, end, batch);
  if (column_fold_ != nullptr) return reduce_by_columns(begin, end, batch);
  for (Index step = 0; step < depth_; ++step) {
    body_.run(batch, step * outputs_ + begin, step * outputs_ + end);
  }
}

void StageCode::reduce_by_columns(Index begin, Index end, Batch& batch) const {
  const Index at_once = std::max<Index>(batch_points / outputs_, 1);
  for (Index step = 0; step < depth_; step += at_once) {
    const Index steps = std::min(at_once, depth_ - step);
    body_.run(batch, step * outputs_ + begin, (step + steps - 1) * outputs_ + end);
    column_fold_(batch.lanes<std::byte>(body_.result), end - begin, steps, step > 0,
                 batch.lanes<std::byte>(Routine::reduced));
  }
  store_.run(batch, begin, end);
}

void StageCode::reduce_by_rows(Index begin, Index end, Batch& batch) const {
  const Index at_once = depth_ > leaf_terms ? 1 : batch_points / depth_;
  for (Index first = begin; first < end; first += at_once) {
    const Index last = std::min(first + at_once, end);
    auto* results = batch.lanes<std::byte>(Routine::reduced) + (first - begin) * value_bytes_;
    if (depth_ > leaf_terms) {
      reduce_as_tree(first * depth_, last * depth_, batch, results);
    } else {
      body_.run(batch, first * depth_, last * depth_);
      fold_(batch.lanes<std::byte>(body_.result), last - first, depth_, results);
    }
  }
  store_.run(batch, begin, end);
}

void StageCode::reduce_as_tree(Index begin, Index end, Batch& batch, std::byte* result) const {
  if (end - begin <= leaf_terms) {
    body_.run(batch, begin, end);
    fold_(batch.lanes<std::byte>(body_.result), 1, end - begin, result);
    return;
  }
  const Index middle = begin + ceil_div(end - begin, 2 * leaf_terms) * leaf_terms;
  alignas(Index) std::array<std::byte, 2 * sizeof(Index)> halves{};
  reduce_as_tree(begin, middle, batch, halves.data());
  reduce_as_tree(middle, end, batch, halves.data() + value_bytes_);
  fold_(halves.data(), 1, 2, result);
}

}  // namespace tilewright::detail
