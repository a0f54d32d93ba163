// iterate and scan: a user's callbacks, called once on placeholders, become the body of a loop.
#include <algorithm>

#include <tilewright/ops.hpp>
#include "graph/builders/build.hpp"
#include "graph/builders/weak_formula.hpp"
#include "graph/node/loop_body.hpp"

namespace tilewright {

using namespace detail;

namespace {

// The nesting level of the callback that this thread is in.
class LoopLevel {
 public:
  explicit LoopLevel(std::string_view op) : number(depth) {
    if (depth == most_loop_levels) fail("{}: loops nest at most {} deep", op, most_loop_levels);
    ++depth;
  }
  LoopLevel(const LoopLevel&) = delete;
  LoopLevel& operator=(const LoopLevel&) = delete;
  ~LoopLevel() { --depth; }

  const int number;

 private:
  static inline thread_local int depth = 0;
};

// A weak real starts in the precision of the tensors that it will meet.
Tensors started(std::string_view op, Tensors state, const Tensors& inputs, const Shape& shape) {
  if (state.empty()) fail("{}: the state is empty; give at least one tensor", op);
  DType precision = f32;
  for (const Tensors* list : {static_cast<const Tensors*>(&state), &inputs}) {
    for (const Tensor& x : *list) {
      if (!node_of(op, x)->weak && part_of(x.dtype()) == f64) precision = f64;
    }
  }
  for (Tensor& x : state) {
    x = settled(op, x);
    x = broadcast(op, is_weak_formula(x) ? in_precision(x, precision) : x, shape);
  }
  return state;
}

Tensors placeholders_for(std::string_view op, const Tensors& initial, int level) {
  Tensors state;
  for (const Tensor& x : initial) {
    const State slot{level, static_cast<int>(state.size())};
    state.push_back(tensor_of(make_node(op, slot, x.dtype(), x.shape())));
  }
  return state;
}

// One node for each tensor of the state. They differ in nothing else.
template <class Loop>
Tensors results_of(std::string_view op, Loop loop, const Shape& shape, const Tensors& initial,
                   Tensors next, const Tensors& conditions) {
  if (next.size() != initial.size()) {
    fail("{}: the state is {} tensors, but the body gives {}", op, initial.size(), next.size());
  }
  std::vector<NodePtr> inputs;
  for (std::size_t slot = 0; slot < next.size(); ++slot) {
    const Node& given = *node_of(op, next[slot]);
    const Tensor& old = initial[slot];
    if (is_number(given) || (given.weak && kind_of(given.dtype) == kind_of(old.dtype())))
      next[slot] = broadcast(op, assignable(op, next[slot], old.dtype()), old.shape());
    inputs.push_back(node_of(op, old));
  }
  for (const Tensor& x : next) inputs.push_back(node_of(op, cast(x, x.dtype())));
  for (const Tensor& x : conditions) inputs.push_back(node_of(op, x));

  Tensors results;
  for (const Tensor& old : initial) {
    results.push_back(tensor_of(make_node(op, loop, old.dtype(), shape, inputs)));
    if (loop.slot == 0) check_body(op, *node_of(op, results[0]));
    if (const Tensor& x = next[loop.slot]; x.dtype() != old.dtype() || x.shape() != old.shape()) {
      fail(
          "{}: tensor {} of the state starts as {} {}, but the body gives {} {}; cast or broadcast "
          "one of them",
          op, loop.slot, name_of(old.dtype()), text(old.shape()), name_of(x.dtype()),
          text(x.shape()));
    }
    ++loop.slot;
  }
  return results;
}

}  // namespace

Tensors iterate(const Tensors& state, const std::function<Tensor(const Tensors&)>& condition,
                const std::function<Tensors(const Tensors&)>& body, Index max_passes) {
  if (max_passes < 0) fail("iterate: max_passes is {}; it must not be negative", max_passes);
  if (!condition || !body) fail("iterate: the condition or the body is an empty function");
  Shape shape;
  for (const Tensor& x : state)
    shape = broadcast_shapes("iterate", shape, node_of("iterate", x)->shape);
  const Tensors initial = started("iterate", state, {}, shape);

  const LoopLevel level("iterate");
  const Tensors inside = placeholders_for("iterate", initial, level.number);
  Tensor goes_on = condition(inside);
  if (node_of("iterate", goes_on)->open == 0) goes_on = broadcast("iterate", goes_on, shape);
  return results_of("iterate", Iterate{level.number, 0, max_passes}, shape, initial, body(inside),
                    {cast(goes_on, boolean)});
}

Tensors scan(const std::function<Tensors(const Tensors& state, const Tensors& at)>& step,
             const Tensors& initial, const Tensors& inputs, int axis, bool reverse) {
  if (!step) fail("scan: the step is an empty function");
  if (inputs.empty()) fail("scan: there are no inputs; give one, such as an iota, for the shape");
  const Shape shape = node_of("scan", inputs[0])->shape;
  axis = checked_axis("scan", axis, shape);
  Shape across = shape;
  across.erase(across.begin() + axis);
  const Tensors first = started("scan", initial, inputs, across);

  const LoopLevel level("scan");
  Tensors at;
  for (const Tensor& input : inputs) {
    if (node_of("scan", input)->shape != shape) {
      fail("scan: the inputs have the shapes {} and {}; broadcast them to one", text(shape),
           text(input.shape()));
    }
    const auto current = [&](const Tensor& x) {
      return tensor_of(
          make_node("scan", Current{level.number}, x.dtype(), across, {node_of("scan", x)}));
    };
    const Tensor x = settled("scan", input);
    const auto in = [&](DType precision) { return current(in_precision(x, precision)); };
    at.push_back(is_weak_formula(x) ? in_both_precisions(in) : current(x));
  }
  return results_of("scan", Scan{level.number, 0, axis, reverse}, shape, first,
                    step(placeholders_for("scan", first, level.number), at), {});
}

}  // namespace tilewright
