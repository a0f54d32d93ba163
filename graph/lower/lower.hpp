// From programs to blocks of stages under control flow.
#pragma once

#include <set>

#include "graph/node/evaluate.hpp"
#include "graph/node/statement.hpp"
#include "graph/stage/stage.hpp"

namespace tilewright::detail {

struct Subprogram;
struct TargetCosts;

// A temporary lives within one block, unless it is a step's `buffer`. That one is also read by the
// host after the block (a condition, to_host) or written by it before (from_host).
struct Step {
  enum class Kind { compute, repeat, while_loop, if_else, to_host, from_host, call };
  Kind kind = Kind::compute;
  int block = -1;  // none for repeat and call; for while_loop and if_else it is the test
  int buffer = -1;
  Index times = 0;
  std::string stream = {};
  std::vector<Step> body = {}, otherwise = {};
  const Subprogram* callee = nullptr;  // which a call runs `times` times
  // For the host to follow; see counters.hpp.
  std::vector<std::vector<Assignment>> counting = {};
  NodePtr counted_condition = nullptr;
};

// Steps that are used in many places. No pass changes them.
struct Subprogram {
  std::string name;  // differs from every program's
  int number = -1;   // it calls only those with lower numbers
  std::vector<Step> steps;
};
using Subprograms = std::map<std::string, std::shared_ptr<const Subprogram>, std::less<>>;
std::vector<const Subprogram*> callees_first(const Subprograms&);

// The subprograms are among them, so that a pass which follows no call still meets every step once.
using Programs = std::map<std::string, std::vector<Step>, std::less<>>;

struct Lowered {
  std::vector<Buffer> buffers;  // the graph's variables come first, in order of creation
  std::vector<std::vector<Stage>> blocks;
  Programs programs;
  Subprograms subprograms;
};

// lower_to_formulas, materialise and build_stages in one call.
Lowered lower(const Dataflow&, const TargetCosts&);
Lowered lower(const Dataflow&);    // with the default costs
std::string text(const Lowered&);  // its stages

// Calls `visit` for each step, nested ones included. The second also follows calls, each once.
void for_each_step(const std::vector<Step>&, const std::function<void(const Step&)>& visit);
void for_each_step_reached(const std::vector<Step>&, const std::function<void(const Step&)>& visit);

// Whether the steps are one block of stages, which a backend may then block in time.
inline bool is_one_block(const std::vector<Step>& steps) {
  return steps.size() == 1 && steps[0].kind == Step::Kind::compute;
}
inline bool repeats_one_block(const Step& step) {
  return step.times > 1 && is_one_block(step.body);
}
std::set<int> repeated_blocks(const Programs&);  // those that may be a loop's whole body

// The backend's half of running steps.
class StepRunner {
 public:
  virtual ~StepRunner() = default;
  void run_steps(const std::vector<Step>&, Index times = 1);

 protected:
  virtual void run_block(int block) = 0;
  virtual void repeat_block(int block, Index times);  // with nothing between the passes
  virtual bool is_true(int buffer) = 0;               // a boolean of shape []
  virtual void stream(const Step&) = 0;               // moves the step's buffer to or from the host
  virtual bool holds(const Step& test);               // by the counters, if they tell

 private:
  void count(const Step&, Index times);

  VariableValues counters_;
};

}  // namespace tilewright::detail
