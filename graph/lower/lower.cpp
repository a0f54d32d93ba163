#include "graph/lower/lower.hpp"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/lower/counters.hpp"
#include "graph/lower/destinations.hpp"
#include "graph/lower/materialise.hpp"
#include "graph/lower/scopes.hpp"
#include "graph/node/shared_statements.hpp"

namespace tilewright::detail {
namespace {

bool is_stream(const Statement& statement) {
  return statement.kind == Statement::Kind::to_host || statement.kind == Statement::Kind::from_host;
}

// Whether blocks cut at the streams would compute the same formulas over and over, as when each
// step of an unrolled recurrence goes to the host.
bool repeats_formulas(const std::vector<const Statement*>& straight) {
  constexpr std::size_t most_repeats = 16, few_nodes = 4096;
  std::vector<std::vector<NodePtr>> blocks(1);
  std::vector<NodePtr> all;
  for (const Statement* statement : straight) {
    for (const Assignment& assignment : statement->assignments)
      blocks.back().push_back(assignment.value);
    if (is_stream(*statement)) blocks.insert(blocks.end(), {{statement->tensor}, {}});
  }
  if (blocks.size() <= most_repeats) return false;
  for (const std::vector<NodePtr>& roots : blocks)
    all.insert(all.end(), roots.begin(), roots.end());
  const std::size_t limit =
      std::max(most_repeats * (in_order(all).size() + blocks.size()), few_nodes);
  std::size_t nodes = 0;
  return std::ranges::any_of(blocks, [&](const std::vector<NodePtr>& roots) {
    nodes += in_order(roots).size();
    return nodes > limit;
  });
}

// A block before its formulas are numbered.
struct PendingBlock {
  std::vector<const AtOnce*> statements;
  NodePtr host_value;
};

void count_users(FormulaGroup& group) {
  Formulas& formulas = group.formulas;
  for (const int value : assigned_values(group)) ++formulas[value].users;
  for (auto formula = formulas.rbegin(); formula != formulas.rend(); ++formula) {
    if (formula->users == 0) continue;
    for (const int input : formula->inputs) ++formulas[input].users;
  }
}

FormulaGroup group_of(const std::vector<PendingBlock>& blocks) {
  FormulaGroup group;
  for (const PendingBlock& block : blocks) {
    if (block.host_value) group.temporaries.push_back(block.host_value);
  }
  FormulaNumbering numbering(group.formulas);
  const auto add = [&](const AtOnce& assignments) {
    std::vector<FormulaAssignment>& statement = group.blocks.back().statements.emplace_back();
    for (const auto& [destination, value] : assignments) {
      if (destination->size() > 0)
        statement.push_back({numbering.add(destination), numbering.add(value)});
    }
    for (const FormulaAssignment& one : statement) numbering.note_assignment_to(one.destination);
  };
  for (const PendingBlock& block : blocks) {
    group.blocks.push_back({{}, block.host_value});
    for (const AtOnce* assignments : block.statements) {
      const std::vector<AtOnce> simpler = with_simple_destinations(*assignments, group.temporaries);
      if (simpler.empty()) add(*assignments);
      std::ranges::for_each(simpler, add);
    }
  }
  count_users(group);
  spread_names(group.formulas);
  return group;
}

Step control_step(const Statement& statement) {
  using Kind = Statement::Kind;
  Step step{.times = statement.times, .stream = statement.stream};
  step.kind = statement.kind == Kind::repeat       ? Step::Kind::repeat
              : statement.kind == Kind::while_loop ? Step::Kind::while_loop
              : statement.kind == Kind::if_else    ? Step::Kind::if_else
              : statement.kind == Kind::to_host    ? Step::Kind::to_host
                                                   : Step::Kind::from_host;
  return step;
}

// Copies a condition or a stream's tensor to or from a temporary that the host can reach. The block
// points to `copy`.
PendingBlock host_block(const Statement& statement, AtOnce& copy) {
  const NodePtr& tensor = statement.tensor;
  const NodePtr value = make_variable(0, "%host", tensor->dtype, tensor->shape);
  copy = {statement.kind == Statement::Kind::from_host ? Assignment{tensor, value}
                                                       : Assignment{value, tensor}};
  return {{&copy}, value};
}

class Lowering {
 public:
  Lowering(const Dataflow& dataflow, FormulaProgram& lowered)
      : dataflow_(dataflow),
        lowered_(lowered),
        shared_(statements_to_share(dataflow)),
        counters_(find_counters(dataflow)) {}

  void lower() {
    for (const auto& [name, program] : dataflow_.programs) {
      lists_.push_back({&lowered_.programs[name], {program.get()}});
      while (!lists_.empty()) advance(lists_.back());
    }
  }

 private:
  // A list of steps in the making. Calls nest without limit, so there is no recursion.
  struct List {
    std::vector<Step>* steps;
    std::vector<const Statement*> pending;        // the next one is last
    std::vector<const Statement*> straight = {};  // assignments and streams
    const Statement* defined = nullptr;           // when the list is a subprogram's
  };

