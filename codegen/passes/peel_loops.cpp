// Guards cost a CPU more than the arithmetic that they protect, and they fail only at the edges. So
// a loop runs twice: with them for its ends, and without them for its middle. One with many guards
// has a third copy for the rows at an edge, and the ends of other rows only mask their lanes. A
// kernel of several such loops would compile too slowly, so there each must ask for it. A GPU's
// loop with barriers loses only the guards that are the same for the whole group.
#include <algorithm>
#include <optional>
#include <set>

#include "codegen/passes/passes.hpp"
#include "codegen/passes/solve.hpp"
#include "graph/stage/loops.hpp"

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

// The variables whose values may differ among the work-items of a group.
std::set<int> divergent_variables(const Kernel& kernel) {
  std::set<int> divergent;
  const auto uses_one = [&](const IndexExpr& index) {
    return std::ranges::any_of(divergent, [&](int variable) { return index.uses_loop(variable); });
  };
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    const auto* let = stmt.as<Let>();
    const auto* loop = stmt.as<Loop>();
    if (!let && !loop) return;
    bool diverges = let && kernel.variables[let->variable].is_mutable;
    for (const Expr& operand : stmt.operands) {
      for_each_node(operand, [&](const ExprNode& node) {
        diverges |= node.is(Intrinsic::local_id) || node.as<Load>() || node.as<Holds>() ||
                    (node.as<Use>() && divergent.contains(node.as<Use>()->variable)) ||
                    (node.as<Affine>() && uses_one(node.as<Affine>()->index));
      });
    }
    if (diverges) divergent.insert(let ? let->variable : loop->counter);
  });
  return divergent;
}

struct Surroundings {
  bool has_room;          // for a third copy of the loop
  std::set<int> unknown;  // variables that must not decide which copy runs
};

