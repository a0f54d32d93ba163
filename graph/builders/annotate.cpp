#include <utility>

#include <tilewright/annotations.hpp>
#include "graph/base/names.hpp"
#include "graph/builders/build.hpp"
#include "graph/builders/weak_formula.hpp"

namespace tilewright {

using namespace detail;

namespace {

Tensor annotated(std::string_view op, const Tensor& x, const Annotation& annotation) {
  const NodePtr& node = node_of(op, x);
  // Ops fold these on the host, and hiding them would change how their results are rounded.
  if (is_number(*node) || node->as<Literal>() != nullptr) return x;
  if (is_weak_formula(*node)) {
    return in_both_precisions(
        [&](DType precision) { return annotated(op, in_precision(x, precision), annotation); });
  }
  return tensor_of(make_node(op, annotation, node->dtype, node->shape, {node}));
}

}  // namespace

Tensor named(const Tensor& x, std::string name) {
  if (name.empty()) fail("named: the name is empty; give one, or leave the formula as it is");
  check_name("named", name);
  return annotated("named", x, {.name = std::move(name)});
}

Tensor on_tiles(const Tensor& x, Index first, Index count) {
  if (first < 0) fail("on_tiles: the first tile is {}; tiles count from 0", first);
  if (count < 1) fail("on_tiles: the count is {}; give at least 1 tile", count);
  (void)checked_add("on_tiles", first, count);
  return annotated("on_tiles", x, {.tiles = TileRange{first, count}});
}

Tensor with_layout(const Tensor& x, const Layout& layout) {
  const Shape& shape = node_of("with_layout", x)->shape;
  if (!Internals::node(layout)) fail("with_layout: the layout has been moved from");
  const LayoutRule& rule = *Internals::node(layout);
  const bool has_grid =
      rule.kind == LayoutRule::Kind::blocks || rule.kind == LayoutRule::Kind::block_cyclic;
  if (has_grid && rule.grid.size() != shape.size()) {
    fail("with_layout: the grid {} does not suit the shape {}; give one entry per axis",
         text(rule.grid), text(shape));
  }
  return annotated("with_layout", x, {.layout = rule});
}

Tensor stop_gradient(const Tensor& x) {
  return annotated("stop_gradient", x, {.stops_gradient = true});
}

std::string Tensor::name() const {
  const Node* node = node_of("name", *this).get();
  if (const auto* variable = node->as<Variable>()) return variable->name;
  for (; node->as<Annotation>() != nullptr; node = node->inputs[0].get()) {
    if (!node->as<Annotation>()->name.empty()) return node->as<Annotation>()->name;
  }
  return "";
}

}  // namespace tilewright