  void advance(List& list) {
    if (list.pending.empty()) {
      end_straight(list);
      if (list.defined != nullptr) publish(callees_.at(list.defined));
      lists_.pop_back();
      return;
    }
    const Statement* next = list.pending.back();
    list.pending.pop_back();
    if (next == nullptr) return;
    if (next != list.defined && shared_.contains(next)) {
      end_straight(list);
      call(*next, *list.steps);
    } else if (next->kind == Statement::Kind::sequence) {
      for (auto part = next->children.rbegin(); part != next->children.rend(); ++part) {
        list.pending.push_back(part->get());
      }
    } else if (next->kind == Statement::Kind::assign || is_stream(*next)) {
      list.straight.push_back(next);
    } else {
      end_straight(list);
      AtOnce test;
      Step& step = list.steps->emplace_back(control_step(*next));
      if (next->tensor) {
        lowered_.groups.push_back(group_of({host_block(*next, test)}));
        step.block = blocks_++;
        if (counters_.tests.contains(next)) step.counted_condition = next->tensor;
      }
      const std::vector<StatementPtr>& sides = next->children;
      if (sides.size() > 1) lists_.push_back({&step.otherwise, {sides[1].get()}});
      if (!sides.empty()) lists_.push_back({&step.body, {sides[0].get()}});
    }
  }

  void call(const Statement& statement, std::vector<Step>& steps) {
    std::shared_ptr<Subprogram>& callee = callees_[&statement];
    if (!callee) {
      callee = std::make_shared<Subprogram>();
      lists_.push_back({&callee->steps, {&statement}, {}, &statement});
    }
    if (steps.empty() || steps.back().callee != callee.get()) {
      steps.push_back({.kind = Step::Kind::call, .callee = callee.get()});
    }
    ++steps.back().times;
  }

  void publish(const std::shared_ptr<Subprogram>& subprogram) {
    subprogram->number = static_cast<int>(lowered_.subprograms.size());
    std::string& name = subprogram->name = "%shared" + std::to_string(subprogram->number);
    while (dataflow_.programs.contains(name)) name.insert(0, 1, '%');
    lowered_.programs[name] = subprogram->steps;
    lowered_.subprograms[name] = subprogram;
  }

  // A block for each stream, and one for the assignments between two.
  void end_straight(List& list) {
    const std::vector<const Statement*> straight = std::exchange(list.straight, {});
    const bool is_together = repeats_formulas(straight);
    std::vector<PendingBlock> blocks;
    std::deque<AtOnce> copies;
    const auto end_group = [&] {
      if (!blocks.empty()) lowered_.groups.push_back(group_of(std::exchange(blocks, {})));
    };
    bool is_assigning = false;
    for (const Statement* statement : straight) {
      const bool streams = is_stream(*statement);
      if (streams || !is_assigning) {
        if (!is_together) end_group();
        list.steps->emplace_back(streams ? control_step(*statement) : Step()).block = blocks_++;
        blocks.push_back(streams ? host_block(*statement, copies.emplace_back()) : PendingBlock());
      }
      if (!streams) blocks.back().statements.push_back(&statement->assignments);
      AtOnce counting;
      std::ranges::copy_if(statement->assignments, std::back_inserter(counting),
                           [&](const Assignment& one) {
                             return counters_.variables.contains(one.destination.get());
                           });
      if (!counting.empty()) list.steps->back().counting.push_back(std::move(counting));
      is_assigning = !streams;
    }
    end_group();
  }

  const Dataflow& dataflow_;
  FormulaProgram& lowered_;
  int blocks_ = 0;
  std::unordered_set<const Statement*> shared_;
  Counters counters_;
  std::unordered_map<const Statement*, std::shared_ptr<Subprogram>> callees_;
  std::deque<List> lists_;  // the innermost is last
};

}  // namespace

std::vector<int> assigned_values(const FormulaGroup& group) {
  std::vector<int> values;
  for (const FormulaBlock& block : group.blocks) {
    for (const std::vector<FormulaAssignment>& statement : block.statements) {
      for (const FormulaAssignment& assignment : statement) values.push_back(assignment.value);
    }
  }
  return values;
}

FormulaProgram lower_to_formulas(const Dataflow& dataflow) {
  FormulaProgram program{.variables = dataflow.variables};
  Lowering(dataflow, program).lower();
  return program;
}

Lowered lower(const Dataflow& dataflow) { return lower(dataflow, TargetCosts{}); }

Lowered lower(const Dataflow& dataflow, const TargetCosts& costs) {
  FormulaProgram program = lower_to_formulas(dataflow);
  materialise(program, costs);
  return build_stages(std::move(program));
}

std::set<int> repeated_blocks(const Programs& programs) {
  std::set<int> blocks;
  for (const auto& [name, steps] : programs) {
    // Engine::run repeats a whole program; one with no name runs once.
    if (!name.empty() && is_one_block(steps)) blocks.insert(steps[0].block);
    for_each_step(steps, [&](const Step& step) {
      if (repeats_one_block(step)) blocks.insert(step.body[0].block);
    });
  }
  return blocks;
}

}  // namespace tilewright::detail