// What the middle of a loop takes for granted.
class Assumptions {
 public:
  Assumptions(const Stmt& loop, const Kernel& kernel, const Surroundings& around)
      : loop_(*loop.as<Loop>()), kernel_(kernel), inner_(around.unknown) {
    for_each_stmt(loop.body, [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<Let>()) inner_.insert(let->variable);
      if (const auto* nested = stmt.as<Loop>()) inner_.insert(nested->counter);
    });
    std::set<Guard> guards;
    for_each_node(loop.body, [&](const ExprNode& node) {
      if (const auto* test = node.as<Holds>()) guards.insert(test->guard);
    });
    for (const Guard& guard : guards) assume_usual_outcome(guard);
    for (const IndexExpr& condition : holding_.conditions()) {
      if (is_invariant(condition)) of_row_.require(condition);
    }
    constexpr std::size_t many_guards = 8;
    sets_rows_apart_ = loop_.peels_rows || (around.has_room && guards.size() >= many_guards);
    if (!sets_rows_apart_) return;
    for_each_node(loop.body, [&](const ExprNode& node) {
      if (const std::optional<Guard> safe = whole_vectors_exist(node)) of_row_.require(*safe);
    });
  }

  [[nodiscard]] bool sets_rows_apart() const { return sets_rows_apart_; }

  [[nodiscard]] bool are_useful() const {
    return !holding_.never() && !of_row_.never() && !(holding_.always() && failing_.empty());
  }

  // Whether those that are the same in all iterations are right.
  [[nodiscard]] Expr suit_row() const {
    Expr suits = holds(of_row_);
    for (const Guard& guard : failing_)
      suits = arithmetic(Op::bit_and, suits, arithmetic(Op::bit_not, holds(guard)));
    return suits;
  }

  // In such a row, the first iteration in which they are right in every lane, and the end of those.
  [[nodiscard]] std::pair<Expr, Expr> iterations() const {
    Guard in_every_lane;
    for (const IndexExpr& condition : holding_.conditions())
      in_every_lane.require(in_worst_lane(condition));
    const auto [begin, end, rest] = solve(in_every_lane, loop_.counter, loop_.extent);
    const Expr none = integer(0), all = integer(loop_.extent);
    return {begin ? arithmetic(Op::maximum, none, begin) : none,
            select(holds(rest), end ? arithmetic(Op::minimum, all, end) : all, none)};
  }

  void simplify_middle(Block& body) const { decide_guards(body, holding_); }

  void simplify_ends(Block& body) const {
    decide_guards(body, of_row_);
    rewrite(body, [&](const Expr& expr) -> Expr {
      const std::optional<Guard> safe = whole_vectors_exist(*expr);
      if (!safe || !of_row_.implies(*safe)) return nullptr;
      const Expr wanted = make(expr->operands[1]->content, {boolean, expr->type.lanes});
      return select(wanted, load(expr->type, expr->operands[0]), zero(expr->type));
    });
  }

 private:
  [[nodiscard]] bool is_known_before(const IndexExpr& index) const {
    return !divides_loop(index, loop_.counter) && !has_data(Access{.index = {index}}) &&
           std::ranges::none_of(inner_, [&](int variable) { return index.uses_loop(variable); });
  }

  [[nodiscard]] bool is_invariant(const IndexExpr& condition) const {
    return !condition.uses_loop(loop_.counter) && lane_in(condition, kernel_) < 0;
  }

  void assume_usual_outcome(const Guard& guard) {
    Guard invariant, usual;
    for (const IndexExpr& condition : guard.conditions()) {
      if (!is_known_before(condition)) continue;
      if (is_invariant(condition)) invariant.require(condition);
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

  [[nodiscard]] Guard undecided(const Guard& guard, const Guard& known) const {
    Guard rest;
    Guard both = known;
    both.require(guard);
    if (both.never() ||
        std::ranges::any_of(failing_, [&](const Guard& other) { return guard.implies(other); }))
      rest.require(-1);
    for (const IndexExpr& condition : guard.conditions()) {
      Guard one;
      one.require(condition);
      if (!known.implies(one)) rest.require(condition);
    }
    return rest;
  }

  void decide_guards(Block& body, const Guard& known) const {
    rewrite(body, [&](const Expr& expr) -> Expr {
      const auto* test = expr->as<Holds>();
      return test ? make(Holds{undecided(test->guard, known)}, expr->type) : nullptr;
    });
  }

  // For a load of some lanes: when all its lanes lie in the array, in every iteration. Nothing if
  // that is unusual, or others may be storing there.
  [[nodiscard]] std::optional<Guard> whole_vectors_exist(const ExprNode& node) const {
    if (!node.as<Load>() || node.operands.size() < 2 || node.operands[0]->type.lanes == 1 ||
        size_of(node.type.element) < 4)
      return std::nullopt;
    const Array& array = kernel_.arrays[node.operands[0]->as<Address>()->array];
    const IndexExpr& element = node.operands[0]->operands[0]->as<Affine>()->index;
    const Guard wanted = undecided(node.operands[1]->as<Holds>()->guard, of_row_);
    if (array.is_written || wanted.always() || wanted.never() || !is_known_before(element))
      return std::nullopt;
    Guard safe;
    for (const IndexExpr& margin : {element, IndexExpr(array.size - 1) - element}) {
      const IndexExpr least = at_worst(in_worst_lane(margin), loop_.counter, loop_.extent);
      if (least.bounds().max < -16 * least.bounds().min) return std::nullopt;
      safe.require(least);
    }
    return safe;
  }

  static IndexExpr at_worst(const IndexExpr& condition, int variable, Index extent) {
    return at_zero(condition, variable, extent) +
           std::min<Index>(condition.coefficient(variable), 0) * (extent - 1);
  }

  [[nodiscard]] IndexExpr in_worst_lane(const IndexExpr& condition) const {
    const int lane = lane_in(condition, kernel_);
    return lane < 0 ? condition : at_worst(condition, lane, kernel_.variables[lane].type.lanes);
  }

  Loop loop_;
  const Kernel& kernel_;
  std::set<int> inner_;     // variables that are unknown before the loop
  Guard holding_, of_row_;  // the second is what does not depend on the iteration
  bool sets_rows_apart_ = false;
  std::set<Guard> failing_;
};

// The iterations keep their order, which a core's prefetcher needs:
//   for (side = 0; side < 2; ++side) { the head, or else the tail; after the head, the middle }
void peel(Stmt loop, const Assumptions& usual, Kernel& kernel, Block& into) {
  const int counter = loop.as<Loop>()->counter;
  const auto let = [&](const char* name, const Expr& value) {
    const int variable = kernel.add(Variable{name, kernel.variables[counter].type});
    into.push_back({Let{variable}, {value}});
    return kernel.use(variable);
  };
  const auto [begin, end] = usual.iterations();
  const Expr suits = usual.suit_row(), none = integer(0), all = loop.operands[1];
  // The middle starts and ends with a whole turn of the driver's unrolling. A ring's index is then
  // still a constant in each copy.
  const Index turn = ceil_power(std::max<Index>(loop.as<Loop>()->driver_unrolls, 1));
  const auto whole_turns = [&](const Expr& count) {
    const Type type = kernel.variables[counter].type;
    return turn == 1 ? count
                     : apply(Op::bit_and, type, {cast(type.element, count), integer(-turn)});
  };
  const Expr late_begin = turn == 1 ? begin : arithmetic(Op::add, begin, integer(turn - 1));
  const Expr first = let("first", whole_turns(arithmetic(Op::minimum, late_begin, all)));
  const Expr past =
      let("end", whole_turns(select(suits, arithmetic(Op::maximum, end, first), first)));
  const int side = kernel.add(Variable{"side", {i32}, true});
  const Expr is_head = arithmetic(Op::equal, kernel.use(side), none);
  Stmt ends = loop, middle = loop;
  if (turn > 1) std::get<Loop>(ends.action).driver_unrolls = 1;
  ends.operands = {select(is_head, none, past), select(is_head, first, all)};
  middle.operands = {first, select(is_head, past, first)};
  usual.simplify_middle(middle.body);
  Expr sides = integer(2);
  if (usual.sets_rows_apart()) {
    usual.simplify_ends(ends.body);
    loop.operands[1] = select(suits, none, all);
    sides = select(suits, sides, none);
    into.push_back(std::move(loop));
  }
  into.push_back({Loop{.counter = side, .extent = 2, .driver_unrolls = 1},
                  {none, sides},
                  nullptr,
                  {std::move(ends), std::move(middle)}});
}

void peel_in(Block& block, Kernel& kernel, const Surroundings& around) {
  for (Stmt& stmt : block) peel_in(stmt.body, kernel, around);
  if (std::ranges::none_of(block, &Stmt::as<Loop>)) return;
  for (Stmt& stmt : std::exchange(block, {})) {
    if (auto* loop = std::get_if<Loop>(&stmt.action);
        loop && std::exchange(loop->is_peeled, false)) {
      if (const Assumptions usual(stmt, kernel, around); usual.are_useful()) {
        peel(std::move(stmt), usual, kernel, block);
        continue;
      }
    }
    block.push_back(std::move(stmt));
  }
}

}  // namespace

void peel_loops(Kernel& kernel) {
  int loops = 0;
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    if (stmt.as<Loop>() && stmt.as<Loop>()->is_peeled) ++loops;
  });
  if (loops == 0) return;
  peel_in(kernel.body, kernel,
          kernel.has_barriers() ? Surroundings{false, divergent_variables(kernel)}
                                : Surroundings{loops == 1, {}});
}

}  // namespace tilewright::detail::ir
