#include "graph/node/node.hpp"

#include <algorithm>
#include <atomic>
#include <unordered_set>

#include "graph/base/error.hpp"
#include "graph/base/names.hpp"
#include "graph/base/release.hpp"
#include "graph/node/evaluate.hpp"
#include "graph/node/loop_body.hpp"

namespace tilewright::detail {
namespace {

std::shared_ptr<Node> new_node(std::string_view op, Primitive primitive, DType dtype, Shape shape) {
  static std::atomic<std::uint64_t> created = 0;
  check_shape(op, shape, dtype);
  auto node = std::make_shared<Node>();
  node->primitive = std::move(primitive);
  node->dtype = dtype;
  node->shape = std::move(shape);
  node->serial = ++created;
  return node;
}

Restride compose(const Restride& inner, const Restride& outer, std::size_t rank) {
  Restride both{inner.offset, std::vector<Shape>(inner.offset.size(), Shape(rank, 0))};
  for (std::size_t row = 0; row < inner.offset.size(); ++row) {
    for (std::size_t middle = 0; middle < outer.offset.size(); ++middle) {
      const Index factor = inner.matrix[row][middle];
      both.offset[row] += factor * outer.offset[middle];
      for (std::size_t axis = 0; axis < rank; ++axis) {
        both.matrix[row][axis] += factor * outer.matrix[middle][axis];
      }
    }
  }
  return both;
}

// Zeroes what no element depends on, so that equal views look alike and nothing overflows.
void normalise(Restride& map, const Shape& shape) {
  const bool empty = product(shape) == 0;
  if (empty) std::ranges::fill(map.offset, 0);
  for (Shape& row : map.matrix) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (empty || shape[axis] == 1) row[axis] = 0;
    }
  }
}

bool is_identity(const Restride& map, const Shape& shape) {
  if (product(shape) == 0) return true;
  for (std::size_t row = 0; row < shape.size(); ++row) {
    if (map.offset[row] != 0) return false;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (map.matrix[row][axis] != (row == axis && shape[axis] > 1 ? 1 : 0)) return false;
    }
  }
  return true;
}

}  // namespace

Node::~Node() { release(inputs); }

int line_axis_of(const Node& node) {
  if (const auto* scan = node.as<Scan>()) return scan->axis;
  if (const auto* prefix = node.as<Prefix>()) return prefix->axis;
  if (const auto* sort = node.as<Sort>()) return sort->axis;
  return node.as<Fourier>() ? node.as<Fourier>()->axis : -1;
}

void check_shape(std::string_view op, const Shape& shape, DType dtype) {
  constexpr std::size_t most_axes = 64;  // as in NumPy
  if (shape.size() > most_axes) {
    fail("{}: a tensor has at most {} axes, not {}; merge some with reshape", op, most_axes,
         shape.size());
  }
  Index bytes = size_of(dtype);
  for (const Index extent : shape) {
    if (extent < 0) fail("{}: the shape {} has a negative extent", op, text(shape));
    if (__builtin_mul_overflow(bytes, std::max<Index>(extent, 1), &bytes)) {
      fail("{}: the size of {} {} overflows 64 bits", op, name_of(dtype), text(shape));
    }
  }
}

NodePtr make_node(std::string_view op, Primitive primitive, DType dtype, Shape shape,
                  std::vector<NodePtr> inputs) {
  const auto node = new_node(op, std::move(primitive), dtype, std::move(shape));
  node->weak = !inputs.empty();
  for (const NodePtr& input : inputs) {
    node->weak = node->weak && is_number(*input);
    if (input->graph == 0) continue;
    if (node->graph != 0 && node->graph != input->graph) {
      fail("{}: the operands belong to two graphs; make every variable in one Graph", op);
    }
    node->graph = input->graph;
  }
  node->inputs = std::move(inputs);
  node->open = open_levels_of(*node);
  if (node->weak) {
    node->primitive = Constant{evaluate({node}, {}).front()};
    node->inputs.clear();
    if (node->size() == 1) {
      node->primitive = Literal{load_scalar(dtype, node->as<Constant>()->bytes.data())};
    }
  }
  return node;
}

NodePtr make_variable(std::uint64_t graph, std::string name, DType dtype, Shape shape) {
  check_name("variable", name);
  const std::string op = fmt::format("variable \"{}\"", name);
  const auto node = new_node(op, Variable{std::move(name)}, dtype, std::move(shape));
  node->graph = graph;
  return node;
}

Tensor literal(Scalar value, DType dtype, Shape shape, bool weak) {
  const auto node = new_node("full", Literal{value}, dtype, std::move(shape));
  node->weak = weak;
  return tensor_of(node);
}

Tensor stored(std::vector<std::byte> bytes, DType dtype, Shape shape, bool weak) {
  const auto node = new_node("constant", Constant{std::move(bytes)}, dtype, std::move(shape));
  node->weak = weak;
  return tensor_of(node);
}

NodePtr restride(const NodePtr& input, Shape shape, Restride map) {
  check_shape("view", shape, input->dtype);
  if (const auto* same = input->as<Literal>()) {
    if (shape == input->shape) return input;
    return node_of("view", literal(same->value, input->dtype, std::move(shape), is_number(*input)));
  }
  normalise(map, shape);
  NodePtr source = input;
  if (const auto* inner = input->as<Restride>()) {
    map = compose(*inner, map, shape.size());
    normalise(map, shape);
    source = input->inputs[0];
  }
  if (shape == source->shape && is_identity(map, shape)) return source;
  return make_node("view", std::move(map), input->dtype, std::move(shape), {source});
}

std::vector<NodePtr> in_order(std::span<const NodePtr> roots) {
  std::vector<NodePtr> found;
  std::unordered_set<const Node*> seen;
  const auto visit = [&](std::span<const NodePtr> nodes) {
    for (const NodePtr& node : nodes) {
      if (node && seen.insert(node.get()).second) found.push_back(node);
    }
  };
  visit(roots);
  for (std::size_t next = 0; next < found.size();) visit(found[next++]->inputs);
  std::ranges::sort(found, {}, [](const NodePtr& node) { return node->serial; });
  return found;
}

const NodePtr& node_of(std::string_view op, const Tensor& tensor) {
  const NodePtr& node = Internals::node(tensor);
  if (!node) fail("{}: a Tensor is still a placeholder; give it a variable or a formula", op);
  return node;
}

Tensor tensor_of(NodePtr node) { return Internals::wrap<Tensor>(std::move(node)); }

}  // namespace tilewright::detail
