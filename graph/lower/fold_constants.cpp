#include "graph/lower/fold_constants.hpp"

#include <algorithm>
#include <memory>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "graph/base/error.hpp"
#include "graph/lower/formulas.hpp"
#include "graph/node/evaluate.hpp"

namespace tilewright::detail {
namespace {

// The host's evaluator is slow, and holds whole arrays.
constexpr Index most_folded_points = Index{1} << 26;

// What a formula without variables reads and does.
struct ConstantWork {
  Index largest_constant = 0;  // in bytes
  bool computes = false;
};

bool can_run_ahead(const Node& node) {
  const auto* said = node.as<Annotation>();
  return node.open == 0 && node.size() <= most_folded_points && !node.as<Variable>() &&
         !node.as<Iterate>() && !node.as<Scan>() && !(said && (said->tiles || said->layout));
}

bool only_selects(const Node& node) {
  const auto* each = node.as<Elementwise>();
  return is_reindexing(node) || node.as<Concat>() ||
         (each && (each->op == Op::real || each->op == Op::imag));
}

std::unordered_map<const Node*, ConstantWork> constant_work(
    const std::vector<NodePtr>& order, const std::function<bool(const Node&)>& stays) {
  std::unordered_map<const Node*, ConstantWork> works;
  for (const NodePtr& node : order) {
    const auto is_constant = [&](const NodePtr& input) { return works.contains(input.get()); };
    if (!can_run_ahead(*node) || !std::ranges::all_of(node->inputs, is_constant) ||
        (node->as<Constant>() && stays(*node)))
      continue;
    ConstantWork work{node->as<Constant>() ? node->size() * size_of(node->dtype) : 0,
                      !node->inputs.empty() && !only_selects(*node)};
    for (const NodePtr& input : node->inputs) {
      const ConstantWork& below = works.at(input.get());
      work = {std::max(work.largest_constant, below.largest_constant),
              work.computes || below.computes};
    }
    works[node.get()] = work;
  }
  return works;
}

// [node]: what takes its place, for those that change.
std::unordered_map<const Node*, NodePtr> replacements(
    const std::vector<NodePtr>& roots, FoldedConstants& known,
    const std::function<bool(const Node&)>& stays) {
  const std::vector<NodePtr> order = in_order(roots);
  const auto works = constant_work(order, stays);
  std::unordered_set<const Node*> needed;
  for (const NodePtr& root : roots) needed.insert(root.get());
  std::unordered_map<const Node*, NodePtr> changed;
  for (const NodePtr& node : std::views::reverse(order)) {
    if (!needed.contains(node.get())) continue;
    const auto work = works.find(node.get());
    if (work != works.end() && work->second.computes && !is_reindexing(*node) && node->size() > 0 &&
        node->size() * size_of(node->dtype) <= work->second.largest_constant) {
      if (const NodePtr constant = known.of(node)) changed[node.get()] = constant;
    }
    if (changed.contains(node.get())) continue;
    for (const NodePtr& input : node->inputs) needed.insert(input.get());
  }
  if (changed.empty()) return changed;
  // Every formula is made again, since lowering computes them in the order of their making.
  for (const NodePtr& node : order) {
    if (!needed.contains(node.get()) || node->inputs.empty() || changed.contains(node.get()))
      continue;
    std::vector<NodePtr> inputs = node->inputs;
    for (NodePtr& input : inputs) {
      if (const auto other = changed.find(input.get()); other != changed.end())
        input = other->second;
    }
    changed[node.get()] =
        make_node("constant", node->primitive, node->dtype, node->shape, std::move(inputs));
  }
  return changed;
}

}  // namespace

NodePtr FoldedConstants::of(const NodePtr& formula) {
  NodePtr& known = by_serial_[formula->serial];
  if (known) return known;
  try {
    known = make_node("constant", Constant{std::move(evaluate({formula}, {}).front())},
                      formula->dtype, formula->shape);
  } catch (const Error&) {
    return nullptr;
  }
  const std::vector<std::byte>& bytes = known->as<Constant>()->bytes;
  const std::string_view value(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return known = by_value_.try_emplace({known->dtype, known->shape, value}, known).first->second;
}

StatementPtr fold_constants(const StatementPtr& program, FoldedConstants& known,
                            const std::function<bool(const Node&)>& stays) {
  const std::vector<const Statement*> statements = statements_of({.programs = {{"", program}}});
  std::vector<NodePtr> roots;
  for (const Statement* statement : statements) {
    if (statement == nullptr) continue;
    if (statement->tensor) roots.push_back(statement->tensor);
    for (const auto& [destination, value] : statement->assignments)
      roots.insert(roots.end(), {destination, value});
  }
  const auto changed = replacements(roots, known, stays);
  if (changed.empty()) return program;
  const auto replace = [&](NodePtr& node) {
    if (const auto other = changed.find(node.get()); other != changed.end()) node = other->second;
  };
  std::unordered_map<const Statement*, StatementPtr> copies;
  for (const Statement* statement : statements) {
    if (statement == nullptr) continue;
    const auto copy = std::make_shared<Statement>(*statement);
    replace(copy->tensor);
    for (Assignment& assignment : copy->assignments) {
      replace(assignment.destination);
      replace(assignment.value);
    }
    for (StatementPtr& child : copy->children) child = copies[child.get()];
    copies[statement] = copy;
  }
  return copies.at(program.get());
}

}  // namespace tilewright::detail
