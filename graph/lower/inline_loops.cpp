// Loops and line ops as values of a stage.
#include <algorithm>
#include <set>

#include "graph/lower/inline.hpp"
#include "graph/node/loop_body.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {
namespace {

int parts_in(const Node& node) { return kind_of(node.dtype) == Kind::complex ? 2 : 1; }

// The two parts of a complex state are carried apart.
int slot_of(int tensor, int part) { return 2 * tensor + part; }

}  // namespace

int Inliner::placeholder(const Formula& formula, const Point& point, int part) {
  const Node& node = *formula.node;
  if (const auto* state = node.as<State>()) {
    return body_.add({.op = Op::state,
                      .type = register_type(node.dtype),
                      .slot = slot_of(state->slot, part),
                      .literal = {state->level}});
  }
  return value(formula.inputs[0], {step_, point.guard}, part);
}

int Inliner::carries(const Formula& loop, const Point& point) {
  // In order, so that a long body needs no deep recursion. What only one part uses is dropped
  // later.
  std::set<int, std::greater<>> open(loop.inputs.begin(), loop.inputs.end());
  for (const int at : open) {
    if (formulas_[at].node->open == 0) continue;
    for (const int input : formulas_[at].inputs) open.insert(input);
  }
  for (auto at = open.rbegin(); at != open.rend(); ++at) {
    const Node& node = *formulas_[*at].node;
    for (int part = 0; node.open != 0 && part < parts_in(node); ++part) value(*at, point, part);
  }

  std::vector<Carried> all;
  const auto states = static_cast<int>(states_of(*loop.node));
  for (int tensor = 0; tensor < states; ++tensor) {
    for (int part = 0; part < parts_in(*loop.node->inputs[tensor]); ++part) {
      all.push_back({slot_of(tensor, part), value(loop.inputs[tensor], point, part),
                     value(loop.inputs[states + tensor], point, part), -1});
    }
  }
  return add_carries(body_, level_of(*loop.node), all);
}

int Inliner::iterated(const Formula& formula, const Point& point, int part) {
  constexpr Index endless = Index{1} << 62;  // a counter can still pass it
  const Iterate& iterate = *formula.node->as<Iterate>();
  const int loop =
      body_.add({.op = Op::iterate,
                 .type = i32,
                 .operands = {carries(formula, point), value(formula.inputs.back(), point, 0), -1},
                 .literal = {std::min(iterate.max_passes, endless)},
                 .access = {.guard = point.guard}});
  return add_result(body_, loop, slot_of(iterate.slot, part), register_type(formula.node->dtype));
}

int Inliner::along_line(const Formula& formula, const Point& point, int part) {
  const Node& node = *formula.node;
  const DType type = register_type(node.dtype);
  if (const auto* scan = node.as<Scan>()) {
    step_ = point.index;
    Point across = point;
    across.index.erase(across.index.begin() + scan->axis);
    return add_result(body_, body_.op(Op::scan, i32, carries(formula, across)),
                      slot_of(scan->slot, part), type);
  }
  std::vector<int> operands = element(formula.inputs[0], point.index, point.guard);
  Value line{.type = body_[operands[0]].type, .operands = {operands[0], -1, -1}};
  if (const auto* prefix = node.as<Prefix>()) {
    Scalar initial = identity_of(prefix->combiner, type);
    if (prefix->combiner == Op::add) initial.real = -0.0;  // which keeps the sign of a first zero
    line.op = Op::prefix;
    line.operands[1] = body_.literal(type, initial);
    line.combiner = prefix->combiner;
  } else if (const auto* sort = node.as<Sort>()) {
    line.op = Op::sort;
    line.slot = sort->descending ? 1 : 0;
    part = sort->gives_positions ? 1 : 0;
  } else {
    // With the two parts swapped on both sides, the forward transform is the inverse one.
    const int swaps = node.as<Fourier>()->inverse ? 1 : 0;
    line.op = Op::fourier;
    line.operands = {operands[swaps], operands[1 - swaps], -1};
    part ^= swaps;
  }
  return add_result(body_, body_.add(line), part, type);
}

}  // namespace tilewright::detail
