// Seeded random graphs of views, broadcasts and reductions. Each is kept as a list of steps, which
// plain loops evaluate here and peers.py replays.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "bench/suites.hpp"

namespace bench {
namespace {

constexpr int graph_count = 40;
constexpr Index least_elements = 1 << 26;  // 256 MiB
constexpr Index check_budget = 1 << 20;    // loads for one checked element

enum class Op {
  input,
  permute,
  reverse,
  slice,
  merge,
  add,
  subtract,
  multiply,
  maximum,
  abs,
  tanh,
  sum,
  max
};
constexpr std::array op_names = {"input", "permute",  "reverse",  "slice",   "merge",
                                 "add",   "subtract", "multiply", "maximum", "abs",
                                 "tanh",  "sum",      "max"};

struct Step {
  Op op;
  std::vector<int> operands;  // earlier steps
  // input: its number. permute, sum, max: axes. reverse: axis. slice: axis, begin, stride.
  // merge: the first of two axes that become one. Reductions keep their axes, with extent 1.
  Shape numbers;
  Tensor tensor = {};
};

Tensor build(const Step& step, const Tensor& a, const Tensor& b) {
  const Shape& n = step.numbers;
  const tw::Axes axes(n.begin(), n.end());
  switch (step.op) {
    case Op::permute:
      return a.permute(axes);
    case Op::reverse:
      return a.reverse(axes[0]);
    case Op::slice:
      return a.slice(axes[0], {n[1], {}, n[2]});
    case Op::merge: {
      Shape shape = a.shape();
      shape[n[0]] *= shape[n[0] + 1];
      shape.erase(shape.begin() + n[0] + 1);
      return a.reshape(shape);
    }
    case Op::add:
      return a + b;
    case Op::subtract:
      return a - b;
    case Op::multiply:
      return a * b;
    case Op::maximum:
      return tw::maximum(a, b);
    case Op::abs:
      return tw::abs(a);
    case Op::tanh:
      return tw::tanh(a);
    case Op::sum:
      return tw::sum(a, axes, true);
    case Op::max:
      return tw::max(a, axes, true);
    case Op::input:
      break;
  }
  return a;
}

class Generator {
 public:
  Generator(Trial& trial, int number)
      : trial_(trial), random_(trial.setup().conditions.seed * graph_count + number) {}

  std::vector<Step> generate() {
    int value = operand(random_shape());
    const Index length = 2 + below(4), combine_at = below(length);
    for (Index i = 0; i < length; ++i) value = i == combine_at ? combine(value) : grow(value);
    if (chance(60)) reduce(value);
    return steps_;
  }

 private:
  Index below(Index bound) { return static_cast<Index>(random_() % bound); }
  bool chance(int percent) { return below(100) < percent; }
  [[nodiscard]] Shape shape_of(int step) const { return steps_[step].tensor.shape(); }

  int add(Op op, const std::vector<int>& operands, const Shape& numbers = {}) {
    Step step{op, operands, numbers};
    step.tensor = build(step, steps_[operands.front()].tensor, steps_[operands.back()].tensor);
    steps_.push_back(step);
    return static_cast<int>(steps_.size()) - 1;
  }

  Shape permutation(std::size_t rank) {
    Shape axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    for (Index i = std::ssize(axes); i > 1; --i) std::swap(axes[i - 1], axes[below(i)]);
    return axes;
  }

  // Two to four axes, short or long, and powers of two or not.
  Shape random_shape() {
    const Index elements = trial_.sized({least_elements})[0];
    std::vector<double> weights(2 + below(3));
    for (double& weight : weights) weight = static_cast<double>(1 + below(6));
    std::ranges::sort(weights);
    const double bits = std::log2(elements) / std::reduce(weights.begin(), weights.end());
    weights.pop_back();  // the longest axis makes up the size
    Shape extents;
    for (const double weight : weights) {
      const Index power = Index{1} << std::lround(weight * bits);
      extents.push_back(chance(50) ? power : power - below(power / 4 + 1));
    }
    extents.push_back((elements + volume(extents) - 1) / volume(extents));
    Shape shape;
    for (const Index axis : permutation(extents.size())) shape.push_back(extents[axis]);
    return shape;
  }

  // A view, of this shape, of a new input.
  int operand(const Shape& shape) {
    const Shape axes = chance(30) ? permutation(shape.size()) : Shape();
    Shape stored = shape;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) stored[axes[axis]] = shape[axis];
    const bool sliced = chance(25);
    const Shape slice = {below(std::ssize(shape)), 1 + below(3), 1 + below(2)};
    if (sliced) stored[slice[0]] = slice[1] + stored[slice[0]] * slice[2];

    const Index number = std::ssize(trial_.record.inputs);
    const Tensor input = trial_.input(stored);
    steps_.push_back({Op::input, {}, {number}, input});
    int value = static_cast<int>(steps_.size()) - 1;
    if (sliced) value = add(Op::slice, {value}, slice);
    if (!axes.empty()) value = add(Op::permute, {value}, axes);
    // Only what the view holds has to move.
    trial_.count_bytes(input, -1);
    trial_.count_bytes(steps_[value].tensor);
    return value;
  }

  int combine(int value) {
    Shape shape = shape_of(value);
    if (has_second_large_input_ || chance(60)) {
      const Index kept = below((1 << shape.size()) - 1);  // a bit for each axis, never all
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if ((kept >> axis & 1) == 0) shape[axis] = 1;
      }
    } else {
      has_second_large_input_ = true;
    }
    const int other = operand(shape);
    return add(std::array{Op::add, Op::subtract, Op::multiply, Op::maximum}[below(4)],
               {value, other});
  }

