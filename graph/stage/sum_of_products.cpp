#include "graph/stage/sum_of_products.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {
namespace {

void add_loops(LoopSet& loops, const LoopSet& more) {
  for (std::size_t loop = 0; loop < loops.size(); ++loop) loops[loop] = loops[loop] || more[loop];
}

}  // namespace

LoopSet loops_of(const Access& access, const std::vector<LoopSet>& of_values, std::size_t loops) {
  LoopSet used(loops);
  const auto add_leaf = [&](const Atom& leaf) {
    if (leaf.kind == Atom::Kind::loop) {
      used[leaf.id] = true;
    } else {
      add_loops(used, of_values[leaf.id]);
    }
  };
  for (const IndexExpr& index : access.index) index.for_each_leaf(add_leaf);
  for (const IndexExpr& condition : access.guard.conditions()) condition.for_each_leaf(add_leaf);
  return used;
}

std::vector<LoopSet> loops_of_values(const std::vector<Value>& values, std::size_t loops) {
  std::vector<LoopSet> of_values;
  of_values.reserve(values.size());
  for (const Value& value : values) {
    LoopSet used = loops_of(value.access, of_values, loops);
    for (const int operand : value.operands) {
      if (operand >= 0) add_loops(used, of_values[operand]);
    }
    if (value.op == Op::state || is_line_op(value.op)) used.assign(loops, true);
    of_values.push_back(std::move(used));
  }
  return of_values;
}

std::optional<ContractionLoops> match_contraction(Op combiner, const Value& term,
                                                  const std::vector<LoopSet>& of_values,
                                                  const LoopSet& is_reduced) {
  if (!is_sum_of_products(combiner, term)) return std::nullopt;
  const LoopSet &first = of_values[term.operands[0]], &second = of_values[term.operands[1]];
  ContractionLoops loops;
  for (int loop = 0; loop < std::ssize(is_reduced); ++loop) {
    if (is_reduced[loop]) {
      loops.k.push_back(loop);
    } else if (first[loop] == second[loop]) {
      loops.batch.push_back(loop);
    } else {
      loops.free[first[loop] ? 0 : 1].push_back(loop);
    }
  }
  if (loops.free[0].empty() || loops.free[1].empty()) return std::nullopt;
  return loops;
}

}  // namespace tilewright::detail
