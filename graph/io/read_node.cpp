// One row of a graph file's node table, checked against all that node.hpp promises of a Node.
#include <algorithm>

#include "graph/builders/build.hpp"
#include "graph/io/annotation_json.hpp"
#include "graph/io/dataflow_file.hpp"
#include "graph/io/element_json.hpp"
#include "graph/node/loop_body.hpp"

namespace tilewright::detail {
namespace {

bool takes(Op op, DType operand) {
  const Kind kind = kind_of(operand);
  if (op == Op::real || op == Op::imag) return kind == Kind::complex;
  if (kind == Kind::complex) return false;
  if (op == Op::make_complex) return operand == f32 || operand == f64;
  if (class_of(op) == OpClass::logical) return kind <= Kind::integer;
  if (class_of(op) == OpClass::shift) return kind == Kind::integer;
  if (class_of(op) == OpClass::arithmetic || op == Op::pow) return kind != Kind::boolean;
  return !is_math_function(op) || kind == Kind::real;
}

bool gives(Op op, DType operand, DType result) {
  if (is_comparison(op)) return result == boolean;
  if (op == Op::cast) return kind_of(result) != Kind::complex;
  if (op == Op::real || op == Op::imag) return result == part_of(operand);
  if (op == Op::make_complex) return result != operand && part_of(result) == operand;
  if (op != Op::bitcast) return result == operand;
  const auto [low, high] = std::minmax({kind_of(operand), kind_of(result)});
  return low == Kind::integer && high == Kind::real && size_of(operand) == size_of(result);
}

class NodeReader {
 public:
  NodeReader(const JsonField& row, const std::vector<NodePtr>& earlier)
      : row_(row),
        op_(row["op"].string()),
        dtype_(read_dtype(row["dtype"])),
        shape_(row["shape"].integers(0)) {
    at_field(row, [&] { check_shape(op_, shape_, dtype_); });
    if (const auto inputs = row.find("inputs")) {
      for (const JsonField& number : inputs->items())
        inputs_.push_back(earlier_row(number, earlier));
    }
  }

  NodePtr read(ConstantReader& constants, std::uint64_t graph) {
    if (op_ == "constant" && row_.find("crc64")) {
      has(0, {"start", "crc64"});
      return constants.read(row_, dtype_, shape_);
    }
    if (op_ == "variable") {
      has(0, {"name"});
      return make_variable(graph, row_["name"].string(), dtype_, shape_);
    }
    if (op_ == "restride") {
      Restride map = read_restride();
      return restride(inputs_[0], shape_, std::move(map));
    }
    Primitive primitive = read_primitive();
    NodePtr node = make_node(op_, std::move(primitive), dtype_, shape_, inputs_);
    if (node->as<Iterate>() || node->as<Scan>()) at_field(row_, [&] { check_body(op_, *node); });
    return node;
  }

 private:
  Primitive read_primitive() const {
    if (op_ == "constant") return read_constant();
    if (op_ == "literal") return read_literal();
    if (op_ == "iota") return read_iota();
    if (op_ == "reshape") return read_reshape();
    if (op_ == "annotate") return read_annotate();
    if (op_ == "concat") return read_concat();
    if (op_ == "reduce") return read_reduce();
    if (op_ == "take") return read_take();
    if (op_ == "scatter" || op_ == "scatter_add") return read_scatter();
    if (op_ == "state" || op_ == "current") return read_placeholder();
    if (op_ == "iterate") return read_iterate();
    if (op_ == "scan") return read_scan();
    if (op_ == "cumsum" || op_ == "cumprod") return read_prefix();
    if (op_ == "sort" || op_ == "argsort" || op_ == "fourier") return read_sort_or_fourier();
    return read_elementwise();
  }

  void has(std::size_t inputs, std::vector<std::string_view> keys) const {
    keys.insert(keys.begin(), {"op", "dtype", "shape", "inputs"});
    row_.allow_only(keys);
    if (inputs_.size() == inputs) return;
    row_.refuse(fmt::format("{} takes {} inputs, not {}", op_, inputs, inputs_.size()));
  }

  void expect_input(std::size_t at, DType dtype, const Shape& shape) const {
    const Node& input = *inputs_[at];
    if (input.dtype == dtype && input.shape == shape) return;
    row_.refuse(fmt::format("input {} of {} is {} {}, but must be {} {}", at, op_,
                            name_of(input.dtype), text(input.shape), name_of(dtype), text(shape)));
  }

  void expect_result(DType dtype, const Shape& shape) const {
    if (dtype_ == dtype && shape_ == shape) return;
    row_.refuse(fmt::format("this {} gives {} {}, not {} {}", op_, name_of(dtype), text(shape),
                            name_of(dtype_), text(shape_)));
  }

  static int axis_of(const JsonField& axis, const Shape& shape) {
    if (shape.empty()) axis.refuse("a tensor of shape [] has no axes");
    return static_cast<int>(axis.integer(0, std::ssize(shape) - 1));
  }

