// The few primitives behind every Tensor.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>

#include <tilewright/tensor.hpp>
#include "graph/base/box.hpp"
#include "graph/base/dtype.hpp"
#include "graph/base/op.hpp"
#include "graph/node/annotation.hpp"

namespace tilewright::detail {

// Variables and constants are the storages: they hold elements, and can be mapped.
struct Variable {
  std::string name;
};
struct Constant {
  std::vector<std::byte> bytes;  // row-major
};
struct Literal {
  Scalar value;  // of every element
};
struct Iota {
  int axis;
};
// result[i] = input[offset + matrix · i]. Slices, permutations, reversals, broadcasts, diagonals
// and sliding windows are all this. Its input is never another Restride.
struct Restride {
  Shape offset;               // [input axis]
  std::vector<Shape> matrix;  // [input axis][result axis]
};
struct Reshape {};
struct Concat {
  int axis;  // the inputs have the result's dtype, and none is empty
};
struct Elementwise {
  Op op;  // the inputs have the result's shape
};
// The input has the result's dtype, which is neither complex nor 16 bits wide. The axes are sorted,
// there is at least one, and the result drops them. They may be empty for add and multiply.
struct Reduce {
  Op combiner;  // add, multiply, minimum or maximum; the last two are `all` and `any` on booleans
  Axes axes;
};
struct Take {
  int axis;  // inputs: source, i64 indices
};
struct Scatter {
  int axis;  // inputs: base, i64 indices, values of the base's dtype and of take's shape
  bool adds;
};

// A loop's body is a formula of these two placeholders; see loop_body.hpp. `level` counts the loops
// around theirs.
struct State {
  int level, slot;
};
struct Current {
  int level;  // the input is what a scan walks along; this is its slice at the current step
};
// These two give one tensor of their state. Their inputs are the initial state and then the next.
struct Iterate {
  int level, slot;
  Index max_passes;  // the last input is the condition
};
struct Scan {
  int level, slot, axis;
  bool reverse;
};
// These three work on each line along an axis. The last two may keep only its first elements.
struct Prefix {
  Op combiner;  // add or multiply, of a dtype that Reduce takes
  int axis;
};
struct Sort {
  int axis;
  bool descending, gives_positions;
};
struct Fourier {
  int axis;
  bool inverse;  // neither direction is scaled
};

using Primitive =
    std::variant<Variable, Constant, Literal, Iota, Restride, Reshape, Concat, Elementwise, Reduce,
                 Take, Scatter, Annotation, State, Current, Iterate, Scan, Prefix, Sort, Fourier>;

struct Node;
using NodePtr = std::shared_ptr<const Node>;

struct Node {
  Primitive primitive;
  DType dtype = f32;
  Shape shape;
  std::vector<NodePtr> inputs;
  bool weak = false;
  std::uint32_t open = 0;    // a bit for each level of loop whose placeholders it uses
  std::uint64_t graph = 0;   // whose variables it uses; 0 for none
  std::uint64_t serial = 0;  // rises in order of creation, so inputs sort before their users

  ~Node();  // releases long chains without recursion

  template <class P>
  [[nodiscard]] const P* as() const {
    return std::get_if<P>(&primitive);
  }
  [[nodiscard]] bool is_storage() const { return as<Variable>() || as<Constant>(); }
  [[nodiscard]] Index size() const { return product(shape); }
};

// The two kinds of weak node. A number, or an array of them, is a Literal or a Constant. Numbers
// are folded in the widest type of their kind, so the dtype tells them from weak formulas.
inline bool is_weak_formula(const Node& x) { return x.weak && part_of(x.dtype) == f32; }
inline bool is_number(const Node& x) { return x.weak && !is_weak_formula(x); }

int line_axis_of(const Node&);  // of a Scan, Prefix, Sort or Fourier; -1 for any other

void check_shape(std::string_view op, const Shape&, DType);

// `op` names the caller in Errors: a bad shape, or inputs from two graphs.
NodePtr make_node(std::string_view op, Primitive, DType, Shape, std::vector<NodePtr> inputs = {});
NodePtr make_variable(std::uint64_t graph, std::string name, DType, Shape);
NodePtr restride(const NodePtr& input, Shape, Restride);  // composes with a Restride below
// Only a number can be weak here.
Tensor literal(Scalar, DType, Shape, bool weak = false);
Tensor stored(std::vector<std::byte>, DType, Shape, bool weak = false);

// Everything that the roots use, themselves included, inputs first.
std::vector<NodePtr> in_order(std::span<const NodePtr> roots);

const NodePtr& node_of(std::string_view op, const Tensor&);  // a placeholder is an Error
Tensor tensor_of(NodePtr);

// The way from a public handle to what it holds.
struct Internals {
  template <class Handle>
  static auto& node(Handle& handle) {
    return handle.node_;
  }
  template <class Handle, class Held>
  static Handle wrap(Held held) {
    Handle handle;
    handle.node_ = std::move(held);
    return handle;
  }
  static auto kind(const auto& boundary) { return boundary.kind_; }
  static double value(const auto& boundary) { return boundary.value_; }
};

}  // namespace tilewright::detail
