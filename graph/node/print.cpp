#include "graph/node/print.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ostream>
#include <unordered_map>

#include "graph/node/shared_statements.hpp"

namespace tilewright::detail {
namespace {

std::string type_text(const Node& node) {
  return fmt::format("{}{}", name_of(node.dtype), text(node.shape));
}

// Empty for an op that is written as a function.
std::string_view symbol_of(Op op) {
  static const std::unordered_map<Op, std::string_view> symbols = {
      {Op::add, "+"},       {Op::subtract, "-"},   {Op::multiply, "*"},    {Op::divide, "/"},
      {Op::remainder, "%"}, {Op::negate, "-"},     {Op::less, "<"},        {Op::less_equal, "<="},
      {Op::equal, "=="},    {Op::not_equal, "!="}, {Op::bit_and, "&"},     {Op::bit_or, "|"},
      {Op::bit_xor, "^"},   {Op::bit_not, "~"},    {Op::shift_left, "<<"}, {Op::shift_right, ">>"}};
  const auto found = symbols.find(op);
  return found == symbols.end() ? "" : found->second;
}

bool is_operator(const Node& node) {
  return node.as<Elementwise>() != nullptr && !symbol_of(node.as<Elementwise>()->op).empty();
}

// 2*i0 - i1 + 3
std::string subscript_text(const Shape& strides, Index offset) {
  std::string sum;
  const auto append = [&](Index factor, const std::string& index) {
    sum += sum.empty() ? (factor < 0 ? "-" : "") : (factor < 0 ? " - " : " + ");
    if (std::abs(factor) != 1 || index.empty()) {
      sum += fmt::format("{}{}", std::abs(factor), index.empty() ? "" : "*");
    }
    sum += index;
  };
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] != 0) append(strides[axis], fmt::format("i{}", axis));
  }
  if (offset != 0 || sum.empty()) append(offset, "");
  return sum;
}

// Writes one node, given the text of its inputs; there is a call operator for each primitive.
struct Spelling {
  const Node& node;
  std::vector<std::string> inputs;

  std::string operator()(const Variable& variable) const { return variable.name; }
  std::string operator()(const Literal& literal) const { return text(literal.value, node.dtype); }
  std::string operator()(const Reshape& /*unused*/) const {
    return call("reshape", text(node.shape));
  }
  std::string operator()(const Concat& concat) const { return on_axis("concat", concat.axis); }
  std::string operator()(const Annotation& said) const { return call("annotate", text(said)); }
  std::string operator()(const Take& take) const { return on_axis("take", take.axis); }

  std::string operator()(const Scatter& scatter) const {
    return on_axis(scatter.adds ? "scatter_add" : "scatter", scatter.axis);
  }

  std::string operator()(const State& state) const {
    return fmt::format("state{}{}", state.slot, std::string(state.level, '\''));
  }
  std::string operator()(const Current& /*unused*/) const { return call("at", ""); }
  std::string operator()(const Iterate& loop) const {
    return fmt::format("iterate({}, while {}, at most {})[{}]", carries(), inputs.back(),
                       loop.max_passes, loop.slot);
  }
  std::string operator()(const Scan& scan) const {
    return fmt::format("scan({}, axis {}{})[{}]", carries(), scan.axis,
                       scan.reverse ? ", reversed" : "", scan.slot);
  }
  std::string operator()(const Prefix& prefix) const {
    return on_axis(prefix.combiner == Op::add ? "cumsum" : "cumprod", prefix.axis);
  }
  std::string operator()(const Sort& sort) const {
    if (!sort.descending) return on_axis(sort.gives_positions ? "argsort" : "sort", sort.axis);
    return call("top_k", fmt::format("{}, axis {}", node.shape[sort.axis], sort.axis)) +
           (sort.gives_positions ? ".indices" : ".values");
  }
  std::string operator()(const Fourier& fourier) const {
    const Index kept = node.shape[fourier.axis];
    return on_axis(fourier.inverse ? "unscaled_ifft" : "fft", fourier.axis) +
           (kept < node.inputs[0]->shape[fourier.axis] ? fmt::format("[:{}]", kept) : "");
  }

