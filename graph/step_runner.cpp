#include "graph/lower.hpp"

namespace tilewright::detail {

void StepRunner::repeat_block(int block, Index times) {
  for (Index pass = 0; pass < times; ++pass) run_block(block);
}

void StepRunner::run_steps(const std::vector<Step>& steps, Index times) {
  if (is_one_block(steps)) return repeat_block(steps[0].block, times);
  const auto passes = [&](const Step& test) {
    run_block(test.block);
    return is_true(test.buffer);
  };
  for (Index pass = 0; pass < times && !steps.empty(); ++pass) {
    for (const Step& step : steps) {
      switch (step.kind) {
        case Step::Kind::compute:
          run_block(step.block);
          break;
        case Step::Kind::repeat:
          run_steps(step.body, step.times);
          break;
        case Step::Kind::while_loop:
          while (passes(step)) run_steps(step.body);
          break;
        case Step::Kind::if_else:
          run_steps(passes(step) ? step.body : step.otherwise);
          break;
        case Step::Kind::to_host:
          run_block(step.block);
          stream(step);
          break;
        case Step::Kind::from_host:
          stream(step);
          run_block(step.block);
          break;
      }
    }
  }
}

}  // namespace tilewright::detail
