#include "sim/dry_run.hpp"

namespace tilewright::detail {
namespace {

class DryRun final : public StepRunner {
 public:
  struct TooLong {};

  BlockCounts counts;

 private:
  void run_block(int block) override { repeat_block(block, 1); }
  void repeat_block(int block, Index times) override {
    constexpr Index most_calls = 500'000;
    if (++calls_ > most_calls) throw TooLong();
    for (; times > 0 && counts.order.size() < BlockCounts::most_in_order; --times)
      counts.count(block);
    counts.runs[block] += static_cast<double>(times);
  }
  bool holds(const Step& test) override {
    run_block(test.block);
    counts.count(BlockCounts::decision);
    return StepRunner::holds(test);
  }
  bool is_true(int) override { broken(); }
  void stream(const Step&) override {}

  Index calls_ = 0;
};

}  // namespace

std::optional<BlockCounts> dry_run(const std::vector<Step>& steps, std::size_t blocks) {
  bool has_tests = false, needs_data = false;
  for_each_step_reached(steps, [&](const Step& step) {
    if (step.kind != Step::Kind::while_loop && step.kind != Step::Kind::if_else) return;
    has_tests = true;
    needs_data = needs_data || !step.counted_condition;
  });
  if (!has_tests || needs_data) return std::nullopt;
  DryRun run;
  run.counts.runs.resize(blocks);
  try {
    run.run_steps(steps);
  } catch (const DryRun::TooLong&) {
    return std::nullopt;
  }
  return std::move(run.counts);
}

}  // namespace tilewright::detail
