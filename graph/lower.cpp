#include "graph/lower.hpp"

#include "graph/lower_block.hpp"

namespace tilewright::detail {
namespace {

class Lowering {
 public:
  explicit Lowering(Lowered& lowered) : lowered_(lowered), buffers_(lowered.buffers) {}

  void lower(const Dataflow& dataflow) {
    for (const NodePtr& variable : dataflow.variables) buffers_.of_storage(variable);
    for (const auto& [name, program] : dataflow.programs)
      lowered_.programs[name] = steps_of(program);
  }

 private:
  int add_block(std::span<const AtOnce* const> assignments) {
    lowered_.blocks.push_back(lower_block(assignments, buffers_));
    return static_cast<int>(lowered_.blocks.size()) - 1;
  }

  std::vector<Step> steps_of(const StatementPtr& program) {
    std::vector<Step> steps;
    std::vector<const AtOnce*> straight;
    const auto end_block = [&] {
      if (!straight.empty()) steps.push_back({.block = add_block(straight)});
      straight.clear();
    };
    for (const Statement* statement : flatten(program)) {
      if (statement->kind == Statement::Kind::assign) {
        straight.push_back(&statement->assignments);
      } else {
        end_block();
        steps.push_back(control_step(*statement));
      }
    }
    end_block();
    return steps;
  }

  Step control_step(const Statement& statement) {
    using Kind = Statement::Kind;
    Step step{.times = statement.times, .stream = statement.stream};
    step.kind = statement.kind == Kind::repeat       ? Step::Kind::repeat
                : statement.kind == Kind::while_loop ? Step::Kind::while_loop
                : statement.kind == Kind::if_else    ? Step::Kind::if_else
                : statement.kind == Kind::to_host    ? Step::Kind::to_host
                                                     : Step::Kind::from_host;
    if (const NodePtr& tensor = statement.tensor) {
      const NodePtr shared = buffers_.temporary_variable(tensor->dtype, tensor->shape);
      const AtOnce copy{statement.kind == Kind::from_host ? Assignment{tensor, shared}
                                                          : Assignment{shared, tensor}};
      step.buffer = buffers_.of_storage(shared);
      step.block = add_block(std::array{&copy});
    }
    if (!statement.children.empty()) step.body = steps_of(statement.children[0]);
    if (statement.children.size() > 1) step.otherwise = steps_of(statement.children[1]);
    return step;
  }

  Lowered& lowered_;
  BufferTable buffers_;
};

}  // namespace

Lowered lower(const Dataflow& dataflow) {
  Lowered lowered;
  Lowering(lowered).lower(dataflow);
  return lowered;
}

}  // namespace tilewright::detail
