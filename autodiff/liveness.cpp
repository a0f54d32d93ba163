#include "autodiff/liveness.hpp"

#include <algorithm>

namespace tilewright::detail {
namespace {

Dataflow alone(const Program& program) { return {.programs = {{"", Internals::node(program)}}}; }

Program sliced_assignment(const Statement& statement, Variables& live) {
  std::vector<std::pair<Tensor, Tensor>> kept;
  std::vector<NodePtr> values;
  for (const auto& [destination, value] : statement.assignments) {
    if (common(variables_in({destination}), live).empty()) continue;
    kept.emplace_back(tensor_of(destination), tensor_of(value));
    values.push_back(value);
  }
  for (const auto& [destination, value] : statement.assignments) live.erase(destination);
  add_all(live, variables_in(values));
  return kept.empty() ? Program() : assign(kept);
}

Program sliced_step(const Statement& statement, Variables& live) {
  using Form = Statement::Kind;
  if (statement.kind == Form::assign) return sliced_assignment(statement, live);
  if (common(written_by(program_of(statement)), live).empty()) return {};
  if (statement.kind == Form::from_host) {
    fail(
        "adjoint: a loop reads the stream '{}', which cannot be read again on the way back; load "
        "the "
        "values into a variable before the loop, and take them from there",
        statement.stream);
  }
  const Program body = program_of(statement.children[0]);
  if (statement.kind == Form::repeat) return repeat(statement.times, sliced_pass(body, live));
  const Tensor condition = tensor_of(statement.tensor);
  if (statement.kind == Form::while_loop) {
    add_all(live, variables_in({statement.tensor}));
    return while_loop(condition, sliced_pass(body, live));
  }
  Variables other = live;
  const Program then = sliced(body, live),
                otherwise = sliced(program_of(statement.children[1]), other);
  add_all(live, other);
  add_all(live, variables_in({statement.tensor}));
  return if_else(condition, then, otherwise);
}

}  // namespace

Variables variables_in(const std::vector<NodePtr>& formulas) {
  Variables variables;
  for (const NodePtr& node : in_order(formulas)) {
    if (node->as<Variable>()) variables.insert(node);
  }
  return variables;
}

Variables variables_in(const Program& program) { return variables_in(roots_of(alone(program))); }

std::vector<NodePtr> destinations_of(const Statement& statement) {
  if (statement.kind == Statement::Kind::from_host) return {statement.tensor};
  std::vector<NodePtr> destinations;
  for (const Assignment& assignment : statement.assignments)
    destinations.push_back(assignment.destination);
  return destinations;
}

Variables written_by(const Program& program) {
  std::vector<NodePtr> destinations;
  for (const Statement* statement : statements_of(alone(program))) {
    if (statement) std::ranges::move(destinations_of(*statement), std::back_inserter(destinations));
  }
  return variables_in(destinations);
}

void add_all(Variables& variables, const Variables& more) {
  variables.insert(more.begin(), more.end());
}

Variables common(const Variables& a, const Variables& b) {
  Variables both = a;
  std::erase_if(both, [&](const NodePtr& variable) { return !b.contains(variable); });
  return both;
}

Variables without(Variables variables, const Variables& removed) {
  std::erase_if(variables, [&](const NodePtr& variable) { return removed.contains(variable); });
  return variables;
}

Program sliced(const Program& program, Variables& live) {
  const std::vector<const Statement*> steps = flatten(Internals::node(program));
  std::vector<Program> kept(steps.size());
  for (std::size_t at = steps.size(); at-- > 0;) kept[at] = sliced_step(*steps[at], live);
  return sequence(kept);
}

Program sliced_pass(const Program& body, Variables& live) {
  while (true) {
    Variables before = live;
    Program pass = sliced(body, before);
    if (without(before, live).empty()) return pass;
    add_all(live, before);
  }
}

Variables read_at_start(const Program& program) {
  Variables live = written_by(program);
  sliced(program, live);
  return live;
}

}  // namespace tilewright::detail