  // Over random axes, as far as checking can afford; nothing when it affords none.
  std::optional<int> reduce(int value) {
    const Shape shape = shape_of(value);
    Shape axes;
    for (const Index axis : permutation(shape.size())) {
      if (check_cost_ * shape[axis] > check_budget || (!axes.empty() && chance(60))) continue;
      check_cost_ *= shape[axis];
      axes.push_back(axis);
    }
    if (axes.empty()) return {};
    std::ranges::sort(axes);
    return add(chance(65) ? Op::sum : Op::max, {value}, axes);
  }

  int grow(int value) {
    const Index rank = std::ssize(shape_of(value));
    switch (below(7)) {
      case 0:
        return add(Op::permute, {value}, permutation(rank));
      case 1:
        return add(Op::reverse, {value}, {below(rank)});
      case 2:
        return rank > 2 ? add(Op::merge, {value}, {below(rank - 1)}) : value;
      case 3:
        return add(chance(50) ? Op::abs : Op::tanh, {value});
      case 4: {
        const std::optional<int> reduced = has_inner_reduction_ ? std::nullopt : reduce(value);
        has_inner_reduction_ = true;
        return reduced ? add(Op::subtract, {value, *reduced}) : value;
      }
      default:
        return combine(value);
    }
  }

  Trial& trial_;
  std::mt19937_64 random_;
  std::vector<Step> steps_;
  Index check_cost_ = 1;
  bool has_second_large_input_ = false, has_inner_reduction_ = false;
};

// One element at a time, in f64.
class PlainLoops {
 public:
  using Point = std::array<Index, 4>;

  PlainLoops(tw::Engine& engine, const std::vector<Step>& steps) : steps_(steps) {
    for (const Step& step : steps) {
      shapes_.push_back(step.tensor.shape());
      if (step.op == Op::input) inputs_.push_back(engine.read<float>(step.tensor));
    }
  }

  [[nodiscard]] Expected at(int which, Point point) const {
    const Step& step = steps_[which];
    const Shape &shape = shapes_[which], &n = step.numbers;
    Index flat = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) point[axis] = 0;
      flat = flat * shape[axis] + point[axis];
    }
    if (step.op == Op::input) return inputs_[n[0]][flat];
    if (step.op == Op::sum || step.op == Op::max) return reduced(step, point);

    const Expected a = at(step.operands[0], source(step, point, flat));
    const Expected b = step.operands.size() > 1 ? at(step.operands[1], point) : 0;
    Expected result = apply(step.op, a.value, b.value);
    result.squares = std::max({result.squares, a.squares, b.squares});
    return result;
  }

 private:
  static double apply(Op op, double a, double b) {
    switch (op) {
      case Op::add:
        return a + b;
      case Op::subtract:
        return a - b;
      case Op::multiply:
        return a * b;
      case Op::maximum:
        return std::max(a, b);
      case Op::abs:
        return std::abs(a);
      case Op::tanh:
        return std::tanh(a);
      default:
        return a;
    }
  }

  [[nodiscard]] Point source(const Step& step, const Point& point, Index flat) const {
    const Shape &shape = shapes_[step.operands[0]], &n = step.numbers;
    Point from = point;
    if (step.op == Op::reverse) from[n[0]] = shape[n[0]] - 1 - point[n[0]];
    if (step.op == Op::slice) from[n[0]] = n[1] + n[2] * point[n[0]];
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (step.op == Op::permute) from[n[axis]] = point[axis];
      if (step.op == Op::merge) from[axis] = std::exchange(flat, flat / shape[axis]) % shape[axis];
    }
    return from;
  }

  [[nodiscard]] Expected reduced(const Step& step, Point point) const {
    Shape extents, index(step.numbers.size());
    for (const Index axis : step.numbers) extents.push_back(shapes_[step.operands[0]][axis]);
    double sum = 0, largest = -INFINITY, squares = 0;
    do {
      for (std::size_t i = 0; i < index.size(); ++i) point[step.numbers[i]] = index[i];
      const Expected term = at(step.operands[0], point);
      sum += term.value;
      largest = std::max(largest, term.value);
      squares = step.op == Op::sum ? squares + term.squares : std::max(squares, term.squares);
    } while (next_index(index, extents));
    Expected result = step.op == Op::sum ? sum : largest;
    result.squares = std::max(result.squares, squares);
    return result;
  }

  const std::vector<Step>& steps_;
  std::vector<Shape> shapes_;
  std::vector<std::vector<float>> inputs_;
};

void random_graph(Trial& trial, int number) {
  const std::vector<Step> steps = Generator(trial, number).generate();
  std::vector<std::string> lines;
  for (const Step& step : steps) {
    lines.push_back(fmt::format(R"(["{}", [{}], {}])", op_names[static_cast<std::size_t>(step.op)],
                                fmt::join(step.operands, ", "), text(step.numbers)));
  }
  trial.peers_run("replay", fmt::format(R"("steps": [{}])", fmt::join(lines, ", ")));

  std::optional<PlainLoops> loops;
  const auto oracle = [&](const Shape& index) {
    if (!loops) loops.emplace(trial.engine(), steps);
    PlainLoops::Point point{};
    std::ranges::copy(index, point.begin());
    return loops->at(static_cast<int>(steps.size()) - 1, point);
  };
  trial.measure(steps.back().tensor, oracle, f32_rounding, 4);
}

}  // namespace

Cases random_cases() {
  Cases cases;
  for (int number = 0; number < graph_count; ++number) {
    cases.push_back({fmt::format("random/{:02}", number),
                     [number](Trial& trial) { random_graph(trial, number); }});
  }
  return cases;
}

}  // namespace bench
