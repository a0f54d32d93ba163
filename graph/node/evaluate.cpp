#include "graph/node/evaluate.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "graph/base/error.hpp"
#include "graph/node/evaluate_lines.hpp"
#include "graph/node/loop_body.hpp"

namespace tilewright::detail {
namespace {

// A node's elements in memory. Views share their input's bytes.
struct Array {
  std::shared_ptr<const Bytes> owner;  // null for a storage's bytes, which outlive the evaluation
  const std::byte* first = nullptr;
  Shape shape, strides;  // in bytes
  DType dtype = f32;
};

Array borrowed(const Bytes& bytes, DType dtype, const Shape& shape) {
  Shape strides = row_major_strides(shape);
  for (Index& stride : strides) stride *= size_of(dtype);
  return {nullptr, bytes.data(), shape, std::move(strides), dtype};
}

Array owning(Bytes bytes, DType dtype, const Shape& shape) {
  auto owner = std::make_shared<const Bytes>(std::move(bytes));
  Array array = borrowed(*owner, dtype, shape);
  array.owner = std::move(owner);
  return array;
}

// Visits an array's elements in row-major order.
class Cursor {
 public:
  explicit Cursor(Array array) : array_(std::move(array)), index_(array_.shape.size(), 0) {}

  const std::byte* next_bytes() {
    const std::byte* element = array_.first + offset_;
    for (std::size_t axis = index_.size(); axis-- > 0;) {
      offset_ += array_.strides[axis];
      if (++index_[axis] < array_.shape[axis]) break;
      offset_ -= array_.strides[axis] * index_[axis];
      index_[axis] = 0;
    }
    return element;
  }
  Scalar next() { return load_scalar(array_.dtype, next_bytes()); }

 private:
  Array array_;
  Shape index_;
  Index offset_ = 0;
};

Bytes packed(const Array& array) {
  const Index width = size_of(array.dtype);
  Bytes bytes(product(array.shape) * width);
  Shape dense = row_major_strides(array.shape);
  for (Index& stride : dense) stride *= width;
  if (dense == array.strides) {
    std::copy_n(array.first, bytes.size(), bytes.data());
    return bytes;
  }
  Cursor cursor(array);
  for (std::size_t at = 0; at < bytes.size(); at += width) {
    std::memcpy(&bytes[at], cursor.next_bytes(), width);
  }
  return bytes;
}

Array generated(DType dtype, const Shape& shape, auto next) {
  const Index width = size_of(dtype);
  Bytes bytes(product(shape) * width);
  for (std::size_t at = 0; at < bytes.size(); at += width) store_scalar(next(), dtype, &bytes[at]);
  return owning(std::move(bytes), dtype, shape);
}

// Combines a stream of values as a balanced tree. Level k holds the total of 2^k of them.
class Tree {
 public:
  Tree(Op combiner, DType dtype)
      : combiner_(combiner), dtype_(kind_of(dtype) == Kind::real ? f64 : dtype) {}

  void add(Scalar value) {
    std::size_t level = 0;
    for (; (count_ >> level) % 2 == 1; ++level) value = combine(levels_[level], value);
    levels_[level] = value;
    ++count_;
  }

  Scalar take_total() {
    std::optional<Scalar> total;
    if (combiner_ == Op::add) total = Scalar{};
    if (combiner_ == Op::multiply) total = convert({.integer = 1}, i64, dtype_);
    for (std::size_t level = 0; count_ != 0; ++level, count_ /= 2) {
      if (count_ % 2 == 1) total = total ? combine(levels_[level], *total) : levels_[level];
    }
    return total.value_or(Scalar{});
  }

 private:
  [[nodiscard]] Scalar combine(Scalar a, Scalar b) const {
    if (combiner_ == Op::add && dtype_ == f64) return {.real = a.real + b.real};
    return apply(combiner_, dtype_, dtype_, std::array{a, b}.data());
  }

