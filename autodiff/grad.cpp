// The gradient of a formula.
#include <algorithm>
#include <set>

#include <tilewright/derivatives.hpp>
#include "autodiff/checks.hpp"
#include "autodiff/pull_back.hpp"
#include "graph/node/strips.hpp"
#include "graph/node/substitute.hpp"

namespace tilewright {

using namespace detail;

namespace {

bool shows_no_element_twice(const NodePtr& view) {
  Substitution of_variable;
  const Node& input = *view->inputs[0];
  of_variable.replace(view->inputs[0], make_variable(0, "input", input.dtype, input.shape));
  const NodePtr probe = of_variable(view);
  return !find_overlap({&probe, 1});
}

// Views of views, and the parts of a complex number, reach straight past such a node. So its
// gradient is put together from those of its inputs.
bool only_arranges(const NodePtr& node) {
  if (const auto* function = node->as<Elementwise>()) return function->op == Op::make_complex;
  if (node->as<Restride>()) return shows_no_element_twice(node);
  return node->as<Reshape>() || (node->as<Concat>() && is_view_of_variables(node));
}

std::set<NodePtr> sources_of(std::vector<NodePtr> pending) {
  std::set<NodePtr> sources, seen;
  while (!pending.empty()) {
    const NodePtr node = std::move(pending.back());
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    if (only_arranges(node)) {
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    } else {
      sources.insert(node);
    }
  }
  return sources;
}

}  // namespace

Tensors grad(const Tensor& loss, const Tensors& with_respect_to) {
  const NodePtr root = checked_loss("grad", loss);
  std::vector<NodePtr> wanted;
  for (const Tensor& x : with_respect_to) {
    check_differentiable("grad", x);
    const Node& node = *node_of("grad", x);
    if (node.weak || node.as<Literal>()) {
      fail(
          "grad: {} is made of plain numbers, which formulas copy; use a variable, a constant or a "
          "cast",
          name_in_errors(x));
    }
    wanted.push_back(node_of("grad", x));
  }
  const std::set<NodePtr> sources = sources_of(wanted);
  Cotangents seed;
  accumulate(seed, root, 1);
  const PullBack pull(
      "grad", seed, [&](const NodePtr& node) { return sources.contains(node); },
      [](const NodePtr&) { return false; });

  Tensors gradients;
  for (const NodePtr& node : wanted) {
    Substitution arranged;
    for (const NodePtr& source : sources_of({node})) {
      const auto found = pull.cotangents().find(source);
      arranged.replace(source, node_of("grad", found != pull.cotangents().end()
                                                   ? found->second
                                                   : full(source->dtype, source->shape, 0)));
    }
    gradients.push_back(tensor_of(arranged(node)));
  }
  return gradients;
}

}  // namespace tilewright