  [[nodiscard]] std::string carries() const {
    std::vector<std::string> each;
    for (std::size_t slot = 0, states = inputs.size() / 2; slot < states; ++slot)
      each.push_back(fmt::format("{} then {}", inputs[slot], inputs[states + slot]));
    return fmt::format("{}", fmt::join(each, ", "));
  }

  std::string operator()(const Iota& iota) const {
    return fmt::format("iota({}, axis {})", text(node.shape), iota.axis);
  }

  std::string operator()(const Constant& constant) const {
    constexpr Index most_shown = 6;
    std::vector<std::string> values;
    for (Index i = 0; i < std::min(node.size(), most_shown); ++i) {
      const Scalar value = load_scalar(node.dtype, &constant.bytes[i * size_of(node.dtype)]);
      values.push_back(text(value, node.dtype));
    }
    if (node.size() > most_shown) values.emplace_back("...");
    return fmt::format("{}{{{}}}", type_text(node), fmt::join(values, ", "));
  }

  std::string operator()(const Restride& map) const {
    if (map.offset.empty()) return operand(0);  // a broadcast scalar
    std::vector<std::string> subscripts(map.offset.size());
    std::ranges::transform(map.matrix, map.offset, subscripts.begin(), subscript_text);
    return fmt::format("{}[{}{}]", operand(0), fmt::join(subscripts, ", "),
                       node.shape.empty() ? "" : " for i < " + text(node.shape));
  }

  std::string operator()(const Elementwise& function) const {
    const std::string_view symbol = symbol_of(function.op);
    if (!symbol.empty()) {
      return inputs.size() == 1 ? fmt::format("{}{}", symbol, operand(0))
                                : fmt::format("{} {} {}", operand(0), symbol, operand(1));
    }
    const bool converts = function.op == Op::cast || function.op == Op::bitcast;
    return call(function.op == Op::select ? "where" : name_of(function.op),
                converts ? name_of(node.dtype) : "");
  }

  std::string operator()(const Reduce& reduce) const {
    std::string_view name = reduce.combiner == Op::add ? "sum" : "prod";
    if (reduce.combiner == Op::minimum) name = node.dtype == boolean ? "all" : "min";
    if (reduce.combiner == Op::maximum) name = node.dtype == boolean ? "any" : "max";
    return call(name, fmt::format("axes [{}]", fmt::join(reduce.axes, ", ")));
  }

  [[nodiscard]] std::string operand(std::size_t i) const {
    const bool compound = is_operator(*node.inputs[i]) && inputs[i].find(' ') != std::string::npos;
    return compound ? "(" + inputs[i] + ")" : inputs[i];
  }

  [[nodiscard]] std::string call(std::string_view name, std::string_view last) const {
    return fmt::format("{}({}{}{})", name, fmt::join(inputs, ", "), last.empty() ? "" : ", ", last);
  }

  [[nodiscard]] std::string on_axis(std::string_view name, int axis) const {
    return call(name, fmt::format("axis {}", axis));
  }
};

// Prints a `let` line for each part of the formulas that is long or shared, so that the text stays
// in proportion to the graph, and returns the text of each formula.
std::vector<std::string> spell(std::ostream& out, const std::vector<NodePtr>& formulas,
                               const std::string& indent) {
  constexpr std::size_t longest_inline = 60;
  const std::vector<NodePtr> order = in_order(formulas);
  std::unordered_map<const Node*, int> uses;
  for (const NodePtr& node : order) {
    for (const NodePtr& input : node->inputs) ++uses[input.get()];
  }
  std::unordered_map<const Node*, std::string> texts;
  const auto texts_of = [&](const std::vector<NodePtr>& nodes) {
    std::vector<std::string> found;
    found.reserve(nodes.size());
    for (const NodePtr& node : nodes) found.push_back(texts[node.get()]);
    return found;
  };
  int named = 0;
  for (const NodePtr& node : order) {
    std::string& own = texts[node.get()];
    own = text(*node, texts_of(node->inputs));
    if (!node->inputs.empty() && uses[node.get()] > (own.size() > longest_inline ? 0 : 1)) {
      out << fmt::format("{}let ${} = {}\n", indent, named, own);
      own = fmt::format("${}", named++);
    }
  }
  return texts_of(formulas);
}

