#include "codegen/print/expr_printer.hpp"

#include "codegen/ir/index_arithmetic.hpp"
#include "codegen/print/vector_functions.hpp"
#include "graph/base/error.hpp"

namespace tilewright::detail::ir {
namespace {

bool is_zero(const Expr& index) {
  if (const auto* affine = index->as<Affine>()) return affine->index == 0;
  return index->as<Number>() && index->as<Number>()->value.integer == 0;
}

}  // namespace

ExprPrinter::ExprPrinter(const Kernel& kernel, Prelude& prelude)
    : kernel_(kernel), prelude_(prelude), names_(kernel.variables.size()) {
  for (const Array& array : kernel.arrays) namesakes_[array.name] = 1;
}

const std::string& ExprPrinter::name_of(int variable) {
  std::string& unique = names_[variable];
  if (unique.empty()) {
    const std::string& given = kernel_.variables[variable].name;
    const int number = namesakes_[given]++;
    unique = number == 0 && given.size() > 1 ? given : given + std::to_string(number);
  }
  return unique;
}

ExprPrinter::Printed ExprPrinter::print(const Expr& expr) {
  return std::visit([&](const auto& content) { return print(*expr, content); }, expr->content);
}

std::string ExprPrinter::bound(const Expr& expr, Precedence least) {
  Printed printed = print(expr);
  return printed.precedence < least ? "(" + printed.text + ")" : std::move(printed.text);
}

std::string ExprPrinter::element(const ExprNode& address) {
  if (address.operands.size() == 1) return text(address.operands[0]);
  std::string parts;
  for (const Expr& part : address.operands)
    parts += (parts.empty() ? "" : " + ") + bound(part, product);
  return parts;
}

Operand ExprPrinter::operand(const Expr& expr) {
  const auto* address = expr->as<Address>();
  if (!address) return {bound(expr, prefix)};
  const Array& array = kernel_.arrays[address->array];
  Operand all{array.name, "(size_t)" + array.name, array.name, "", array.type};
  for (const Expr& part : expr->operands) {
    const auto [plain, precedence] = print(part);
    const std::string term = precedence < prefix ? "(" + plain + ")" : plain;
    all.element += expr->operands.size() == 1 ? plain : (all.element.empty() ? "" : " + ") + term;
    if (is_zero(part)) continue;
    all.text.append(" + ").append(term);
    // Each part is scaled alone, so that those which a loop does not change stay out of it.
    all.integer += fmt::format(" + (long){} * {}", term, size_of(array.type.element));
  }
  return all;
}

std::string ExprPrinter::place(const Expr& address, Type type, bool is_aligned) {
  const Array& array = kernel_.arrays[address->as<Address>()->array];
  // Until lower_lanes, an address may have lanes.
  if (type.lanes == array.type.lanes || address->type.lanes > 1)
    return fmt::format("{}[{}]", array.name, element(*address));
  const char* space = array.space == Space::local ? "local"
                      : array.is_written          ? "global"
                                                  : "global const";
  return is_aligned ? fmt::format("*({} {}*)({})", space, type_name(type), text(address))
                    : fmt::format("(({} {}*)({}))->lanes", space, unaligned_type(type, prelude_),
                                  text(address));
}

ExprPrinter::Printed ExprPrinter::print(const ExprNode& node, const Number& given) {
  std::string digits = number_text(node.type.element, given.value);
  const Precedence precedence = digits[0] == '-' ? product : name;  // so that no "--" is formed
  return {std::move(digits), precedence};
}

ExprPrinter::Printed ExprPrinter::print(const ExprNode&, const Use& use) {
  return {name_of(use.variable)};
}

ExprPrinter::Printed ExprPrinter::print(const ExprNode& node, const Affine& affine) {
  return print(IndexArithmetic(kernel_).sum(affine.index, node.type.element, Number::Role::none));
}

ExprPrinter::Printed ExprPrinter::print(const ExprNode&, const Holds& test) {
  return print(IndexArithmetic(kernel_).test(test.guard));
}

ExprPrinter::Printed ExprPrinter::print(const ExprNode& node, const Apply& applied) {
  if (const auto function = vector_function(applied.op, node.type, prelude_))
    return {fmt::format("{}({})", *function, text(node.operands[0]))};
  std::vector<std::string> operands;
  operands.reserve(node.operands.size());
  for (const Expr& each : node.operands) operands.push_back(bound(each, prefix));
  return {op_text(node, operands), applied.op == Op::cast ? prefix : choice};
}

ExprPrinter::Printed ExprPrinter::print(const ExprNode& node, const Arithmetic& step) {
  const Expr &a = node.operands[0], &b = node.operands.back();
  const auto infix = [&](std::string_view symbol, Precedence precedence, const Expr& right) {
    std::string whole = bound(a, precedence);
    whole.append(" ").append(symbol).append(" ");
    whole += bound(right, static_cast<Precedence>(precedence + 1));
    return Printed{std::move(whole), precedence};
  };
  switch (step.op) {
    case Op::add:
      if (is_zero(b)) return print(a);
      if (const auto* given = b->as<Number>(); given && given->value.integer < 0)
        return infix("-", sum, number(b->type.element, {-given->value.integer}));
      [[fallthrough]];
    case Op::subtract:
      return infix(operator_of(step.op), sum, b);
    case Op::divide:
    case Op::remainder:
      if (node.type.element == i64) {
        const std::string dividend = bound(a, prefix);
        return {fmt::format("(long)((ulong){} {} {})", dividend, operator_of(step.op), text(b)),
                prefix};
      }
      [[fallthrough]];
    case Op::multiply:
      return infix(operator_of(step.op), product, b);
    case Op::negate:
    case Op::bit_not:
      return {(step.op == Op::negate ? "-" : "!") + bound(a, name), prefix};
    case Op::minimum:
    case Op::maximum: {
      const std::string first = text(a);
      return {fmt::format("{}({}, {})", step.op == Op::minimum ? "min" : "max", first, text(b))};
    }
    case Op::bit_and:
      return infix("&&", both, b);
    case Op::bit_or:
      return infix("||", either, b);
    default:
      return infix(operator_of(step.op), comparison, b);
  }
}

ExprPrinter::Printed ExprPrinter::print(const ExprNode& node, const Call&) {
  std::vector<Operand> operands;
  for (const Expr& each : node.operands) operands.push_back(operand(each));
  const bool may_be_a_cast = node.is(Intrinsic::widen) || node.is(Intrinsic::narrow);
  return {call_text(node, operands, prelude_), may_be_a_cast ? product : name};
}

ExprPrinter::Printed ExprPrinter::print(const ExprNode& node, const Address& address) {
  std::string pointer = kernel_.arrays[address.array].name;
  for (const Expr& part : node.operands) {
    if (!is_zero(part)) pointer += " + " + bound(part, product);
  }
  return {std::move(pointer), sum};
}

ExprPrinter::Printed ExprPrinter::print(const ExprNode& node, const Load& loaded) {
  std::string value = loaded.stays_scalar
                          ? fmt::format("*(global const volatile {}*)({})", type_name(node.type),
                                        text(node.operands[0]))
                          : place(node.operands[0], node.type, loaded.is_aligned);
  if (node.operands.size() == 1) return {value, value[0] == '*' ? prefix : name};
  return {fmt::format("{} ? {} : ({})(0)", bound(node.operands[1], either), value,
                      type_name(node.type)),
          choice};
}

ExprPrinter::Printed ExprPrinter::print(const ExprNode& node, const Extract& part) {
  std::string lanes = bound(node.operands[0], name) + ".s";
  for (Index lane = 0; lane < node.type.lanes; ++lane)
    lanes += fmt::format("{:x}", part.first + lane);
  return node.type == Type{boolean} ? Printed{"-" + lanes, product} : Printed{lanes};
}

ExprPrinter::Printed ExprPrinter::print(const ExprNode& node, const Pack&) {
  std::string lanes;
  for (const Expr& lane : node.operands) {
    if (!lanes.empty()) lanes += ", ";
    lanes += node.type.element == boolean ? "-" + bound(lane, name) : text(lane);
  }
  return {fmt::format("({})({})", type_name(node.type), lanes), prefix};
}

}  // namespace tilewright::detail::ir
