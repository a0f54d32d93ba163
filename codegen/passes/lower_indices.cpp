#include <algorithm>
#include <map>

#include "codegen/ir/index_arithmetic.hpp"
#include "codegen/passes/passes.hpp"

namespace tilewright::detail::ir {
namespace {

bool is_true(const Expr& condition) {
  return condition->as<Holds>() && condition->as<Holds>()->guard.always();
}

bool is_plain(const Expr& expr) { return expr->as<Use>() || expr->as<Number>(); }

class IndexLowering : IndexArithmetic {
 public:
  explicit IndexLowering(Kernel& kernel) : IndexArithmetic(kernel), kernel_(kernel) {}

  void lower(Block& block) {
    scopes_.push_back({&block, {}});
    Block given = std::exchange(block, {});
    block.reserve(2 * given.size());
    for (Stmt& stmt : given) {
      if (stmt.condition)
        stmt.condition = is_true(stmt.condition) ? nullptr : lowered(stmt.condition);
      for (Expr& operand : stmt.operands)
        operand = lowered(operand, stmt.as<Loop>() ? Number::Role::none : Number::Role::offset);
      if (!stmt.body.empty()) lower(stmt.body);
      block.push_back(std::move(stmt));
    }
    scopes_.pop_back();
  }

 private:
  Expr lowered(const Expr& expr, Number::Role role = Number::Role::offset, bool is_wide = false) {
    if (const auto* affine = expr->as<Affine>())
      return sum(affine->index, is_wide ? i64 : expr->type.element, role);
    if (const auto* guard = expr->as<Holds>()) return test(guard->guard);
    if (std::ranges::all_of(expr->operands, is_plain)) return expr;

    const auto* address = expr->as<Address>();
    const bool is_global = address && kernel_.arrays[address->array].space == Space::global;
    if (address && !is_global) role = Number::Role::none;
    // A CPU's local memory has addresses like any other.
    const bool is_wide_here =
        address && kernel_.has_wide_addresses && (is_global || kernel_.group_size == 1);
    std::vector<Expr> operands = expr->operands;
    if (expr->as<Load>() && is_true(operands.back())) operands.pop_back();
    for (Expr& operand : operands) operand = lowered(operand, role, is_wide_here);
    return operands == expr->operands ? expr : with_operands(expr, std::move(operands));
  }

  // It cannot fail, so it may be computed before the condition of the statement that needs it.
  Expr division(const IndexExpr::Term& term) override {
    const IndexExpr key = IndexExpr::of({1, term.atom});
    for (const OpenScope& scope : scopes_) {
      const auto found = scope.divisions.find(key);
      if (found != scope.divisions.end()) return found->second;
    }
    const Expr value = IndexArithmetic::division(term);
    const int variable = kernel_.add(Variable{"i", {index_type(term.atom->bounds.max)}});
    scopes_.back().block->push_back({Let{variable}, {value}});
    return scopes_.back().divisions[key] = kernel_.use(variable);
  }

  struct OpenScope {
    Block* block;
    std::map<IndexExpr, Expr> divisions;
  };

  Kernel& kernel_;
  std::vector<OpenScope> scopes_;
};

}  // namespace

void lower_indices(Kernel& kernel) { IndexLowering(kernel).lower(kernel.body); }

}  // namespace tilewright::detail::ir