  Op combiner_;
  DType dtype_;
  std::array<Scalar, 64> levels_;
  std::uint64_t count_ = 0;
};

// The arrays that a node is computed from. A sum of products reads the factors, since the products
// of a contraction may be far too many to store.
std::vector<NodePtr> operands_of(const Node& node) {
  if (node.as<Iterate>() || node.as<Scan>()) return body_of(node).operands;
  if (node.as<Reduce>() == nullptr) return node.inputs;
  const auto* term = node.inputs[0]->as<Elementwise>();
  return term != nullptr && term->op == Op::multiply ? node.inputs[0]->inputs : node.inputs;
}

// Computes one node; there is a call operator for each primitive.
struct Computation {
  const Node& node;
  const std::vector<Array>& inputs;
  const VariableValues& variables;

  Array operator()(const Variable& /*unused*/) const {
    return borrowed(variables.at(&node), node.dtype, node.shape);
  }

  Array operator()(const Constant& constant) const {
    return borrowed(constant.bytes, node.dtype, node.shape);
  }

  Array operator()(const Literal& literal) const {
    return repeated(generated(node.dtype, {}, [&] { return literal.value; }));
  }

  Array operator()(const Iota& iota) const {
    Index next = 0;
    Array array = repeated(generated(i64, {node.shape[iota.axis]}, [&] { return Scalar{next++}; }));
    array.strides[iota.axis] = size_of(i64);
    return array;
  }

  Array operator()(const Restride& map) const {
    Array array = repeated(inputs[0]);
    for (std::size_t row = 0; row < map.offset.size(); ++row) {
      array.first += map.offset[row] * inputs[0].strides[row];
      for (std::size_t axis = 0; axis < node.shape.size(); ++axis) {
        array.strides[axis] += map.matrix[row][axis] * inputs[0].strides[row];
      }
    }
    return array;
  }

  Array operator()(const Annotation& /*unused*/) const { return inputs[0]; }

  Array operator()(const Reshape& /*unused*/) const {
    return owning(packed(inputs[0]), node.dtype, node.shape);
  }

  Array operator()(const Concat& concat) const {
    const auto [outer, extent, row] = around(node.shape, concat.axis);
    Bytes bytes(outer * extent * row);
    Index start = 0;
    for (const Array& input : inputs) {
      const Bytes part = packed(input);
      const Index run = input.shape[concat.axis] * row;
      for (Index i = 0; i < outer; ++i) {
        std::copy_n(part.data() + i * run, run, bytes.data() + i * extent * row + start);
      }
      start += run;
    }
    return owning(std::move(bytes), node.dtype, node.shape);
  }

  Array operator()(const Elementwise& function) const {
    std::vector<Cursor> cursors(inputs.begin(), inputs.end());
    std::array<Scalar, 3> operands;
    return generated(node.dtype, node.shape, [&] {
      for (std::size_t i = 0; i < cursors.size(); ++i) operands[i] = cursors[i].next();
      return apply(function.op, inputs.back().dtype, node.dtype, operands.data());
    });
  }

  Array operator()(const Reduce& reduce) const {
    std::vector<Cursor> factors;
    for (Array input : inputs) {
      for (int moved = 0; const int axis : reduce.axes) {
        for (Shape* list : {&input.shape, &input.strides}) {
          std::rotate(list->begin() + axis - moved, list->begin() + axis - moved + 1, list->end());
        }
        ++moved;
      }
      factors.emplace_back(std::move(input));
    }
    const auto next_term = [&] {
      if (factors.size() == 1) return factors[0].next();
      const std::array pair{factors[0].next(), factors[1].next()};
      return apply(Op::multiply, node.dtype, node.dtype, pair.data());
    };
    const Index terms = product(inputs[0].shape) / node.size();
    Tree tree(reduce.combiner, node.dtype);
    return generated(node.dtype, node.shape, [&] {
      for (Index i = 0; i < terms; ++i) tree.add(next_term());
      return tree.take_total();
    });
  }