void print_assignments(std::ostream& out, const std::vector<Assignment>& assignments,
                       const std::string& indent) {
  std::vector<NodePtr> sides;
  for (const auto& [destination, value] : assignments)
    sides.insert(sides.end(), {destination, value});
  const auto texts = spell(out, sides, indent);
  for (std::size_t i = 0; i < texts.size(); i += 2) {
    out << indent << texts[i] << " = " << texts[i + 1] << '\n';
  }
}

using SharedNumbers = std::unordered_map<const Statement*, std::size_t>;

// A shared statement is only named, unless it is the one being `defined`.
void print(std::ostream& out, const Statement* program, const std::string& indent,
           const SharedNumbers& shared, const Statement* defined = nullptr) {
  using enum Statement::Kind;
  const std::string deeper = indent + "  ";
  for (std::vector<const Statement*> pending = {program}; !pending.empty();) {
    const Statement* step = pending.back();
    pending.pop_back();
    if (step == nullptr) continue;
    if (step != defined && shared.contains(step)) {
      out << fmt::format("{}run %shared{}\n", indent, shared.at(step));
      continue;
    }
    if (step->kind == sequence) {
      for (auto part = step->children.rbegin(); part != step->children.rend(); ++part) {
        pending.push_back(part->get());
      }
      continue;
    }
    const std::string tensor = step->tensor ? spell(out, {step->tensor}, indent).front() : "";
    if (step->kind == assign) {
      const bool several = step->assignments.size() > 1;
      if (several) out << indent << "at once:\n";
      print_assignments(out, step->assignments, several ? deeper : indent);
    } else if (step->kind == to_host || step->kind == from_host) {
      out << fmt::format("{}{}_host(\"{}\", {})\n", indent, step->kind == to_host ? "to" : "from",
                         step->stream, tensor);
    } else if (step->kind == repeat) {
      out << fmt::format("{}repeat {}:\n", indent, step->times);
    } else {
      out << fmt::format("{}{} {}:\n", indent, step->kind == if_else ? "if" : "while", tensor);
    }
    for (std::size_t side = 0; side < step->children.size(); ++side) {
      if (side == 1 && step->children[side]) out << indent << "else:\n";
      print(out, step->children[side].get(), deeper, shared);
    }
  }
}

}  // namespace

std::string text(const Node& node, std::vector<std::string> inputs) {
  return std::visit(Spelling{node, std::move(inputs)}, node.primitive);
}

}  // namespace tilewright::detail

namespace tilewright {

std::ostream& operator<<(std::ostream& out, const Tensor& x) {
  if (!x.node_) return out << "(placeholder)";
  const std::string formula = detail::spell(out, {x.node_}, "").front();
  return out << formula << " : " << detail::type_text(*x.node_);
}

std::ostream& operator<<(std::ostream& out, const Program& program) {
  const detail::Dataflow alone{.programs = {{"", program.node_}}};
  const auto shared = statements_to_share(alone);
  detail::SharedNumbers numbers;
  for (const detail::Statement* statement : statements_of(alone)) {
    if (!shared.contains(statement)) continue;
    out << fmt::format("%shared{}:\n", numbers.size());
    numbers.emplace(statement, numbers.size());
    detail::print(out, statement, "  ", numbers, statement);
  }
  detail::print(out, program.node_.get(), "", numbers);
  return out;
}

}  // namespace tilewright