  [[nodiscard]] Constant read_constant() const {
    has(0, {"values"});
    const std::vector<JsonField> values = row_["values"].items(product(shape_));
    Constant constant{std::vector<std::byte>(values.size() * size_of(dtype_))};
    for (std::size_t at = 0; at < values.size(); ++at) {
      read_element(values[at], dtype_, &constant.bytes[at * size_of(dtype_)]);
    }
    return constant;
  }

  [[nodiscard]] Literal read_literal() const {
    has(0, {"value"});
    std::vector<std::byte> bytes(size_of(dtype_));
    read_element(row_["value"], dtype_, bytes.data());
    return {load_scalar(dtype_, bytes.data())};
  }

  [[nodiscard]] Iota read_iota() const {
    has(0, {"axis"});
    expect_result(i64, shape_);
    return {axis_of(row_["axis"], shape_)};
  }

  [[nodiscard]] Restride read_restride() const {
    has(1, {"offset", "matrix"});
    expect_result(inputs_[0]->dtype, shape_);
    const Shape& input = inputs_[0]->shape;
    const std::vector<JsonField> offsets = row_["offset"].items(input.size());
    Restride map;
    for (const JsonField& strides : row_["matrix"].items(input.size())) {
      const std::size_t axis = map.offset.size();
      map.offset.push_back(offsets[axis].integer());
      Shape& row = map.matrix.emplace_back();
      Index low = map.offset[axis], high = low;
      bool overflows = false;
      for (const JsonField& stride : strides.items(shape_.size())) {
        Index reach = 0;
        overflows |= __builtin_mul_overflow(stride.integer(), shape_[row.size()] - 1, &reach);
        Index& end = reach < 0 ? low : high;
        overflows |= __builtin_add_overflow(end, reach, &end);
        row.push_back(stride.integer());
      }
      if (product(shape_) > 0 && (overflows || low < 0 || high >= input[axis])) {
        strides.refuse(fmt::format("the view reaches outside axis {} of its input, of shape {}",
                                   axis, text(input)));
      }
    }
    return map;
  }

  [[nodiscard]] Reshape read_reshape() const {
    has(1, {});
    expect_result(inputs_[0]->dtype, shape_);
    if (inputs_[0]->size() != product(shape_)) {
      row_.refuse(
          fmt::format("{} cannot be reshaped to {}", text(inputs_[0]->shape), text(shape_)));
    }
    return {};
  }

  [[nodiscard]] Annotation read_annotate() const {
    has(1, {"name", "tiles", "layout", "stops_gradient"});
    expect_result(inputs_[0]->dtype, inputs_[0]->shape);
    return read_annotation(row_, shape_);
  }

  [[nodiscard]] Concat read_concat() const {
    has(std::max<std::size_t>(inputs_.size(), 1), {"axis"});
    const int axis = axis_of(row_["axis"], shape_);
    Shape joined = shape_, part = shape_;
    joined[axis] = 0;
    for (std::size_t at = 0; at < inputs_.size(); ++at) {
      const Node& input = *inputs_[at];
      if (input.size() == 0)
        row_.refuse(fmt::format("input {} of concat is empty; leave it out", at));
      if (input.shape.size() == part.size()) part[axis] = input.shape[axis];
      expect_input(at, dtype_, part);
      joined[axis] = at_field(row_, [&] { return checked_add(op_, joined[axis], part[axis]); });
    }
    expect_result(dtype_, joined);
    return {axis};
  }

  [[nodiscard]] Reduce read_reduce() const {
    has(1, {"combiner", "axes"});
    const JsonField combiner = row_["combiner"];
    const bool is_extreme = combiner.one_of({"add", "multiply", "minimum", "maximum"}) >= 2;
    Reduce reduce{op_named(combiner.string()).value_or(Op::add), {}};
    if (!takes(reduce.combiner, dtype_) || size_of(dtype_) == 2) {
      combiner.refuse(
          fmt::format("{} does not reduce {}; cast it first", combiner.string(), name_of(dtype_)));
    }
    Shape kept = inputs_[0]->shape;
    for (const JsonField& field : row_["axes"].items()) {
      const int axis = axis_of(field, inputs_[0]->shape);
      if (!reduce.axes.empty() && axis <= reduce.axes.back()) field.refuse("the axes must rise");
      if (is_extreme && inputs_[0]->shape[axis] == 0)
        field.refuse("this axis is empty, so there is no answer");
      kept.erase(kept.begin() + axis - std::ssize(reduce.axes));
      reduce.axes.push_back(axis);
    }
    if (reduce.axes.empty()) row_["axes"].expected("at least one axis");
    expect_result(inputs_[0]->dtype, kept);
    return reduce;
  }

