#include "graph/stage/local_stage.hpp"

#include <numeric>

#include "graph/stage/carried.hpp"
#include "graph/stage/dependence.hpp"
#include "graph/stage/fold.hpp"
#include "graph/stage/loops.hpp"

namespace tilewright::detail {

Stage restricted(Stage stage, const Box& points) {
  stage.extents = points.extents();
  const std::function<IndexExpr(const Atom&)> local = [&](const Atom& leaf) {
    if (leaf.kind == Atom::Kind::data) return IndexExpr::data(leaf.id, leaf.bounds.max + 1);
    return IndexExpr::loop(leaf.id, stage.extents[leaf.id]) + points.begin[leaf.id];
  };
  std::vector<int> same_as(stage.body.size());
  std::iota(same_as.begin(), same_as.end(), 0);
  for (std::size_t at = 0; at < stage.body.size(); ++at) {
    Value& value = stage.body[at];
    for (int& operand : value.operands) {
      if (operand >= 0) operand = same_as[operand];
    }
    if (!value.access.index.empty() || !value.access.guard.always()) {
      value.access = rewrite(value.access, local);
    }
    fold_guard(value);
    if (const std::optional<int> same = fold_select(value, stage.body)) same_as[at] = *same;
    if (const std::optional<int> same = fold_logic(value, stage.body)) same_as[at] = *same;
  }
  for (int& result : stage.results) result = same_as[result];
  stage.store = rewrite(stage.store, local);
  drop_unused_values(stage);
  return stage;
}

void keep_to(Access& access, const Box& kept) {
  for (std::size_t axis = 0; axis < kept.rank(); ++axis)
    access.guard.require_within(access.index[axis], kept.begin[axis], kept.end[axis]);
}

void keep_to(Stage& stage, const Box& kept) {
  Access element{.index = stage.store.index};
  keep_to(element, kept);
  const Guard& is_kept = element.guard;
  const bool is_data_dependent = has_data(stage.store);
  const bool needs_all_points = line_op_of(stage.body) >= 0;
  for (Value& value : stage.body) {
    if (needs_all_points) break;
    // Outside `kept` such a load gives zero, and an index computed from that must raise no fault.
    if ((value.op == Op::load && same_element(value.access, stage.store)) ||
        ((value.op == Op::checked || value.op == Op::iterate) && !is_data_dependent)) {
      value.access.guard.require(is_kept);
    }
  }
  stage.store.guard.require(is_kept);
}

std::optional<int> copied_array(const Stage& stage, const std::vector<Buffer>& arrays) {
  const Buffer& to = arrays[stage.store.buffer];
  const Indices loops = loop_indices(stage.extents);
  if (stage.combiner || stage.extents != to.shape || stage.store.index != loops ||
      !stage.store.guard.always() || stage.body.size() != stage.results.size()) {
    return std::nullopt;
  }
  const int from = stage.body[0].access.buffer;
  for (int part = 0; part < std::ssize(stage.results); ++part) {
    const Value& value = stage.body[stage.results[part]];
    if (value.op != Op::load || value.part != part || value.access != Access{from, loops, {}}) {
      return std::nullopt;
    }
  }
  if (!arrays[from].is_laid_out_as(to)) return std::nullopt;
  return from;
}

Stage copy_stage(const Shape& extents, DType dtype, const Access& from, Access to) {
  Stage stage{
      .extents = extents, .parallel = static_cast<int>(extents.size()), .store = std::move(to)};
  for (int part = 0; part < (kind_of(dtype) == Kind::complex ? 2 : 1); ++part) {
    stage.body.push_back(
        {.op = Op::load, .type = register_type(dtype), .access = from, .part = part});
    stage.results.push_back(part);
  }
  return stage;
}

void split_loop(Stage& stage, int loop, Index outer, Index inner, Index stride, Index offset) {
  const Indices point = split_extent(stage.extents, loop, outer, inner, stride, offset);
  if (loop < stage.parallel) ++stage.parallel;
  const auto renumbered = [&](const Atom& leaf) {
    if (leaf.kind == Atom::Kind::data) return IndexExpr::data(leaf.id, leaf.bounds.max + 1);
    return point[leaf.id];
  };
  for (Value& value : stage.body) value.access = rewrite(value.access, renumbered);
  stage.store = rewrite(stage.store, renumbered);
}

}  // namespace tilewright::detail
