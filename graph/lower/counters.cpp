#include "graph/lower/counters.hpp"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

namespace tilewright::detail {
namespace {

using NodeSet = std::set<const Node*>;

// The variables of a formula that is cheap for the host, and that no device rounds.
std::optional<NodeSet> counted_from(const NodePtr& formula) {
  constexpr Index most_elements = 4096, most_nodes = 1024;
  NodeSet seen, variables;
  for (std::vector pending{formula.get()}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    if (kind_of(node->dtype) >= Kind::real || node->size() > most_elements ||
        std::ssize(seen) > most_nodes)
      return std::nullopt;
    if (node->as<Variable>()) variables.insert(node);
    for (const NodePtr& input : node->inputs) pending.push_back(input.get());
  }
  return variables;
}

class CounterSearch {
 public:
  explicit CounterSearch(const Dataflow& dataflow)
      : dataflow_(dataflow), statements_(statements_of(dataflow)) {
    std::erase(statements_, nullptr);
  }

  Counters counters() {
    find_tests();
    if (tests_.empty()) return {};
    find_sources();
    refuse_what_runs_begin_with();
    Counters found;
    for (const auto& [test, variables] : tests_) {
      const NodeSet all = with_sources(variables);
      if (std::ranges::any_of(all,
                              [&](const Node* variable) { return refused_.contains(variable); }))
        continue;
      found.tests.insert(test);
      found.variables.insert(all.begin(), all.end());
    }
    return found;
  }

 private:
  // A loop with no test inside is left to the device, which may run many passes to a launch.
  void find_tests() {
    std::unordered_set<const Statement*> with_tests;
    const auto has_test = [&](const StatementPtr& child) {
      return with_tests.contains(child.get());
    };
    for (const Statement* statement : statements_) {
      const bool is_while = statement->kind == Statement::Kind::while_loop;
      const bool is_branch = statement->kind == Statement::Kind::if_else;
      const bool is_plain = !is_branch && std::ranges::none_of(statement->children, has_test);
      if (is_plain && (is_while || statement->kind == Statement::Kind::repeat))
        in_plain_loops_.insert(statement);
      if (is_while || !is_plain) with_tests.insert(statement);
      if (is_plain || !statement->tensor) continue;
      if (auto variables = counted_from(statement->tensor))
        tests_.emplace(statement, std::move(*variables));
    }
  }

  void refuse_all_of(const NodePtr& destination) {
    for (const NodePtr& node : in_order({&destination, 1})) refused_.insert(node.get());
  }

  void find_sources() {
    for (auto next = statements_.rbegin(); next != statements_.rend(); ++next) {
      const Statement& statement = **next;
      const bool is_left = in_plain_loops_.contains(&statement);
      for (const StatementPtr& child : statement.children) {
        if (is_left) in_plain_loops_.insert(child.get());
      }
      if (statement.kind == Statement::Kind::from_host) refuse_all_of(statement.tensor);
      for (const auto& [destination, value] : statement.assignments) {
        const auto variables =
            destination->as<Variable>() && !is_left ? counted_from(value) : std::nullopt;
        if (!variables) {
          refuse_all_of(destination);
          continue;
        }
        sources_[destination.get()].insert(variables->begin(), variables->end());
        reads_[&statement].insert(variables->begin(), variables->end());
      }
    }
  }

  // The user may have written anything there.
  void refuse_what_runs_begin_with() {
    std::unordered_map<const Statement*, NodeSet> sets;  // on every path through it
    for (const Statement* statement : statements_) {
      NodeSet &read = reads_[statement], &set = sets[statement];
      if (const auto test = tests_.find(statement); test != tests_.end()) read = test->second;
      for (const Assignment& one : statement->assignments) {
        if (sources_.contains(one.destination.get())) set.insert(one.destination.get());
      }
      for (const StatementPtr& child : statement->children) {
        std::ranges::set_difference(reads_[child.get()], set, std::inserter(read, read.end()));
        if (statement->kind == Statement::Kind::sequence)
          set.insert(sets[child.get()].begin(), sets[child.get()].end());
      }
    }
    for (const auto& [name, program] : dataflow_.programs)
      refused_.insert(reads_[program.get()].begin(), reads_[program.get()].end());
  }

  NodeSet with_sources(const NodeSet& variables) {
    NodeSet all;
    for (std::vector pending(variables.begin(), variables.end()); !pending.empty();) {
      const Node* variable = pending.back();
      pending.pop_back();
      if (all.insert(variable).second)
        pending.insert(pending.end(), sources_[variable].begin(), sources_[variable].end());
    }
    return all;
  }

  const Dataflow& dataflow_;
  std::vector<const Statement*> statements_;  // children first
  std::unordered_set<const Statement*> in_plain_loops_;
  std::unordered_map<const Statement*, NodeSet> tests_, reads_;  // reads_: before it sets them
  std::unordered_map<const Node*, NodeSet> sources_;
  NodeSet refused_;
};

}  // namespace

Counters find_counters(const Dataflow& dataflow) { return CounterSearch(dataflow).counters(); }

}  // namespace tilewright::detail
