// Guards cost a CPU more than the arithmetic that they protect, and they fail only at the edges. So
// a loop runs twice: with them for its ends, and without them for its middle.
#include <algorithm>
#include <set>

#include "codegen/passes/passes.hpp"
#include "codegen/passes/solve.hpp"

namespace tilewright::detail::ir {
namespace {

bool usually_holds(const IndexExpr& condition) {
  const Bounds bounds = condition.bounds();
  return bounds.max >= -2 * bounds.min;
}

// As where a clamped or mirrored boundary takes another neighbour.
bool holds_at_an_edge(const IndexExpr& condition) {
  const Bounds bounds = condition.bounds();
  return 3 * bounds.max < -bounds.min;
}

// Whether two of the conditions leave only a thin slice between them, as a point source's do.
bool seldom_holds(const Guard& guard) {
  for (const IndexExpr& a : guard.conditions()) {
    for (const IndexExpr& b : guard.conditions()) {
      const IndexExpr width = a + b + 1;
      if (width.is_constant() && 8 * width.constant() < a.bounds().max - a.bounds().min)
        return true;
    }
  }
  return false;
}

// What the middle of a loop takes for granted.
class Assumptions {
 public:
  Assumptions(const Stmt& loop, const Kernel& kernel) : loop_(*loop.as<Loop>()), kernel_(kernel) {
    for_each_stmt(loop.body, [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<Let>()) inner_.insert(let->variable);
      if (const auto* nested = stmt.as<Loop>()) inner_.insert(nested->counter);
    });
    std::set<Guard> guards;
    for_each_node(loop.body, [&](const ExprNode& node) {
      if (const auto* test = node.as<Holds>()) guards.insert(test->guard);
    });
    for (const Guard& guard : guards) assume_usual_outcome(guard);
  }

  [[nodiscard]] bool are_useful() const {
    return !holding_.never() && !(holding_.always() && failing_.empty());
  }

  // The first iteration in which they are right in every lane, and the end of those.
  [[nodiscard]] std::pair<Expr, Expr> iterations() const {
    Guard in_every_lane;
    for (const IndexExpr& condition : holding_.conditions())
      in_every_lane.require(in_worst_lane(condition));
    const auto [begin, end, rest] = solve(in_every_lane, loop_.counter, loop_.extent);
    Expr applies = holds(rest);
    for (const Guard& guard : failing_)
      applies = arithmetic(Op::bit_and, applies, arithmetic(Op::bit_not, holds(guard)));
    const Expr none = integer(0), all = integer(loop_.extent);
    return {begin ? arithmetic(Op::maximum, none, begin) : none,
            select(applies, end ? arithmetic(Op::minimum, all, end) : all, none)};
  }

  [[nodiscard]] Guard undecided(const Guard& guard) const {
    Guard rest;
    Guard both = holding_;
    both.require(guard);
    if (both.never() ||
        std::ranges::any_of(failing_, [&](const Guard& other) { return guard.implies(other); }))
      rest.require(-1);
    for (const IndexExpr& condition : guard.conditions()) {
      Guard one;
      one.require(condition);
      if (!holding_.implies(one)) rest.require(condition);
    }
    return rest;
  }

 private:
  void assume_usual_outcome(const Guard& guard) {
    Guard invariant, usual;
    for (const IndexExpr& condition : guard.conditions()) {
      const auto is_used = [&](int variable) { return condition.uses_loop(variable); };
      if (!condition.is_affine() || std::ranges::any_of(inner_, is_used)) continue;
      if (!is_used(loop_.counter) && lane_in(condition, kernel_) < 0) invariant.require(condition);
      if (usually_holds(condition)) usual.require(condition);
      if (guard.conditions().size() == 1 && holds_at_an_edge(condition))
        usual.require(IndexExpr(-1) - condition);
    }
    if (seldom_holds(invariant)) {
      failing_.insert(invariant);
    } else {
      holding_.require(usual);
    }
  }

  [[nodiscard]] IndexExpr in_worst_lane(const IndexExpr& condition) const {
    const int lane = lane_in(condition, kernel_);
    if (lane < 0) return condition;
    const Index lanes = kernel_.variables[lane].type.lanes;
    return at_zero(condition, lane, lanes) +
           std::min<Index>(condition.coefficient(lane), 0) * (lanes - 1);
  }

  Loop loop_;
  const Kernel& kernel_;
  std::set<int> inner_;  // variables that are unknown before the loop
  Guard holding_;
  std::set<Guard> failing_;
};

void peel(Stmt loop, const Assumptions& usual, Kernel& kernel, Block& into) {
  const int counter = loop.as<Loop>()->counter;
  const auto let = [&](const char* name, const Expr& value) {
    const int variable = kernel.add(Variable{name, kernel.variables[counter].type});
    into.push_back({Let{variable}, {value}});
    return kernel.use(variable);
  };
  const auto [begin, end] = usual.iterations();
  const Expr first = let("first", begin), past = let("end", end), iteration = kernel.use(counter);
  const Expr is_at_an_end = arithmetic(Op::bit_or, arithmetic(Op::less, iteration, first),
                                       arithmetic(Op::less_equal, past, iteration));
  into.push_back({loop.action, loop.operands, nullptr, {{Scope{}, {}, is_at_an_end, loop.body}}});

  rewrite(loop.body, [&](const Expr& expr) -> Expr {
    const auto* test = expr->as<Holds>();
    return test ? make(Holds{usual.undecided(test->guard)}, expr->type) : nullptr;
  });
  loop.operands = {first, past};
  into.push_back(std::move(loop));
}

void peel_in(Block& block, Kernel& kernel) {
  for (Stmt& stmt : block) peel_in(stmt.body, kernel);
  if (std::ranges::none_of(block, &Stmt::as<Loop>)) return;
  for (Stmt& stmt : std::exchange(block, {})) {
    if (auto* loop = std::get_if<Loop>(&stmt.action);
        loop && std::exchange(loop->is_peeled, false)) {
      if (const Assumptions usual(stmt, kernel); usual.are_useful()) {
        peel(std::move(stmt), usual, kernel, block);
        continue;
      }
    }
    block.push_back(std::move(stmt));
  }
}

}  // namespace

void peel_loops(Kernel& kernel) { peel_in(kernel.body, kernel); }

}  // namespace tilewright::detail::ir
