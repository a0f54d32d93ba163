// Walks over steps: in the order in which they run, or each once.
#include <algorithm>
#include <unordered_set>

#include "graph/base/interrupt.hpp"
#include "graph/lower/lower.hpp"

namespace tilewright::detail {

void for_each_step(const std::vector<Step>& steps, const std::function<void(const Step&)>& visit) {
  for (const Step& step : steps) {
    visit(step);
    for_each_step(step.body, visit);
    for_each_step(step.otherwise, visit);
  }
}

void for_each_step_reached(const std::vector<Step>& steps,
                           const std::function<void(const Step&)>& visit) {
  std::unordered_set<const Subprogram*> seen;
  std::vector<const Step*> pending;
  const auto push = [&](const std::vector<Step>& list) {
    for (auto step = list.rbegin(); step != list.rend(); ++step) pending.push_back(&*step);
  };
  for (push(steps); !pending.empty();) {
    const Step& step = *pending.back();
    pending.pop_back();
    visit(step);
    push(step.otherwise);
    push(step.body);
    if (step.callee != nullptr && seen.insert(step.callee).second) push(step.callee->steps);
  }
}

std::vector<const Subprogram*> callees_first(const Subprograms& subprograms) {
  std::vector<const Subprogram*> sorted(subprograms.size());
  for (const auto& [name, subprogram] : subprograms) sorted[subprogram->number] = subprogram.get();
  return sorted;
}

void StepRunner::repeat_block(int block, Index times) {
  for (Index pass = 0; pass < times; ++pass) {
    if (pass > 0) check_interrupt();
    run_block(block);
  }
}

void StepRunner::count(const Step& step, Index times) {
  for (Index pass = 0; pass < times && !step.counting.empty(); ++pass) {
    for (const std::vector<Assignment>& at_once : step.counting) {
      std::vector<NodePtr> formulas(at_once.size());
      std::ranges::transform(at_once, formulas.begin(), &Assignment::value);
      std::vector<Bytes> values = evaluate(formulas, counters_);
      for (std::size_t at = 0; at < values.size(); ++at)
        counters_[at_once[at].destination.get()] = std::move(values[at]);
    }
  }
}

bool StepRunner::holds(const Step& test) {
  if (test.counted_condition)
    return evaluate({test.counted_condition}, counters_)[0][0] != std::byte{};
  run_block(test.block);
  return is_true(test.buffer);
}

void StepRunner::run_steps(const std::vector<Step>& steps, Index times) {
  // Calls nest without limit, so there is no recursion.
  struct Loop {
    const std::vector<Step>* steps;
    Index passes;  // that are left, with this one
    std::size_t next = 0;
  };
  std::vector<Loop> loops;
  const auto enter = [&](const std::vector<Step>& list, Index passes) {
    const bool only_calls = list.size() == 1 && list[0].callee != nullptr && list[0].times == 1;
    const std::vector<Step>& body = only_calls ? list[0].callee->steps : list;
    if (is_one_block(body)) {
      repeat_block(body[0].block, passes);
      count(body[0], passes);
    } else if (passes > 0 && !body.empty()) {
      loops.push_back({&body, passes});
    }
  };
  for (enter(steps, times); !loops.empty();) {
    Loop& loop = loops.back();
    if (loop.next == loop.steps->size()) {
      loop.next = 0;
      if (--loop.passes == 0) {
        loops.pop_back();
      } else {
        check_interrupt();
      }
      continue;
    }
    const Step& step = (*loop.steps)[loop.next++];
    switch (step.kind) {
      case Step::Kind::compute:
        run_block(step.block);
        count(step, 1);
        break;
      case Step::Kind::repeat:
        enter(step.body, step.times);
        break;
      case Step::Kind::call:
        enter(step.callee->steps, step.times);
        break;
      case Step::Kind::while_loop:
        check_interrupt();
        if (!holds(step)) break;
        --loop.next;  // the test comes again after the body
        enter(step.body, 1);
        break;
      case Step::Kind::if_else:
        enter(holds(step) ? step.body : step.otherwise, 1);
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

}  // namespace tilewright::detail