  [[nodiscard]] Shape indexed_shape(int axis) const {
    expect_input(1, i64, inputs_[1]->shape);
    if (inputs_[0]->shape[axis] == 0 && inputs_[1]->size() > 0)
      row_["axis"].refuse("this axis is empty, so no index is in range");
    return taken_shape(inputs_[0]->shape, inputs_[1]->shape, axis);
  }

  [[nodiscard]] Take read_take() const {
    has(2, {"axis"});
    const int axis = axis_of(row_["axis"], inputs_[0]->shape);
    expect_result(inputs_[0]->dtype, indexed_shape(axis));
    return {axis};
  }

  [[nodiscard]] Scatter read_scatter() const {
    has(3, {"axis"});
    expect_result(inputs_[0]->dtype, inputs_[0]->shape);
    const int axis = axis_of(row_["axis"], shape_);
    expect_input(2, dtype_, indexed_shape(axis));
    return {axis, op_ == "scatter_add"};
  }

  [[nodiscard]] int level() const {
    return static_cast<int>(row_["level"].integer(0, most_loop_levels - 1));
  }

  // Its loop checks the rest.
  [[nodiscard]] Primitive read_placeholder() const {
    constexpr Index most_slots = 1 << 20;
    if (op_ == "state") {
      has(0, {"level", "slot"});
      return State{level(), static_cast<int>(row_["slot"].integer(0, most_slots))};
    }
    has(1, {"level"});
    expect_result(inputs_[0]->dtype, shape_);
    return Current{level()};
  }

  // Gives the slot.
  [[nodiscard]] int read_states(const Shape& shape) const {
    const std::size_t states = inputs_.size() / 2;
    for (std::size_t at = 0; at < 2 * states; ++at)
      expect_input(at, inputs_[at % states]->dtype, shape);
    const auto slot = static_cast<int>(row_["slot"].integer(0, static_cast<Index>(states) - 1));
    expect_result(inputs_[slot]->dtype, shape_);
    return slot;
  }

  [[nodiscard]] Iterate read_iterate() const {
    has(std::max<std::size_t>(inputs_.size() | 1, 3), {"level", "slot", "max_passes"});
    expect_input(inputs_.size() - 1, boolean, shape_);
    return {level(), read_states(shape_), row_["max_passes"].integer(0)};
  }

  [[nodiscard]] Scan read_scan() const {
    has(std::max<std::size_t>(inputs_.size() / 2, 1) * 2, {"level", "slot", "axis", "reverse"});
    const int axis = axis_of(row_["axis"], shape_);
    return {level(), read_states(taken_shape(shape_, {}, axis)), axis, row_["reverse"].boolean()};
  }

  [[nodiscard]] Prefix read_prefix() const {
    has(1, {"axis"});
    if (dtype_ != i64 && dtype_ != f32 && dtype_ != f64) row_["dtype"].expected("i64, f32 or f64");
    expect_input(0, dtype_, shape_);
    return {op_ == "cumsum" ? Op::add : Op::multiply, axis_of(row_["axis"], shape_)};
  }

  [[nodiscard]] Primitive read_sort_or_fourier() const {
    has(1, {"axis", "reverse"});
    const Node& input = *inputs_[0];
    const int axis = axis_of(row_["axis"], input.shape);
    if ((kind_of(input.dtype) == Kind::complex) != (op_ == "fourier"))
      row_.refuse(fmt::format("{} does not take {}", op_, name_of(input.dtype)));
    Shape kept = input.shape;
    if (shape_.size() == kept.size()) kept[axis] = std::min(kept[axis], shape_[axis]);
    expect_result(op_ == "argsort" ? i64 : input.dtype, kept);
    if (op_ == "fourier") return Fourier{axis, row_["reverse"].boolean()};
    return Sort{axis, row_["reverse"].boolean(), op_ == "argsort"};
  }

  [[nodiscard]] Elementwise read_elementwise() const {
    const std::optional<Op> op = op_named(op_);
    if (!op || class_of(*op) == OpClass::internal) row_["op"].expected("the name of an op");
    has(arity_of(*op), {});
    const DType operand = inputs_.back()->dtype;
    for (std::size_t at = 0; at < inputs_.size(); ++at) {
      expect_input(at, op == Op::select && at == 0 ? boolean : operand, shape_);
    }
    if (!takes(*op, operand) || !gives(*op, operand, dtype_)) {
      row_.refuse(fmt::format("{} does not take {} to {}", op_, name_of(operand), name_of(dtype_)));
    }
    return {*op};
  }

  JsonField row_;
  std::string op_;
  DType dtype_;
  Shape shape_;
  std::vector<NodePtr> inputs_;
};

}  // namespace

NodePtr read_node(const JsonField& row, const std::vector<NodePtr>& earlier,
                  ConstantReader& constants, std::uint64_t graph) {
  return NodeReader(row, earlier).read(constants, graph);
}

}  // namespace tilewright::detail
