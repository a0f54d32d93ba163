#include "graph/node/evaluate_lines.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "graph/base/error.hpp"
#include "graph/base/fourier.hpp"
#include "graph/node/loop_body.hpp"

namespace tilewright::detail {
namespace {

using Scalars = std::vector<Scalar>;

// The row-major position of a step along `axis`, on the line with that number.
Index position_on_line(const Shape& shape, int axis, Index line, Index step) {
  const Index inner = product(Shape(shape.begin() + axis + 1, shape.end()));
  return (line / inner * shape[axis] + step) * inner + line % inner;
}

// Runs a loop for one element after another.
class ElementLoop {
 public:
  ElementLoop(const Node& loop, const std::unordered_map<const Node*, Bytes>& operands)
      : loop_(loop), operands_(operands) {}

  Bytes run() {
    const Index width = size_of(loop_.dtype);
    Bytes bytes(loop_.size() * width);
    const auto* scan = loop_.as<Scan>();
    for (element_ = 0; element_ < loop_.inputs[0]->size(); ++element_) {
      if (!scan) {
        store_scalar(iterate(loop_), loop_.dtype, &bytes[element_ * width]);
        continue;
      }
      set_state(loop_, 0);
      for (Index step = 0, steps = loop_.shape[scan->axis]; step < steps; ++step) {
        position_ = position_on_line(loop_.shape, scan->axis, element_,
                                     scan->reverse ? steps - 1 - step : step);
        set_state(loop_, states_of(loop_));
        store_scalar(states_[scan->level][scan->slot], loop_.dtype, &bytes[position_ * width]);
      }
    }
    return bytes;
  }

 private:
  Scalar iterate(const Node& loop) {
    const auto [level, slot, max_passes] = *loop.as<Iterate>();
    set_state(loop, 0);
    for (Index pass = 0; pass < max_passes && evaluate(*loop.inputs.back()).integer != 0; ++pass)
      set_state(loop, states_of(loop));
    return states_[level][slot];
  }

  // To the loop's inputs from `first` on.
  void set_state(const Node& loop, std::size_t first) {
    Scalars state(states_of(loop));
    for (Scalar& slot : state) slot = evaluate(*loop.inputs[first++]);
    states_[level_of(loop)] = std::move(state);
  }

  Scalar evaluate(const Node& root) {
    for (const Node* node : needed_by(root)) values_[node] = compute(*node);
    return known(root);
  }

  // The open nodes, inputs first. A nested loop evaluates its own inputs.
  const std::vector<const Node*>& needed_by(const Node& root) {
    const auto [entry, is_new] = needed_.try_emplace(&root);
    if (!is_new || root.open == 0) return entry->second;
    std::map<std::uint64_t, const Node*, std::greater<>> found{{root.serial, &root}};
    for (const auto& [serial, node] : found) {
      entry->second.push_back(node);
      for (const NodePtr& input : node->inputs) {
        if (input->open != 0 && !node->as<Iterate>()) found.emplace(input->serial, input.get());
      }
    }
    std::ranges::reverse(entry->second);
    return entry->second;
  }

  [[nodiscard]] Scalar element_of(const Node& operand, Index position) const {
    return load_scalar(operand.dtype, &operands_.at(&operand)[position * size_of(operand.dtype)]);
  }

  [[nodiscard]] Scalar known(const Node& node) const {
    return node.open != 0 ? values_.at(&node) : element_of(node, element_);
  }

  Scalar compute(const Node& node) {
    if (const auto* state = node.as<State>()) return states_[state->level][state->slot];
    if (node.as<Current>()) return element_of(*node.inputs[0], position_);
    if (node.as<Iterate>()) return iterate(node);
    if (node.as<Take>()) {
      const Index index = known(*node.inputs[1]).integer;
      if (index < 0 || index >= node.inputs[0]->size()) fail_on_index();
      return element_of(*node.inputs[0], index);
    }
    std::array<Scalar, 3> operands;
    for (std::size_t at = 0; at < node.inputs.size(); ++at) operands[at] = known(*node.inputs[at]);
    const auto* function = node.as<Elementwise>();
    return function ? apply(function->op, node.inputs.back()->dtype, node.dtype, operands.data())
                    : operands[0];
  }

  const Node& loop_;
  const std::unordered_map<const Node*, Bytes>& operands_;
  std::unordered_map<const Node*, std::vector<const Node*>> needed_;
  std::unordered_map<const Node*, Scalar> values_;
  std::array<Scalars, most_loop_levels> states_;
  Index element_ = 0, position_ = 0;
};

void accumulate_line(Scalars& line, Op combiner, DType dtype) {
  const DType wide = kind_of(dtype) == Kind::real ? f64 : dtype;
  for (std::size_t at = 1; at < line.size(); ++at)
    line[at] = apply(combiner, wide, wide, &line[at - 1]);
}

void sort_line(Scalars& line, const Sort& sort, DType dtype) {
  const auto is_below = [&](const Scalar& a, const Scalar& b) {
    if (kind_of(dtype) != Kind::real) return a.integer < b.integer;
    return a.real < b.real || (std::isnan(b.real) && !std::isnan(a.real));
  };
  const Scalars keys = line;
  Shape order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](Index a, Index b) {
    return sort.descending ? is_below(keys[b], keys[a]) : is_below(keys[a], keys[b]);
  });
  std::ranges::transform(order, line.begin(), [&](Index from) {
    return sort.gives_positions ? Scalar{from} : keys[from];
  });
}

void transform_line(Scalars& line, const HostFourier& transform, bool inverse) {
  const double sign = inverse ? -1 : 1;
  Spectrum values;
  for (const Scalar& value : line) values.emplace_back(value.real, sign * value.imag);
  transform(values);
  std::ranges::transform(values, line.begin(), [&](std::complex<double> value) {
    return Scalar{0, value.real(), sign * value.imag()};
  });
}

}  // namespace

Bytes evaluate_loop(const Node& loop, const std::unordered_map<const Node*, Bytes>& operands) {
  return ElementLoop(loop, operands).run();
}

Bytes evaluate_lines(const Node& node, const Bytes& input) {
  const Node& source = *node.inputs[0];
  const int axis = line_axis_of(node);
  Scalars line(source.shape[axis]);
  std::optional<HostFourier> transform;
  if (node.as<Fourier>()) transform.emplace(std::ssize(line));
  Bytes bytes(node.size() * size_of(node.dtype));
  for (Index number = 0; number < node.size() / node.shape[axis]; ++number) {
    for (Index step = 0; step < std::ssize(line); ++step) {
      const Index from = position_on_line(source.shape, axis, number, step);
      line[step] = load_scalar(source.dtype, &input[from * size_of(source.dtype)]);
    }
    if (const auto* prefix = node.as<Prefix>()) accumulate_line(line, prefix->combiner, node.dtype);
    if (const auto* sort = node.as<Sort>()) sort_line(line, *sort, source.dtype);
    if (transform) transform_line(line, *transform, node.as<Fourier>()->inverse);
    for (Index step = 0; step < node.shape[axis]; ++step) {
      const Index to = position_on_line(node.shape, axis, number, step);
      store_scalar(line[step], node.dtype, &bytes[to * size_of(node.dtype)]);
    }
  }
  return bytes;
}

}  // namespace tilewright::detail
