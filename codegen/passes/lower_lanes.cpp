// An access is affine in the lane, so it has a stride, and its guard holds in consecutive lanes.
#include <algorithm>

#include "codegen/passes/passes.hpp"
#include "codegen/passes/solve.hpp"

namespace tilewright::detail::ir {
namespace {

const IndexExpr& element_of(const Expr& address) {
  return address->operands[0]->as<Affine>()->index;
}

Guard guard_of(const Expr& condition) {
  return condition ? condition->as<Holds>()->guard : Guard();
}

class LaneLowering {
 public:
  explicit LaneLowering(const Kernel& kernel) : kernel_(kernel) {}

  void lower(Block& block) {
    Block given = std::exchange(block, {});
    for (auto stmt = given.begin(); stmt != given.end(); ++stmt) {
      if (!is_lane_store(*stmt)) {
        lower(stmt->body);
        block.push_back(std::move(*stmt));
        continue;
      }
      const Expr address = stmt->operands[0];
      std::vector<Expr> operands = access(address, stmt->condition);
      operands.push_back(stmt->operands[1]);
      Intrinsic store = kernel_.arrays[address->as<Address>()->array].bypasses_caches
                            ? Intrinsic::store_lanes_past_caches
                            : Intrinsic::store_lanes;
      if (stmt + 1 != given.end() && interleave(*stmt, stmt[1])) {
        store = Intrinsic::store_lane_pairs;
        operands.push_back((++stmt)->operands[1]);
      }
      block.push_back({Perform{}, {call(store, {}, std::move(operands))}});
    }
  }

  [[nodiscard]] Expr lowered(const Expr& expr) const {
    if (expr->type.lanes == 1) return nullptr;
    const std::vector<Expr>& operands = expr->operands;
    if (expr->as<Load>() && operands[0]->type.lanes > 1) {
      const Expr condition = operands.size() > 1 ? operands[1] : nullptr;
      std::vector<Expr> given = access(operands[0], condition);
      given.push_back(integer(readable(operands[0], guard_of(condition))));
      return call(Intrinsic::load_lanes, expr->type, std::move(given));
    }
    if (const auto* affine = expr->as<Affine>()) return ramp(affine->index, expr->type);
    if (const auto* test = expr->as<Holds>()) return mask(test->guard, expr->type.lanes);
    return nullptr;
  }

 private:
  static bool is_lane_store(const Stmt& stmt) {
    return stmt.as<Store>() && stmt.operands[0]->type.lanes > 1;
  }

  // The elements that lanes outside the guard may load too. Others may be storing to a written
  // array.
  [[nodiscard]] Index readable(const Expr& address, const Guard& guard) const {
    const Array& array = kernel_.arrays[address->as<Address>()->array];
    const bool cuts_lanes = std::ranges::any_of(
        guard.conditions(), [&](const IndexExpr& one) { return lane_in(one, kernel_) >= 0; });
    return cuts_lanes && !array.is_written ? array.size : 0;
  }

  // As the stores of complex numbers' two parts do.
  [[nodiscard]] bool interleave(const Stmt& first, const Stmt& second) const {
    if (!is_lane_store(second)) return false;
    const Expr &even = first.operands[0], &odd = second.operands[0];
    const IndexExpr& element = element_of(even);
    return element.coefficient(lane_in(element, kernel_)) == 2 && element_of(odd) == element + 1 &&
           even->as<Address>()->array == odd->as<Address>()->array &&
           guard_of(first.condition) == guard_of(second.condition);
  }

  [[nodiscard]] std::pair<Expr, Expr> lanes_where(const Guard& guard, Index lanes) const {
    int lane = -1;
    for (const IndexExpr& condition : guard.conditions())
      lane = std::max(lane, lane_in(condition, kernel_));
    auto [begin, end, uniform] = solve(guard, lane, lanes);
    if (!end) end = integer(lanes);
    return {begin ? begin : integer(0),
            uniform.always() ? end : select(holds(uniform), end, integer(0))};
  }

  [[nodiscard]] std::vector<Expr> access(const Expr& from, const Expr& condition) const {
    const IndexExpr& element = element_of(from);
    const int lane = lane_in(element, kernel_);
    const auto [begin, end] = lanes_where(guard_of(condition), from->type.lanes);
    return {address(from->as<Address>()->array, at_zero(element, lane, from->type.lanes)),
            integer(element.coefficient(lane)), begin, end};
  }

  static Expr lane_numbers(Type type) {
    std::vector<Expr> numbers;
    for (Index lane = 0; lane < type.lanes; ++lane) numbers.push_back(number(type.element, {lane}));
    return pack(std::move(numbers));
  }

  [[nodiscard]] Expr ramp(const IndexExpr& value, Type type) const {
    const int lane = lane_in(value, kernel_);
    const Expr step = number(type.element, {value.coefficient(lane)});
    const Expr first = cast(type.element, index(at_zero(value, lane, type.lanes)));
    return arithmetic(Op::add,
                      arithmetic(Op::multiply, lane_numbers(type), broadcast(step, type.lanes)),
                      broadcast(first, type.lanes));
  }

  [[nodiscard]] Expr mask(const Guard& guard, Index lanes) const {
    const auto [begin, end] = lanes_where(guard, lanes);
    const auto clamped = [&](const Expr& bound) {
      const Expr least = arithmetic(Op::maximum, cast(i64, bound), integer(0));
      return broadcast(cast(i32, arithmetic(Op::minimum, least, integer(lanes))), lanes);
    };
    const Expr numbers = lane_numbers({i32, lanes});
    return apply(Op::bit_and, {boolean, lanes},
                 {arithmetic(Op::less_equal, clamped(begin), numbers),
                  arithmetic(Op::less, numbers, clamped(end))});
  }

  const Kernel& kernel_;
};

}  // namespace

void lower_lanes(Kernel& kernel) {
  if (std::ranges::none_of(kernel.variables, &Variable::is_lane)) return;
  LaneLowering lowering(kernel);
  lowering.lower(kernel.body);
  rewrite(kernel.body, [&](const Expr& expr) { return lowering.lowered(expr); });
}

}  // namespace tilewright::detail::ir
