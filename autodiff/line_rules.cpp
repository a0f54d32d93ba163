// The derivatives of reductions, running totals, sorts, transforms and scans. None divides by a
// factor, which may be zero.
#include <algorithm>

#include "autodiff/pull_back.hpp"
#include "graph/node/loop_body.hpp"
#include "graph/node/substitute.hpp"
#include "ops/window.hpp"

namespace tilewright::detail {
namespace {

// Each step's predecessor in the direction of a scan, with `edge` before the first.
Tensor one_step_before(const Tensor& x, int axis, bool reverse, const Tensor& edge) {
  return filled_stretch(x, axis, reverse ? 1 : -1, x.shape()[axis], edge, edge);
}

// For each element, the product of the others along the axis.
Tensor product_of_others(const Tensor& x, int axis) {
  const Tensor one = cast(1, x.dtype());
  return one_step_before(cumprod(x, axis), axis, false, one) *
         one_step_before(cumprod(x.reverse(axis), axis).reverse(axis), axis, true, one);
}

Tensor through_running_product(const Tensor& x, const Tensor& products, const Tensor& cotangent,
                               int axis) {
  const Tensor one = cast(1, x.dtype());
  const auto step = [](const Tensors& later, const Tensors& at) {
    return Tensors{at[0] + at[1] * later[0]};
  };
  const Tensors inputs{cotangent, one_step_before(x, axis, true, one)};
  return scan(step, {one - 1}, inputs, axis, true)[0] * one_step_before(products, axis, false, one);
}

Tensor through_sort(const NodePtr& node, const Tensor& cotangent) {
  Sort order = *node->as<Sort>();
  order.gives_positions = true;
  const Shape& shape = node->inputs[0]->shape;
  Tensors origin;
  for (int axis = 0; axis < std::ssize(shape); ++axis) origin.push_back(iota(node->shape, axis));
  origin[order.axis] = tensor_of(make_node("grad", order, i64, node->shape, node->inputs));
  return scatter(full(node->dtype, shape, 0), origin, cotangent);
}

// A new node with the same value, which nothing else uses.
NodePtr alias_of(const Tensor& x) {
  return make_node("grad", Annotation{}, x.dtype(), x.shape(), {node_of("grad", x)});
}

// The cotangents of a scan's states are a scan the other way. Once they are known, every step is
// differentiated at once for all that it took from outside.
class ScanRule {
 public:
  ScanRule(const NodePtr& node, PullBack& pull)
      : node_(node),
        scan_(*node->as<Scan>()),
        pull_(pull),
        body_(body_of(*node)),
        states_(static_cast<int>(states_of(*node))) {
    for (int slot = 0; slot < states_; ++slot) {
      const Tensor initial = tensor_of(node->inputs[slot]);
      Scan sibling = scan_;
      sibling.slot = slot;
      const Tensor after =
          tensor_of(make_node(pull.op, sibling, initial.dtype(), node->shape, node->inputs));
      before_.push_back(
          one_step_before(after, scan_.axis, scan_.reverse, initial.expand_dims(scan_.axis)));
      if (kind_of(initial.dtype()) >= Kind::real) slots_.push_back(slot);
    }
  }

  void pull(const std::map<int, Tensor>& given) {
    Tensors inputs = before_, zeros;
    for (const int slot : slots_) {
      zeros.push_back(cast(0, before_[slot].dtype()));
      inputs.push_back(given.contains(slot) ? given.at(slot)
                                            : zeros.back().broadcast_to(node_->shape));
    }
    for (const NodePtr& open : body_.open) {
      if (open->as<Current>()) inputs.push_back(tensor_of(open->inputs[0]));
    }
    const Tensors carried = scan(std::bind_front(&ScanRule::step_back, this), zeros, inputs,
                                 scan_.axis, !scan_.reverse);

    Tensors whole;  // the cotangents of the state after each step
    for (std::size_t at = 0; at < slots_.size(); ++at) {
      pull_.add(node_->inputs[slots_[at]], carried[at].index(scan_.axis, scan_.reverse ? -1 : 0));
      whole.push_back(inputs[states_ + at] +
                      one_step_before(carried[at], scan_.axis, !scan_.reverse, zeros[at]));
    }
    pull_to_operands(whole);
  }

 private:
  [[nodiscard]] const NodePtr& next(int slot) const { return node_->inputs[states_ + slot]; }
  [[nodiscard]] bool is_own_state(const Node& open) const {
    return open.as<State>() && open.as<State>()->level == scan_.level;
  }

  [[nodiscard]] Cotangents pull_to(const Cotangents& seeds,
                                   const std::vector<NodePtr>& leaves) const {
    const NodeTest is_leaf = [&](const NodePtr& node) {
      return std::ranges::count(leaves, node) > 0;
    };
    return PullBack(pull_.op, seeds, is_leaf, is_leaf).cotangents();
  }

