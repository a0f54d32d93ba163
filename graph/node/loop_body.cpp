#include "graph/node/loop_body.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

// What the user wrote to get the node; empty if one element may do that by itself.
std::string_view crossing_op(const Node& node) {
  if (node.as<Restride>() || node.as<Reshape>()) return "a view, a shift or a broadcast";
  if (node.as<Concat>()) return "concat, stack, shift or pad";
  if (node.as<Reduce>()) return "a reduction";
  if (node.as<Scatter>()) return "a scatter";
  if (node.as<Scan>() || node.as<Current>() || node.as<Prefix>()) return "a scan";
  if (node.as<Sort>()) return "a sort";
  return node.as<Fourier>() ? "an FFT" : "";
}

// Whether the loop binds this placeholder as its type says.
bool is_bound(const Node& placeholder, const Node& loop) {
  if (const auto* state = placeholder.as<State>()) {
    return std::cmp_less(state->slot, states_of(loop)) &&
           loop.inputs[state->slot]->dtype == placeholder.dtype;
  }
  return loop.as<Scan>() && placeholder.inputs[0]->shape == loop.shape;
}

}  // namespace

int level_of(const Node& loop) {
  return loop.as<Scan>() ? loop.as<Scan>()->level : loop.as<Iterate>()->level;
}

std::uint32_t open_levels_of(const Node& node) {
  std::uint32_t levels = 0;
  for (const NodePtr& input : node.inputs) levels |= input->open;
  if (const auto* state = node.as<State>()) levels |= 1U << state->level;
  if (const auto* current = node.as<Current>()) levels |= 1U << current->level;
  if (node.as<Iterate>() || node.as<Scan>()) levels &= ~(1U << level_of(node));
  return levels;
}

LoopBody body_of(const Node& loop) {
  LoopBody body;
  std::unordered_set<const Node*> seen;
  const auto visit_inputs = [&](const Node& user) {
    for (const NodePtr& input : user.inputs) {
      if (seen.insert(input.get()).second)
        (input->open != 0 ? body.open : body.operands).push_back(input);
    }
  };
  visit_inputs(loop);
  for (std::size_t next = 0; next < body.open.size();) visit_inputs(*body.open[next++]);
  std::ranges::sort(body.open, {}, &Node::serial);
  return body;
}

void check_body(std::string_view op, const Node& loop) {
  const int level = level_of(loop);
  if (loop.as<Scan>() && loop.open != 0) {
    fail("scan: it uses the state of the loop around it; only iterate may run inside another loop");
  }
  const auto fail_on_stranger = [&] {
    fail("{}: the body uses the state of another loop; use that loop's results", op);
  };
  if (loop.open >> level != 0) fail_on_stranger();
  for (std::size_t slot = 0; slot < states_of(loop); ++slot) {
    if (loop.inputs[slot]->open >> level != 0) fail_on_stranger();
  }
  const Shape& shape = loop.inputs[0]->shape;
  for (const NodePtr& node : body_of(loop).open) {
    const bool is_placeholder =
        node->as<State>() || (node->as<Current>() && !node->inputs[0]->open);
    if (is_placeholder && node->open == 1U << level && !is_bound(*node, loop)) fail_on_stranger();
    if (const std::string_view what = is_placeholder ? "" : crossing_op(*node); !what.empty()) {
      fail(
          "{}: the body gives its state to {}; each element loops by itself, so use only "
          "elementwise ops and the index of take, or loop over whole tensors with repeat",
          op, what);
    }
    if (node->as<Take>() && node->inputs[0]->open != 0) {
      fail("{}: the body takes from its state; the state may only be the index of take", op);
    }
    if (node->shape != shape) {
      fail(
          "{}: the state has the shape {}, but the body makes {} of it; give take an index for "
          "each axis, or broadcast the state first",
          op, text(shape), text(node->shape));
    }
  }
}

void check_closed(std::string_view op, const Node& node) {
  if (node.open == 0) return;
  fail("{}: the tensor is the state inside an iterate or a scan; use what that call returns", op);
}

}  // namespace tilewright::detail
