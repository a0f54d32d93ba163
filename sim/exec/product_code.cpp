#include "sim/exec/product_code.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "graph/base/error.hpp"
#include "graph/stage/carried.hpp"
#include "graph/stage/loops.hpp"
#include "graph/stage/sum_of_products.hpp"

namespace tilewright::detail {
namespace {

using LoopList = std::vector<int>;
using Axes = std::array<const LoopList*, 3>;

constexpr Index most_in_panels = 1 << 24;  // elements

Index extent_of(const Stage& stage, const LoopList& loops) {
  Index extent = 1;
  for (const int loop : loops) extent *= stage.extents[loop];
  return extent;
}

// The stage over these loops alone, in this order.
Stage over_loops(Stage stage, const Axes& lists) {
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

// A factor that is a plain load, whose loops step evenly along each axis.
std::optional<Panel> panel_in_place(const Stage& stage, const Value& factor, const Axes& axes,
                                    std::span<const LocalArray> arrays) {
  if (factor.op != Op::load || !factor.access.guard.always()) return std::nullopt;
  const LocalArray& array = arrays[factor.access.buffer];
  const IndexExpr offset = flatten(factor.access.index, array.shape);
  if (array.dtype != f32 || !offset.is_affine()) return std::nullopt;
  const Bounds reach = offset.bounds(Box::whole(stage.extents));
  invariant(reach.min >= 0 && reach.max < product(array.shape));
  Panel panel{reinterpret_cast<const float*>(array.bytes) + offset.constant()};
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    for (bool is_first = true; const int loop : *axes[axis]) {
      if (stage.extents[loop] == 1) continue;
      const Index outer = std::exchange(panel.strides[axis], offset.coefficient(loop));
      if (!std::exchange(is_first, false) &&
          !steps_evenly(outer, panel.strides[axis], stage.extents[loop]))
        return std::nullopt;
    }
  }
  return panel;
}

const float* evaluate_into(std::vector<float>& panel, const Routine& factor, Batch& batch) {
  const Index count =
      std::reduce(factor.extents.begin(), factor.extents.end(), Index{1}, std::multiplies{});
  if (std::ssize(panel) < count + float_lanes) panel.resize(count + float_lanes);
  for (Index begin = 0; begin < count; begin += batch_points) {
    const Index end = std::min(begin + batch_points, count);
    factor.run(batch, begin, end);
    std::copy_n(batch.lanes<float>(factor.result), end - begin, &panel[begin]);
  }
  return panel.data();
}

}  // namespace

std::shared_ptr<const ProductCode> ProductCode::of(const Stage& stage,
                                                   std::span<const LocalArray> arrays) {
  constexpr Index fewest_points = 512, most_terms = terms_in_turn * 256;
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
  const auto in_place = [&](int side, const Axes& axes) {
    return panel_in_place(stage, stage.body[term.operands[side]], axes, arrays);
  };
  const auto in_vectors = [&](int side) {
    const auto panel = in_place(side, {&loops->batch, &loops->k, &loops->free[side]});
    const bool fills_one = extent_of(stage, loops->free[side]) >= float_lanes;
    return panel && panel->strides[2] == 1 && fills_one ? panel : std::nullopt;
  };
  const auto demerits = [&](int side) {
    return std::pair(!in_vectors(side), ceil_div(extent_of(stage, loops->free[side]), float_lanes) *
                                            extent_of(stage, loops->free[1 - side]));
  };
  const int across = demerits(0) < demerits(1) ? 0 : 1, down = 1 - across;
  const LoopList &rows = loops->free[down], &columns = loops->free[across];

  const auto code = std::make_shared<ProductCode>();
  code->size_ = {extent_of(stage, loops->batch), extent_of(stage, rows), extent_of(stage, columns),
                 extent_of(stage, loops->k)};
  const auto [batches, height, width, terms] = code->size_;
  if (batches * ((height + width) * terms + height * width) > most_in_panels || terms > most_terms)
    return nullptr;
  const auto factor = [&](int side, const Axes& axes, std::optional<Panel> panel) -> Factor {
    if (panel) return {*panel, {}};
    Stage alone = stage;
    alone.results = {term.operands[side]};
    drop_unused_values(alone);
    const Index length = extent_of(stage, *axes[2]);
    return {{nullptr, {extent_of(stage, *axes[1]) * length, length, 1}},
            translate_terms(over_loops(std::move(alone), axes), arrays)};
  };
  const Axes left = {&loops->batch, &rows, &loops->k}, right = {&loops->batch, &loops->k, &columns};
  code->factors_ = {factor(down, left, in_place(down, left)),
                    factor(across, right, in_vectors(across))};
  code->store_ =
      translate_reduced_store(over_loops(stage, {&loops->batch, &rows, &columns}), arrays);
  return code;
}

void ProductCode::run(Batch& scratch) const {
  const std::size_t registers =
      std::max({factors_[0].routine.registers, factors_[1].routine.registers, store_.registers});
  if (scratch.registers.size() < registers) scratch.registers.resize(registers);
  thread_local std::array<std::vector<float>, 3> buffers;
  std::array panels = {factors_[0].panel, factors_[1].panel};
  for (const int side : {0, 1}) {
    if (panels[side].first == nullptr)
      panels[side].first = evaluate_into(buffers[side], factors_[side].routine, scratch);
  }
  std::vector<float>& sums = buffers[2];
  const Index count = size_.batches * size_.rows * size_.columns;
  if (std::ssize(sums) < count + float_lanes) sums.resize(count + float_lanes);
  multiply_panels(size_, panels[0], panels[1], sums.data());
  for (Index begin = 0; begin < count; begin += batch_points) {
    const Index end = std::min(begin + batch_points, count);
    std::copy_n(&sums[begin], end - begin, scratch.lanes<float>(Routine::reduced));
    store_.run(scratch, begin, end);
  }
}

}  // namespace tilewright::detail
