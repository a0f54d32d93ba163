// Quasi-affine integer expressions over a stage's loops.
#pragma once

#include <compare>
#include <functional>
#include <memory>

#include "graph/base/box.hpp"

namespace tilewright::detail {

struct Bounds {
  Index min = 0, max = 0;  // both included
};

struct Atom;

// constant + Σ coefficient · atom. Atoms carry their bounds, with which every operation simplifies.
class IndexExpr {
 public:
  struct Term {
    Index coefficient;
    std::shared_ptr<const Atom> atom;
  };

  IndexExpr(Index constant = 0) : constant_(constant) {}
  static IndexExpr loop(int loop, Index extent);   // counts from zero
  static IndexExpr data(int value, Index extent);  // an i64 of the stage's body, in [0, extent)

  [[nodiscard]] Index constant() const { return constant_; }
  [[nodiscard]] const std::vector<Term>& terms() const { return terms_; }  // sorted, none zero
  [[nodiscard]] bool is_constant() const { return terms_.empty(); }
  [[nodiscard]] bool is_affine() const;  // in loops alone
  [[nodiscard]] bool uses_loop(int loop) const;
  [[nodiscard]] Index coefficient(int loop) const;  // outside any division
  [[nodiscard]] Bounds bounds() const;
  [[nodiscard]] Bounds bounds(const Box& loops) const;  // with the loops kept to a box

  // Calls `visit` for every loop and data atom, at any depth.
  void for_each_leaf(const std::function<void(const Atom&)>& visit) const;
  // Puts `replacement(leaf)` in place of each of them.
  [[nodiscard]] IndexExpr rewrite(const std::function<IndexExpr(const Atom&)>& replacement) const;

  friend IndexExpr operator+(const IndexExpr&, const IndexExpr&);
  friend IndexExpr operator*(const IndexExpr&, Index);
  friend IndexExpr operator-(const IndexExpr& a, const IndexExpr& b) { return a + b * -1; }
  friend IndexExpr operator/(const IndexExpr&, Index divisor);  // floors; divisor > 0
  friend IndexExpr operator%(const IndexExpr&, Index divisor);  // in [0, divisor)
  friend std::strong_ordering operator<=>(const IndexExpr&, const IndexExpr&);
  friend bool operator==(const IndexExpr& a, const IndexExpr& b) { return std::is_eq(a <=> b); }

  static IndexExpr of(const Term&);

 private:
  friend struct IndexAlgebra;
  Index constant_ = 0;
  std::vector<Term> terms_;
};

struct Atom {
  enum class Kind { loop, data, quotient, remainder };
  Kind kind;
  int id = 0;  // of the loop or value
  IndexExpr dividend;
  Index divisor = 1;
  Bounds bounds;
};

using Indices = std::vector<IndexExpr>;

Indices loop_indices(const Shape& extents, int first_loop = 0);
IndexExpr flatten(const Indices&, const Shape&);  // row-major
Indices unflatten(const IndexExpr&, const Shape&);
std::optional<Projection> as_projection(const Indices&);  // when each uses one loop at most

// Holds where every condition is >= 0. Conditions that the bounds decide are not kept.
class Guard {
 public:
  void require(const IndexExpr& non_negative);
  void require_within(const IndexExpr&, Index begin, Index end);
  void require(const Guard&);

  [[nodiscard]] const std::vector<IndexExpr>& conditions() const { return conditions_; }
  [[nodiscard]] bool always() const { return conditions_.empty(); }
  [[nodiscard]] bool never() const { return !always() && conditions_.front().is_constant(); }
  [[nodiscard]] bool implies(const Guard&) const;  // false when unsure
  // A box, within `loops`, outside which the guard fails.
  [[nodiscard]] std::optional<Box> narrow(Box loops) const;
  // Of an expression, over the points of `loops` at which the guard holds.
  [[nodiscard]] Bounds bounds(const IndexExpr&, const Box& loops) const;
  [[nodiscard]] Bounds bounds_in_narrowed(const IndexExpr&, const Box& loops) const;
  [[nodiscard]] Guard rewrite(const std::function<IndexExpr(const Atom&)>& replacement) const;

  friend std::strong_ordering operator<=>(const Guard&, const Guard&) = default;

 private:
  std::vector<IndexExpr> conditions_;
};

// The conditions of a guard that `known` does not imply.
Guard undecided(const Guard&, const Guard& known);

// A choice by position, made where `known` holds: what is left to test, and what each side knows.
struct Branches {
  Guard open, if_yes, if_no;
};
Branches branches_of(const Guard&, const Guard& known);

std::string text(const IndexExpr&);  // loops are i0, i1, ...; values are v0, v1, ...
std::string text(const Guard&);

}  // namespace tilewright::detail
