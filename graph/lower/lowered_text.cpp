// The forms before and after `build_stages`, as text.
#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/lower/formula_program.hpp"
#include "graph/node/print.hpp"

namespace tilewright::detail {
namespace {

std::string_view reason_text(Stored stored) {
  // clang-format off
  switch (stored) {
    case Stored::no:        break;
    case Stored::reduction: return "a reduction";
    case Stored::scatter:   return "a scatter";
    case Stored::loop:      return "a loop, a sort or a transform";
    case Stored::too_wide:  return "joins too much for one stage";
    case Stored::too_deep:  return "nests too deeply for one stage";
    case Stored::too_large: return "its user would be too large for one stage";
    case Stored::many_uses: return "read at too many different indices";
    case Stored::costly:    return "costs more to compute again";
    case Stored::placed:    return "placed by the program";
    case Stored::lookup:    return "runs where its table lies";
  }
  // clang-format on
  broken();
}

// Variables and literals are written out where they are used.
bool has_own_line(const Formula& formula) {
  return formula.is_stored() || (!formula.node->as<Variable>() && !formula.node->as<Literal>());
}

std::string operand_text(const Formulas& formulas, int at) {
  return has_own_line(formulas[at]) ? fmt::format("${}", at) : text(*formulas[at].node, {});
}

std::string formula_line(const Formulas& formulas, int at) {
  const Formula& formula = formulas[at];
  if (!has_own_line(formula)) return "";
  std::vector<std::string> inputs;
  inputs.reserve(formula.inputs.size());
  for (const int input : formula.inputs) inputs.push_back(operand_text(formulas, input));
  const Node& node = *formula.node;
  std::string line = fmt::format("  ${}: {}{} = {}", at, name_of(node.dtype), text(node.shape),
                                 text(node, std::move(inputs)));
  if (!formula.name.empty()) line += "  " + text(Annotation{formula.name});
  if (formula.is_stored()) line += fmt::format("  (stored: {})", reason_text(formula.stored));
  return line + '\n';
}

// Each formula comes before the first statement that uses it, where its variables have their
// values.
std::string statement_lines(const Formulas& formulas,
                            const std::vector<FormulaAssignment>& statement, int& printed) {
  std::string lines, assignments;
  for (const auto [destination, value] : statement) {
    while (printed <= std::max(destination, value)) lines += formula_line(formulas, printed++);
    assignments += fmt::format("{}{} <- {}", assignments.empty() ? "  " : ", ",
                               operand_text(formulas, destination), operand_text(formulas, value));
  }
  return statement.empty() ? "" : lines + assignments + '\n';
}

}  // namespace

std::string text(const FormulaProgram& program) {
  std::string lines;
  int blocks = 0;
  for (const FormulaGroup& group : program.groups) {
    int printed = 0;
    for (const FormulaBlock& block : group.blocks) {
      lines += fmt::format("block {}\n", blocks++);
      for (const std::vector<FormulaAssignment>& statement : block.statements) {
        lines += statement_lines(group.formulas, statement, printed);
      }
    }
  }
  return lines;
}

std::string text(const Lowered& lowered) {
  std::string lines;
  for (std::size_t block = 0; block < lowered.blocks.size(); ++block) {
    lines += fmt::format("block {}\n", block);
    for (const Stage& stage : lowered.blocks[block]) lines += text(stage, lowered.buffers);
  }
  return lines;
}

}  // namespace tilewright::detail
