#include <algorithm>
#include <numeric>

#include "graph/stage/index_expr.hpp"

namespace tilewright::detail {
namespace {

// The same condition with coprime coefficients, and without a division where that is all it has.
IndexExpr normalised(const IndexExpr& condition) {
  Index factor = 0;
  for (const auto& term : condition.terms()) factor = std::gcd(factor, term.coefficient);
  IndexExpr reduced = condition / factor;
  if (reduced.terms().size() != 1) return reduced;
  const auto& [sign, atom] = reduced.terms().front();
  if (atom->kind != Atom::Kind::quotient) return reduced;
  const Index limit = reduced.constant() * atom->divisor;
  return normalised(sign > 0 ? atom->dividend + limit
                             : IndexExpr(limit + atom->divisor - 1) - atom->dividend);
}

}  // namespace

void Guard::require(const IndexExpr& non_negative) {
  if (never()) return;
  const Bounds bounds = non_negative.bounds();
  if (bounds.min >= 0) return;
  if (bounds.max < 0) {
    conditions_ = {-1};
    return;
  }
  const IndexExpr condition = normalised(non_negative);
  for (const IndexExpr& held : conditions_) {
    if ((condition - held).bounds().min >= 0) return;
    if ((condition + held).bounds().max < 0) {
      conditions_ = {-1};
      return;
    }
  }
  std::erase_if(conditions_,
                [&](const IndexExpr& held) { return (held - condition).bounds().min >= 0; });
  conditions_.insert(std::upper_bound(conditions_.begin(), conditions_.end(), condition),
                     condition);
}

void Guard::require_within(const IndexExpr& index, Index begin, Index end) {
  require(index - begin);
  require(IndexExpr(end - 1) - index);
}

void Guard::require(const Guard& other) {
  for (const IndexExpr& condition : other.conditions_) require(condition);
}

bool Guard::implies(const Guard& other) const {
  Guard both = *this;
  both.require(other);
  return both.conditions_ == conditions_;
}

std::optional<Box> Guard::narrow(Box loops) const {
  if (loops.empty()) return std::nullopt;
  // The second pass lets each condition profit from those after it.
  for (int pass = 0; pass < (conditions_.size() > 1 ? 2 : 1); ++pass) {
    for (const IndexExpr& condition : conditions_) {
      const Index slack = condition.bounds(loops).max;
      if (slack < 0) return std::nullopt;
      for (const auto& [coefficient, atom] : condition.terms()) {
        if (atom->kind != Atom::Kind::loop) continue;
        Index& begin = loops.begin[atom->id];
        Index& end = loops.end[atom->id];
        const Index points = slack / std::abs(coefficient) + 1;
        if (points >= end - begin) continue;
        if (coefficient > 0) {
          begin = end - points;
        } else {
          end = begin + points;
        }
      }
    }
  }
  return loops;
}

Bounds Guard::bounds(const IndexExpr& expr, const Box& loops) const {
  if (always()) return expr.bounds(loops);
  const std::optional<Box> box = narrow(loops);
  return box ? bounds_in_narrowed(expr, *box) : Bounds{0, -1};
}

Bounds Guard::bounds_in_narrowed(const IndexExpr& expr, const Box& loops) const {
  Bounds bounds = expr.bounds(loops);
  if (expr.is_constant() || (expr.terms().size() == 1 && expr.is_affine())) return bounds;
  Index factor = 0;
  for (const auto& term : expr.terms()) factor = std::gcd(factor, term.coefficient);
  for (const IndexExpr& condition : conditions_) {
    bounds.min = std::max(bounds.min, (expr - condition * factor).bounds(loops).min);
    bounds.max = std::min(bounds.max, (expr + condition * factor).bounds(loops).max);
  }
  return bounds;
}

Guard Guard::rewrite(const std::function<IndexExpr(const Atom&)>& replacement) const {
  Guard guard;
  for (const IndexExpr& condition : conditions_) guard.require(condition.rewrite(replacement));
  return guard;
}

Guard undecided(const Guard& guard, const Guard& known) {
  Guard open;
  for (const IndexExpr& condition : guard.conditions()) {
    Guard one;
    one.require(condition);
    if (!known.implies(one)) open.require(condition);
  }
  return open;
}

Branches branches_of(const Guard& guard, const Guard& known) {
  Branches branches{undecided(guard, known), known, known};
  const std::vector<IndexExpr>& open = branches.open.conditions();
  branches.if_yes.require(branches.open);
  if (open.size() <= 1) branches.if_no.require(open.empty() ? -1 : IndexExpr(-1) - open[0]);
  return branches;
}

std::string text(const Guard& guard) {
  if (guard.always()) return "true";
  std::string all;
  for (const IndexExpr& condition : guard.conditions()) {
    const IndexExpr terms = condition - condition.constant();
    const bool falls = !terms.is_constant() && terms.terms().front().coefficient < 0;
    if (!all.empty()) all += " and ";
    all += falls ? text(terms * -1) + " < " + std::to_string(condition.constant() + 1)
                 : text(terms) + " >= " + std::to_string(-condition.constant());
  }
  return all;
}

}  // namespace tilewright::detail
