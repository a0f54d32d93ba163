#include "sim/exec/stage_code.hpp"

#include <algorithm>

#include <tilewright/layout.hpp>
#include "sim/exec/line_code.hpp"
#include "sim/exec/product_code.hpp"

namespace tilewright::detail {

StageCode::StageCode(const Stage& stage, std::span<const LocalArray> arrays)
    : outputs_(product({stage.extents.begin(), stage.extents.begin() + stage.parallel})),
      depth_(product(stage.extents) / outputs_) {
  if (LineCode::suits(stage)) {
    lines_ = std::make_shared<LineCode>(stage, arrays);
    return;
  }
  product_ = ProductCode::of(stage, arrays);
  if (product_) return;
  body_ = stage.combiner ? translate_terms(stage, arrays) : translate_stage(stage, arrays);
  if (!stage.combiner) return;
  const DType type = stage.body[stage.results[0]].type;
  store_ = translate_reduced_store(stage, arrays);
  fold_ = fold_kernel(*stage.combiner, type);
  value_bytes_ = size_of(type);
}

void StageCode::run(Index workers, Batch& scratch) const {
  if (lines_) return lines_->run(workers, scratch);
  if (product_) return product_->run(scratch);
  const std::size_t registers = std::max(body_.registers, store_.registers);
  if (scratch.registers.size() < registers) scratch.registers.resize(registers);

  const Intervals region = {{0, outputs_}};
  // Workers with less than a batch each are simulated as one, which changes no result.
  const Index per_worker = std::max(ceil_div(outputs_, workers), batch_points);
  RegionCursor cursor;
  for (Index left = outputs_; left > 0; left -= per_worker) {
    for (const auto [first, last] : cut_region(region, std::min(per_worker, left), cursor)) {
      for (Index begin = first; begin < last; begin += batch_points) {
        const Index end = std::min(begin + batch_points, last);
        fold_ != nullptr ? run_reduction(begin, end, scratch) : run_in_order(begin, end, scratch);
      }
    }
  }
}

void StageCode::run_in_order(Index begin, Index end, Batch& batch) const {
  for (Index step = 0; step < depth_; ++step) {
    body_.run(batch, step * outputs_ + begin, step * outputs_ + end);
  }
}

void StageCode::run_reduction(Index begin, Index end, Batch& batch) const {
  const Index at_once = std::max<Index>(batch_points / depth_, 1);
  for (Index first = begin; first < end; first += at_once) {
    const Index last = std::min(first + at_once, end);
    auto* results = batch.lanes<std::byte>(Routine::reduced) + (first - begin) * value_bytes_;
    if (depth_ > batch_points) {
      reduce_as_tree(first * depth_, last * depth_, batch, results);
    } else {
      body_.run(batch, first * depth_, last * depth_);
      fold_(batch.lanes<std::byte>(body_.result), last - first, depth_, results);
    }
  }
  store_.run(batch, begin, end);
}

void StageCode::reduce_as_tree(Index begin, Index end, Batch& batch, std::byte* result) const {
  if (end - begin <= batch_points) {
    body_.run(batch, begin, end);
    fold_(batch.lanes<std::byte>(body_.result), 1, end - begin, result);
    return;
  }
  const Index middle = begin + ceil_div(end - begin, 2 * batch_points) * batch_points;
  alignas(Index) std::array<std::byte, 2 * sizeof(Index)> halves{};
  reduce_as_tree(begin, middle, batch, halves.data());
  reduce_as_tree(middle, end, batch, halves.data() + value_bytes_);
  fold_(halves.data(), 1, 2, result);
}

}  // namespace tilewright::detail
