#include "codegen/print/spelling.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/base/error.hpp"

namespace tilewright::detail::ir {
namespace {

const char* element_name(DType type) {
  switch (type) {
    case f32:
      return "float";
    case f64:
      return "double";
    case i64:
      return "long";
    case u32:
      return "uint";
    case f16:
    case bf16:
      return "ushort";
    case i8:
      return "char";
    case u8:
      return "uchar";
    default:
      return "int";
  }
}

// Signed overflow is undefined, so integers wrap as unsigned ones.
std::string wrapping_text(Op op, Type type, const std::vector<std::string>& operands) {
  const std::string name = type_name(type);
  if (op == Op::negate) return fmt::format("as_{0}(-as_u{0}({1}))", name, operands[0]);
  return fmt::format("as_{0}(as_u{0}({1}) {2} as_u{0}({3}))", name, operands[0], operator_of(op),
                     operands[1]);
}

std::string boolean_text(Op op, const std::vector<std::string>& operands) {
  return fmt::format("{} {} {}", operands[0], op == Op::add || op == Op::maximum ? '|' : '&',
                     operands[1]);
}

std::string cast_text(Type from, Type to, const std::string& operand) {
  if (to.element == boolean)
    return conversion_text(to, fmt::format("({} != ({})0)", operand, type_name({from.element})));
  return conversion_text(to, from.element == boolean && from.lanes > 1 ? "-" + operand : operand);
}

}  // namespace

std::string Prelude::need(std::string name, const std::function<std::string()>& definition) {
  if (std::ranges::count(helpers_, name, &Helper::name) == 0) {
    std::string own = definition();  // which may add what it needs first
    helpers_.push_back({name, std::move(own)});
  }
  return name;
}

void Prelude::include(const Prelude& other) {
  for (const Helper& helper : other.helpers_) need(helper.name, [&] { return helper.definition; });
}

std::string Prelude::text() const {
  std::string all;
  for (const Helper& helper : helpers_) all += "\n" + helper.definition;
  return all;
}

std::string lane_suffix(Index lanes) { return lanes > 1 ? std::to_string(lanes) : ""; }

std::string type_name(Type type) { return element_name(type.element) + lane_suffix(type.lanes); }

std::string number_text(DType type, Scalar value) {
  if (kind_of(type) != Kind::real) {
    if (value.integer < 0 && value.integer == identity_of(Op::maximum, type).integer)
      return type == i64 ? "LONG_MIN" : "INT_MIN";
    return fmt::format("{}{}", value.integer, type == i64 ? "L" : type == u32 ? "u" : "");
  }
  if (size_of(type) == 2) return "0";  // the bits of a missing element
  const auto single = static_cast<float>(value.real);
  if (!std::isfinite(value.real)) {
    return type == f64 ? fmt::format("as_double({:#x}UL)", std::bit_cast<std::uint64_t>(value.real))
                       : fmt::format("as_float({:#x}u)", std::bit_cast<std::uint32_t>(single));
  }
  // The shortest text that reads back as the same bits.
  std::string digits = type == f64 ? fmt::format("{}", value.real) : fmt::format("{}", single);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return type == f32 ? digits + 'f' : digits;
}

std::string conversion_text(Type to, const std::string& operand) {
  return to.lanes > 1 ? fmt::format("convert_{}({})", type_name(to), operand)
                      : fmt::format("({}){}", type_name(to), operand);
}

std::string_view operator_of(Op op) {
  static constexpr std::pair<Op, std::string_view> operators[] = {
      {Op::add, "+"},     {Op::subtract, "-"},    {Op::negate, "-"},      {Op::multiply, "*"},
      {Op::divide, "/"},  {Op::remainder, "%"},   {Op::less, "<"},        {Op::less_equal, "<="},
      {Op::equal, "=="},  {Op::not_equal, "!="},  {Op::bit_and, "&"},     {Op::bit_or, "|"},
      {Op::bit_xor, "^"}, {Op::shift_left, "<<"}, {Op::shift_right, ">>"}};
  const auto* found = std::ranges::find(operators, op, &std::pair<Op, std::string_view>::first);
  invariant(found != std::end(operators));
  return found->second;
}

std::string op_text(const ExprNode& node, const std::vector<std::string>& operands) {
  const Op op = node.as<Apply>()->op;
  const Type type = node.type, from = node.operands.back()->type;
  const std::string& a = operands[0];
  // A comparison's lanes are as wide as its operands', and a select's condition must be too.
  const bool has_wide_lanes = from.lanes > 1 && size_of(from.element) == 8;
  switch (op) {
    case Op::add:
    case Op::subtract:
    case Op::multiply:
    case Op::negate:
    case Op::shift_left:
      if (type.element == boolean) return boolean_text(op, operands);
      if (type.element == i32 || type.element == i64) return wrapping_text(op, type, operands);
      if (op == Op::negate) return "-" + a;
      break;
    case Op::abs:
      return fmt::format("fabs({})", a);
    case Op::minimum:
    case Op::maximum:
      if (type.element == boolean) return boolean_text(op, operands);
      return fmt::format(
          "{0} {2} {1}{3} ? {0} : {1}", a, operands[1], op == Op::minimum ? '<' : '>',
          kind_of(type.element) == Kind::real ? fmt::format(" || {0} != {0}", a) : "");
    case Op::bit_not:
      return (type.element == boolean ? "!" : "~") + a;
    case Op::select: {
      const bool widens = has_wide_lanes && node.operands[0]->type.lanes > 1;
      return fmt::format("{} ? {} : {}", widens ? conversion_text({i64, type.lanes}, a) : a,
                         operands[1], operands[2]);
    }
    case Op::cast:
      return cast_text(from, type, a);
    case Op::bitcast:
      return fmt::format("as_{}({})", type_name(type), a);
    default:
      if (!is_math_function(op)) break;
      return fmt::format("{}({}{})", name_of(op), a, operands.size() > 1 ? ", " + operands[1] : "");
  }
  std::string infix = a + " ";
  infix.append(operator_of(op)).append(" ").append(operands[1]);
  return is_comparison(op) && has_wide_lanes ? conversion_text(type, infix) : infix;
}

}  // namespace tilewright::detail::ir