  Array operator()(const Take& take) const {
    const Bytes source = packed(inputs[0]);
    Bytes bytes(node.size() * size_of(node.dtype));
    std::byte* out = bytes.data();
    for_each_indexed_row(take.axis, [&](Index start, Index length) {
      out = std::copy_n(source.data() + start, length, out);
    });
    return owning(std::move(bytes), node.dtype, node.shape);
  }

  Array operator()(const Scatter& scatter) const {
    Bytes bytes = packed(inputs[0]);
    Cursor values(inputs[2]);
    const DType part = part_of(node.dtype);
    const Index width = size_of(part);
    for_each_indexed_row(scatter.axis, [&](Index start, Index length) {
      const std::byte* value = nullptr;
      for (Index at = start; at < start + length; at += width) {
        value = at % size_of(node.dtype) == 0 ? values.next_bytes() : value + width;
        const std::array pair{load_scalar(part, &bytes[at]), load_scalar(part, value)};
        store_scalar(scatter.adds ? apply(Op::add, part, part, pair.data()) : pair[1], part,
                     &bytes[at]);
      }
    });
    return owning(std::move(bytes), node.dtype, node.shape);
  }

  // The loops and the line ops. A placeholder is never computed by itself.
  Array operator()(const auto& /*unused*/) const {
    if (!node.as<Iterate>() && !node.as<Scan>())
      return owning(evaluate_lines(node, packed(inputs[0])), node.dtype, node.shape);
    std::unordered_map<const Node*, Bytes> operands;
    for (auto input = inputs.begin(); const NodePtr& operand : operands_of(node))
      operands[operand.get()] = packed(*input++);
    return owning(evaluate_loop(node, operands), node.dtype, node.shape);
  }

  // The array's first element, at every index of the node.
  [[nodiscard]] Array repeated(Array array) const {
    array.shape = node.shape;
    array.strides.assign(node.shape.size(), 0);
    return array;
  }

  // The elements before an axis, along it, and the bytes after it.
  [[nodiscard]] std::array<Index, 3> around(const Shape& shape, int axis) const {
    return {product(Shape(shape.begin(), shape.begin() + axis)), shape[axis],
            product(Shape(shape.begin() + axis + 1, shape.end())) * size_of(node.dtype)};
  }

  // Gives the byte ranges of the packed first input that the second one selects.
  void for_each_indexed_row(int axis, const std::function<void(Index, Index)>& visit) const {
    const auto [outer, extent, row] = around(inputs[0].shape, axis);
    const Index count = product(inputs[1].shape);
    Cursor indices(inputs[1]);
    for (Index i = 0; i < outer * count; ++i) {
      const Index index = indices.next().integer;
      if (index < 0 || index >= extent) fail_on_index();
      visit((i / count * extent + index) * row, row);
    }
  }
};

}  // namespace

std::vector<Bytes> evaluate(const std::vector<NodePtr>& formulas, const VariableValues& variables) {
  struct Entry {
    Array array;
    Index uses = 0;
  };
  std::unordered_map<const Node*, Entry> live;
  const std::vector<NodePtr> order = in_order(formulas);
  for (const NodePtr& formula : formulas) ++live[formula.get()].uses;
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    if (!live.contains(node->get()) || (*node)->size() == 0) continue;
    for (const NodePtr& operand : operands_of(**node)) ++live[operand.get()].uses;
  }
  for (const NodePtr& node : order) {
    if (!live.contains(node.get())) continue;
    if (node->size() == 0) {
      live[node.get()].array = owning({}, node->dtype, node->shape);
      continue;
    }
    std::vector<Array> inputs;
    for (const NodePtr& operand : operands_of(*node)) {
      Entry& entry = live[operand.get()];
      inputs.push_back(entry.array);
      if (--entry.uses == 0) live.erase(operand.get());
    }
    live[node.get()].array = std::visit(Computation{*node, inputs, variables}, node->primitive);
  }
  std::vector<Bytes> values;
  values.reserve(formulas.size());
  for (const NodePtr& formula : formulas) values.push_back(packed(live[formula.get()].array));
  return values;
}

}  // namespace tilewright::detail
