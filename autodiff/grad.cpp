// The gradient of a formula.
#include <algorithm>
#include <array>
#include <optional>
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
  return node->as<Reshape>() ||
         (node->as<Concat>() && is_view_of_variables(node) && !find_overlap({&node, 1}));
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

// Where an element appears twice, a use that has reached past the node could be of either copy.
void check_uses_are_distinct(const Tensor& x, const std::set<NodePtr>& sources,
                             const NodePtr& loss) {
  const auto refuse = [&](std::string_view how) {
    fail(
        "grad: {} {}, so their gradients cannot be told apart; build the loss on that tensor times "
        "1, "
        "and differentiate by the product",
        name_in_errors(x), how);
  };
  for (const NodePtr& source : sources) {
    if (!source->as<Restride>()) continue;
    for (const NodePtr& user : in_order({&loss, 1})) {
      if (user->serial > source->serial && std::ranges::count(user->inputs, source->inputs[0]) > 0)
        refuse("repeats elements that the loss also reads through another view");
    }
  }
  const NodePtr& node = node_of("grad", x);
  if (!node->as<Elementwise>() || !only_arranges(node)) return;
  const std::set<NodePtr> real = sources_of({node->inputs[0]});
  for (const NodePtr& source : sources_of({node->inputs[1]})) {
    if (!real.contains(source)) continue;
    Substitution of_variable;
    of_variable.replace(source, make_variable(0, "input", source->dtype, source->shape));
    const std::array parts{of_variable(node->inputs[0]), of_variable(node->inputs[1])};
    if (!std::ranges::all_of(parts, is_view_of_variables) || find_overlap(parts))
      refuse("has the same elements in both parts");
  }
}

bool uses_another(const NodePtr& source, const std::set<NodePtr>& sources) {
  return std::ranges::any_of(in_order(source->inputs),
                             [&](const NodePtr& node) { return sources.contains(node); });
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
          "grad: {} is made of plain numbers, which formulas copy; put a variable or a constant "
          "in its place",
          name_in_errors(x));
    }
    wanted.push_back(node_of("grad", x));
    check_uses_are_distinct(x, sources_of({wanted.back()}), root);
  }
  const std::set<NodePtr> sources = sources_of(wanted);
  Cotangents seed;
  accumulate(seed, root, 1);
  const PullBack pull(
      "grad", seed, [&](const NodePtr& node) { return sources.contains(node); },
      [](const NodePtr&) { return false; });

  Tensors gradients;
  for (const NodePtr& node : wanted) {
    // Each part of a tensor varies while the others are held, even those computed from it.
    const std::set<NodePtr> parts = sources_of({node});
    const auto is_part = [&](const NodePtr& one) { return parts.contains(one); };
    std::optional<PullBack> own;
    if (parts.size() > 1 &&
        std::ranges::any_of(parts, [&](const NodePtr& part) { return uses_another(part, parts); }))
      own.emplace("grad", seed, is_part, is_part);
    const Cotangents& cotangents = (own ? *own : pull).cotangents();
    Substitution arranged;
    for (const NodePtr& source : parts) {
      const auto found = cotangents.find(source);
      arranged.replace(source, node_of("grad", found != cotangents.end()
                                                   ? found->second
                                                   : full(source->dtype, source->shape, 0)));
    }
    gradients.push_back(tensor_of(arranged(node)));
  }
  return gradients;
}

}  // namespace tilewright
