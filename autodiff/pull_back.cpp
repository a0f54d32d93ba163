#include "autodiff/pull_back.hpp"

#include <algorithm>

namespace tilewright::detail {
namespace {

// Padding needs no cotangent, so a convolution's gradient need not be computed there.
Box active_part(const NodePtr& padded, const PullBack& pull) {
  Box box = Box::whole(padded->shape);
  for (const Node* node = padded.get(); node->as<Concat>();) {
    const auto is_active = [&](const NodePtr& input) { return pull.is_active(input); };
    if (std::ranges::count_if(node->inputs, is_active) != 1) break;
    const int axis = node->as<Concat>()->axis;
    auto input = node->inputs.begin();
    for (; !is_active(*input); ++input) box.begin[axis] += (*input)->shape[axis];
    node = input->get();
    box.end[axis] = box.begin[axis] + node->shape[axis];
  }
  return box;
}

// Of several values for one place, only the last stays.
Tensor kept_values(const Node& node, const Tensor& taken) {
  const int axis = node.as<Scatter>()->axis;
  const Tensor indices = tensor_of(node.inputs[1]);
  if (node.as<Scatter>()->adds || indices.size() == 1) return taken;
  const Tensor number = iota({indices.size()}, 0).reshape(indices.shape());
  const Tensor last = take(scatter(full(i64, {node.shape[axis]}, 0), indices, number), indices);
  Shape aligned = indices.shape();
  aligned.resize(taken.ndim() - axis, 1);
  return where(equal(last, number).reshape(aligned), taken, 0);
}

}  // namespace

bool passes_derivative(const Node& node, std::size_t input) {
  if (kind_of(node.dtype) < Kind::real || kind_of(node.inputs[input]->dtype) < Kind::real)
    return false;
  if (const auto* annotation = node.as<Annotation>()) return !annotation->stops_gradient;
  const auto* function = node.as<Elementwise>();
  return !function || (class_of(function->op) != OpClass::rounding &&
                       (function->op != Op::copysign || input == 0));
}

void accumulate(Cotangents& cotangents, const NodePtr& node, const Tensor& more) {
  const Tensor typed = cast(more, node->dtype).broadcast_to(node->shape);
  const auto [entry, is_new] = cotangents.try_emplace(node, typed);
  if (!is_new) entry->second = entry->second + typed;
}

PullBack::PullBack(std::string_view caller, const Cotangents& seeds, const NodeTest& is_source,
                   const NodeTest& is_leaf)
    : op(caller) {
  std::vector<NodePtr> roots;
  for (const auto& [root, seed] : seeds) roots.push_back(root);
  for (const NodePtr& node : in_order(roots)) {
    bool varies = is_source(node);
    for (std::size_t at = 0; at < node->inputs.size(); ++at)
      varies = varies || (is_active(node->inputs[at]) && passes_derivative(*node, at));
    if (varies && node->size() > 0) active_.insert(node.get());
  }
  for (const auto& [root, seed] : seeds) add(root, seed);
  while (!pending_.empty()) {
    const auto last = pending_.extract(std::prev(pending_.end()));
    accumulate(complete_, last.key(), last.mapped());
    if (!last.key()->inputs.empty() && !is_leaf(last.key())) pull(last.key(), last.mapped());
  }
}

void PullBack::add(const NodePtr& node, const Tensor& cotangent) {
  if (is_active(node)) accumulate(pending_, node, cotangent);
}

std::map<int, Tensor> PullBack::take_from_siblings(const NodePtr& scan) {
  std::map<int, Tensor> taken;
  std::erase_if(pending_, [&](const Cotangents::value_type& entry) {
    const auto& [other, cotangent] = entry;
    const Scan *own = scan->as<Scan>(), *its = other->template as<Scan>();
    if (!its || other->inputs != scan->inputs || other->shape != scan->shape ||
        its->axis != own->axis || its->reverse != own->reverse || its->slot == own->slot ||
        !taken.emplace(its->slot, cotangent).second)
      return false;
    accumulate(complete_, other, cotangent);
    return true;
  });
  return taken;
}

void PullBack::pull(const NodePtr& node, const Tensor& cotangent) {
  const std::vector<NodePtr>& inputs = node->inputs;
  const auto wants = [&](std::size_t at) {
    return is_active(inputs[at]) && passes_derivative(*node, at);
  };
  const auto fail_without_rule = [&](std::string_view name) {
    fail("{}: {} has no derivative; put stop_gradient around it, or use ops that have one", op,
         name);
  };
  if (node->as<Scan>()) return through_scan(node, cotangent, *this);
  Index begin = 0;
  for (std::size_t at = 0; at < inputs.size(); ++at) {
    const NodePtr& input = inputs[at];
    if (const auto* concat = node->as<Concat>()) {
      begin += input->shape[concat->axis];
      if (wants(at))
        add(input, cotangent.slice(concat->axis, {begin - input->shape[concat->axis], begin}));
    } else if (!wants(at)) {
      continue;
    } else if (const auto* function = node->as<Elementwise>()) {
      const std::optional<Tensor> part = through_elementwise(node, at, cotangent);
      part ? add(input, *part) : fail_without_rule(name_of(function->op));
    } else if (node->as<Restride>()) {
      add(input, through_restride(*node, cotangent, active_part(input, *this)));
    } else if (node->as<Reshape>() || node->as<Annotation>()) {
      add(input, cotangent.reshape(input->shape));
    } else if (node->as<Reduce>()) {
      add(input, through_reduction(node, cotangent));
    } else if (const auto* lookup = node->as<Take>()) {
      add(input, scatter_add(full(input->dtype, input->shape, 0), tensor_of(inputs[1]), cotangent,
                             lookup->axis));
    } else if (const auto* update = node->as<Scatter>()) {
      const Tensor indices = tensor_of(inputs[1]);
      add(input, at > 0         ? kept_values(*node, take(cotangent, indices, update->axis))
                 : update->adds ? cotangent
                                : scatter(cotangent, indices, 0, update->axis));
    } else if (node->as<Iterate>()) {
      fail_without_rule("iterate");
    } else {
      add(input, through_line_op(node, cotangent));
    }
  }
}

}  // namespace tilewright::detail