  // `at` has the states before the step, the given cotangents, and the step's own inputs.
  [[nodiscard]] Tensors step_back(const Tensors& later, const Tensors& at) const {
    std::vector<NodePtr> leaves(states_);
    std::transform(at.begin(), at.begin() + states_, leaves.begin(), alias_of);
    Substitution step;
    for (auto current = at.begin() + states_ + std::ssize(slots_);
         const NodePtr& open : body_.open) {
      if (is_own_state(*open)) step.replace(open, leaves[open->as<State>()->slot]);
      if (open->as<Current>()) step.replace(open, node_of("grad", *current++));
    }
    Cotangents seeds;
    for (std::size_t one = 0; one < slots_.size(); ++one)
      accumulate(seeds, step(next(slots_[one])), later[one] + at[states_ + one]);
    const Cotangents found = pull_to(seeds, leaves);
    Tensors earlier;
    for (const int slot : slots_)
      earlier.push_back(found.contains(leaves[slot]) ? found.at(leaves[slot]) : Tensor(0));
    return earlier;
  }

  void pull_to_operands(const Tensors& whole) {
    std::vector<NodePtr> leaves;
    std::map<NodePtr, NodePtr>
        copies;  // of an operand: its alias; of an open node: it at all steps
    for (const NodePtr& operand : body_.operands)
      leaves.push_back(copies[operand] = alias_of(tensor_of(operand)));
    const auto at_all_steps = [&](const NodePtr& node) {
      const Tensor copy = tensor_of(copies.at(node));
      return node_of(
          "grad", node->open != 0 ? copy : copy.expand_dims(scan_.axis).broadcast_to(node_->shape));
    };
    for (const NodePtr& open : body_.open) {
      std::vector<NodePtr> inputs;
      for (const NodePtr& input : open->inputs) {
        const bool is_whole = open->as<Current>() || (open->as<Take>() && inputs.empty());
        inputs.push_back(is_whole ? copies.at(input) : at_all_steps(input));
      }
      copies[open] = is_own_state(*open) ? node_of("grad", before_[open->as<State>()->slot])
                     : open->as<Current>()
                         ? inputs[0]
                         : make_node("grad", open->primitive, open->dtype, node_->shape, inputs);
    }
    Cotangents seeds;
    for (std::size_t at = 0; at < slots_.size(); ++at)
      accumulate(seeds, at_all_steps(next(slots_[at])), whole[at]);
    std::erase_if(leaves, [&](const NodePtr& leaf) { return !pull_.is_active(leaf->inputs[0]); });
    const Cotangents found = pull_to(seeds, leaves);
    for (const NodePtr& leaf : leaves) {
      if (found.contains(leaf)) pull_.add(leaf->inputs[0], found.at(leaf));
    }
  }

  const NodePtr& node_;
  Scan scan_;
  PullBack& pull_;
  LoopBody body_;
  int states_;
  std::vector<int> slots_;  // of the real and complex states
  Tensors before_;          // [slot]: the state before each step
};

}  // namespace

Tensor through_reduction(const NodePtr& node, const Tensor& cotangent) {
  const auto& [combiner, axes] = *node->as<Reduce>();
  const Tensor x = tensor_of(node->inputs[0]);
  Shape with_ones = x.shape();
  for (const int axis : axes) with_ones[axis] = 1;
  Tensor spread = cotangent.reshape(with_ones);
  if (combiner == Op::add) return spread;
  if (combiner != Op::multiply) {
    const Tensor wins = equal(x, tensor_of(node).reshape(with_ones)) | isnan(x);
    return where(wins, spread / cast(sum(wins, axes, true), x.dtype()), 0);
  }
  // As if the axes were reduced one after the other.
  Tensor rest = x;
  for (const int axis : axes) {
    spread = spread * product_of_others(rest, axis);
    rest = prod(rest, {axis}, true);
  }
  return spread;
}

Tensor through_line_op(const NodePtr& node, const Tensor& cotangent) {
  const Tensor x = tensor_of(node->inputs[0]);
  const int axis = line_axis_of(*node);
  if (node->as<Sort>()) return through_sort(node, cotangent);
  if (const auto* fourier = node->as<Fourier>()) {
    const Tensor all = stretch("grad", cotangent, axis, 0, x.shape()[axis]);
    return tensor_of(make_node("grad", Fourier{axis, !fourier->inverse}, x.dtype(), x.shape(),
                               {node_of("grad", all)}));
  }
  if (node->as<Prefix>()->combiner == Op::add)
    return cumsum(cotangent.reverse(axis), axis).reverse(axis);
  return through_running_product(x, tensor_of(node), cotangent, axis);
}

void through_scan(const NodePtr& node, const Tensor& cotangent, PullBack& pull) {
  std::map<int, Tensor> given = pull.take_from_siblings(node);
  given.emplace(node->as<Scan>()->slot, cotangent);
  ScanRule(node, pull).pull(given);
}

}  // namespace tilewright::detail
