#include "graph/lower/inline.hpp"

#include <algorithm>
#include <limits>
#include <optional>

#include "graph/base/error.hpp"
#include "graph/lower/lower_op.hpp"

namespace tilewright::detail {
namespace {

// Axes are matched in the smallest groups of equal size. An index that a guard keeps in range then
// cannot seem to carry into the axes beside its group.
Indices reshaped(const Indices& index, const Shape& from, const Shape& to) {
  if (product(from) == 0) return Indices(to.size());
  Indices moved;
  for (Index first = 0; moved.size() < to.size();) {
    const auto begin = to.begin() + std::ssize(moved);
    auto end = begin + 1;
    Index last = first;
    for (Index taken = 1, given = *begin; taken != given;) {
      if (taken < given) {
        taken *= from[last++];
      } else {
        given *= *end++;
      }
    }
    const IndexExpr position = flatten({index.begin() + first, index.begin() + last},
                                       {from.begin() + first, from.begin() + last});
    std::ranges::move(unflatten(position, {begin, end}), std::back_inserter(moved));
    first = last;
  }
  return moved;
}

// Where an element of a Restride or Reshape lies in its input.
Indices index_in_input(const Node& view, const Indices& index) {
  const auto* restride = view.as<Restride>();
  if (!restride) return reshaped(index, view.shape, view.inputs[0]->shape);
  Indices moved(restride->offset.begin(), restride->offset.end());
  for (std::size_t to = 0; to < moved.size(); ++to) {
    for (std::size_t from = 0; from < index.size(); ++from) {
      moved[to] = moved[to] + index[from] * restride->matrix[to][from];
    }
  }
  return moved;
}

// An input of a concat that an index may fall into, and when it does.
struct Branch {
  int formula;
  Indices index;
  Guard taken;
};

std::vector<Branch> branches_of(const Formula& concat, const Indices& index, const Guard& guard) {
  const int axis = concat.node->as<Concat>()->axis;
  const Bounds bounds = index[axis].bounds();
  std::vector<Branch> branches;
  const auto after = std::ranges::upper_bound(concat.starts, std::max<Index>(bounds.min, 0));
  for (auto at = after - concat.starts.begin() - 1;
       at < std::ssize(concat.inputs) && concat.starts[at] <= bounds.max; ++at) {
    Branch branch{concat.inputs[at], index, {}};
    branch.taken.require_within(index[axis], concat.starts[at], concat.starts[at + 1]);
    Guard both = guard;
    both.require(branch.taken);
    if (both.never()) continue;
    const bool is_one_deep = concat.starts[at + 1] - concat.starts[at] == 1;
    branch.index[axis] = is_one_deep ? IndexExpr(0) : index[axis] - concat.starts[at];
    branches.push_back(std::move(branch));
  }
  return branches;
}

Guard both(Guard first, const Guard& second) {
  first.require(second);
  return first;
}

std::optional<std::vector<Piece>> find_pieces(const Formulas& formulas, int destination,
                                              Index visits) {
  const Shape& shape = formulas[destination].node->shape;
  std::vector<Piece> pieces;
  std::vector<Branch> pending;
  if (product(shape) > 0) pending.push_back({destination, loop_indices(shape), {}});
  while (!pending.empty()) {
    if (visits-- == 0) return std::nullopt;
    const Branch view = std::move(pending.back());
    pending.pop_back();
    const Formula& formula = formulas[view.formula];
    if (formula.node->is_storage()) {
      if (const auto box = view.taken.narrow(Box::whole(shape))) {
        pieces.push_back({*box, {formula.buffer, view.index, view.taken}});
      }
    } else if (formula.node->as<Concat>()) {
      for (Branch& branch : branches_of(formula, view.index, view.taken)) {
        branch.taken.require(view.taken);
        pending.push_back(std::move(branch));
      }
    } else {
      pending.push_back({formula.inputs[0], index_in_input(*formula.node, view.index), view.taken});
    }
  }
  std::ranges::reverse(pieces);
  return pieces;
}

}  // namespace

std::vector<int> Inliner::element(int formula, const Indices& index, const Guard& guard) {
  std::vector<int> parts{value(formula, {index, guard}, 0)};
  if (kind_of(formulas_[formula].node->dtype) == Kind::complex) {
    parts.push_back(value(formula, {index, guard}, 1));
  }
  return parts;
}

IndexExpr Inliner::position(int formula, const Indices& index, const Guard& guard, Index extent) {
  return IndexExpr::data(body_.add({.op = Op::checked,
                                    .type = i64,
                                    .operands = {value(formula, {index, guard}, 0), -1, -1},
                                    .literal = {.integer = extent},
                                    .access = {.guard = guard}}),
                         extent);
}

int Inliner::value(int formula, const Point& point, int part) {
  const auto [entry, is_new] = known_.try_emplace({formula, part, point});
  if (is_new) entry->second = compute(formulas_[formula], point, part);
  return entry->second;
}

int Inliner::compute(const Formula& formula, const Point& point, int part) {
  const Node& node = *formula.node;
  const DType type = register_type(node.dtype);
  if (formula.buffer >= 0) {
    // A scalar is the same value under every guard.
    if (node.size() == 1)
      return body_.load({formula.buffer, Indices(node.shape.size()), {}}, type, part);
    return body_.load({formula.buffer, point.index, point.guard}, type, part);
  }
  if (const auto* literal = node.as<Literal>()) {
    const Scalar& number = literal->value;
    return body_.literal(type, {number.integer, part == 0 ? number.real : number.imag});
  }
  if (const auto* iota = node.as<Iota>()) return body_.index(point.index[iota->axis]);
  if (node.as<Restride>() || node.as<Reshape>()) {
    return value(formula.inputs[0], {index_in_input(node, point.index), point.guard}, part);
  }
  if (node.as<Annotation>()) return value(formula.inputs[0], point, part);
  if (node.as<Concat>()) return choose_input(formula, point, part);
  if (node.as<Elementwise>()) return elementwise(formula, point, part);
  if (node.as<Reduce>()) return unrolled(formula, point);
  if (node.as<State>() || node.as<Current>()) return placeholder(formula, point, part);
  if (node.as<Iterate>()) return iterated(formula, point, part);
  if (line_axis_of(node) >= 0) return along_line(formula, point, part);

  const auto* take = node.as<Take>();
  invariant(take != nullptr);
  const auto first = point.index.begin() + take->axis;
  const auto last = first + std::ssize(node.inputs[1]->shape);
  Indices source(point.index.begin(), first);
  source.push_back(
      position(formula.inputs[1], {first, last}, point.guard, node.inputs[0]->shape[take->axis]));
  source.insert(source.end(), last, point.index.end());
  return value(formula.inputs[0], {source, point.guard}, part);
}

int Inliner::unrolled(const Formula& reduction, const Point& point) {
  const Node& node = *reduction.node;
  const auto& [combiner, axes] = *node.as<Reduce>();
  const Shape& shape = node.inputs[0]->shape;
  const DType type = register_type(node.dtype);
  int total = body_.literal(type, identity_of(combiner, node.dtype));
  for (Index term = 0; term < product(shape) / node.size(); ++term) {
    Indices index = point.index;
    Index rest = term;
    for (const int axis : axes) {
      index.insert(index.begin() + axis, rest % shape[axis]);
      rest /= shape[axis];
    }
    const int next = value(reduction.inputs[0], {index, point.guard}, 0);
    total = lower_op(body_, combiner, node.dtype, node.dtype, {total, next, -1});
  }
  return total;
}

int Inliner::choose_input(const Formula& concat, const Point& point, int part) {
  std::vector<Branch> branches = branches_of(concat, point.index, point.guard);
  if (branches.empty()) return body_.literal(register_type(concat.node->dtype), {});
  // Padding goes innermost, where a zero folds into the load's own guard.
  std::ranges::stable_partition(branches, [&](const Branch& branch) {
    return formulas_[branch.formula].node->as<Literal>();
  });
  int chosen = -1;
  for (const Branch& branch : branches) {
    const int input = value(branch.formula, {branch.index, both(point.guard, branch.taken)}, part);
    chosen = chosen < 0 ? input : body_.select(branch.taken, input, chosen);
  }
  return chosen;
}

int Inliner::elementwise(const Formula& formula, const Point& point, int part) {
  const Node& node = *formula.node;
  const Op op = node.as<Elementwise>()->op;
  if (op == Op::make_complex) return value(formula.inputs[part], point, 0);
  if (op == Op::real || op == Op::imag) return value(formula.inputs[0], point, op == Op::imag);
  std::array<int, 3> operands{-1, -1, -1};
  for (std::size_t at = 0; at < formula.inputs.size(); ++at) {
    operands[at] = value(formula.inputs[at], point, 0);
  }
  return lower_op(body_, op, node.inputs.back()->dtype, node.dtype, operands);
}

std::vector<Piece> pieces_of(const Formulas& formulas, int destination) {
  return find_pieces(formulas, destination, std::numeric_limits<Index>::max())
      .value_or(std::vector<Piece>());
}

bool finds_pieces_within(const Formulas& formulas, int destination, Index visits) {
  return find_pieces(formulas, destination, visits).has_value();
}

}  // namespace tilewright::detail
