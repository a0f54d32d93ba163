#include "graph/stage/carried.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "graph/stage/cloner.hpp"

namespace tilewright::detail {

std::uint32_t level_bit(const std::vector<Value>& values, int loop) {
  return 1U << values[values[loop].operands[0]].literal.integer;
}

std::vector<Carried> carried_by(const std::vector<Value>& values, int loop) {
  const std::vector<int> needed = needed_values(values, {loop});
  std::vector<Carried> all;
  for (int at = values[loop].operands[0]; at >= 0; at = values[at].operands[2]) {
    const Value& carry = values[at];
    const auto state = std::ranges::find_if(needed, [&](int other) {
      const Value& value = values[other];
      return value.op == Op::state && value.slot == carry.slot && value.type == carry.type &&
             value.literal.integer == carry.literal.integer;
    });
    all.push_back(
        {carry.slot, carry.operands[0], carry.operands[1], state == needed.end() ? -1 : *state});
  }
  std::ranges::reverse(all);
  return all;
}

int add_carries(Body& body, int level, const std::vector<Carried>& all) {
  int last = -1;
  for (const Carried& carried : all) {
    last = body.add({.op = Op::carry,
                     .type = body[carried.initial].type,
                     .operands = {carried.initial, carried.next, last},
                     .slot = carried.slot,
                     .literal = {level}});
  }
  return last;
}

int add_result(Body& body, int op, int slot, DType type) {
  return body.add({.op = Op::result, .type = type, .operands = {op, -1, -1}, .slot = slot});
}

std::uint32_t OpenLevels::operator()(const std::vector<Value>& values, int value) {
  for (auto at = static_cast<int>(levels_.size()); at <= value; ++at) {
    const Value& next = values[at];
    std::uint32_t levels = 0;
    if (next.op == Op::state || next.op == Op::carry) levels = 1U << next.literal.integer;
    any_ = any_ || levels != 0;
    if (any_) for_each_input(next, [&](int input) { levels |= levels_[input]; });
    if (next.op == Op::iterate || next.op == Op::scan) levels &= ~level_bit(values, at);
    levels_.push_back(levels);
  }
  return levels_[value];
}

bool is_line_op(Op op) {
  return op == Op::scan || op == Op::prefix || op == Op::sort || op == Op::fourier;
}

int line_op_of(const std::vector<Value>& values) {
  const auto found = std::ranges::find_if(values, is_line_op, &Value::op);
  return found == values.end() ? -1 : static_cast<int>(found - values.begin());
}

bool has_loops(const std::vector<Value>& values) {
  return std::ranges::any_of(
      values, [](const Value& value) { return value.op == Op::iterate || is_line_op(value.op); });
}

std::vector<double> costs_of_values(const Stage& stage, const OpCosts& ops, double assumed_passes) {
  // For each element and each halving of the line.
  constexpr double fourier_ops = 5, merging_ops = 4;
  const std::vector<Value>& values = stage.body;
  std::vector<double> costs(values.size());
  std::vector<double> passes(std::numeric_limits<std::uint32_t>::digits, 1);  // [level]
  OpenLevels open;
  for (int at = static_cast<int>(values.size()); at-- > 0;) {
    const Value& value = values[at];
    costs[at] = ops.of(value.op);
    if (value.op == Op::sort || value.op == Op::fourier) {
      costs[at] *= (value.op == Op::sort ? merging_ops : fourier_ops) *
                   std::log2(static_cast<double>(stage.extents.back()));
    }
    // A loop's body comes before it, and after that of an earlier loop at its level.
    if (value.op == Op::iterate) {
      passes[std::countr_zero(level_bit(values, at))] =
          std::min(static_cast<double>(value.literal.integer), assumed_passes);
    }
    for (std::uint32_t levels = open(values, at); levels != 0; levels &= levels - 1)
      costs[at] *= passes[std::countr_zero(levels)];
  }
  return costs;
}

}  // namespace tilewright::detail
