#include "codegen/scheduler.hpp"

#include <algorithm>

#include "codegen/contraction/contract.hpp"
#include "codegen/launches/side_by_side.hpp"
#include "codegen/launches/weights_ahead.hpp"
#include "codegen/loop_kernel.hpp"
#include "codegen/map_reduce/nest_kernel.hpp"
#include "codegen/passes/gate.hpp"
#include "codegen/tiny_runs.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t many_tasks = 48;

std::map<int, int> swaps_of(const std::vector<Tasks>& routines, const std::vector<Buffer>& arrays) {
  std::map<int, int> swaps;
  for (const Tasks& tasks : routines) {
    for (const Task& task : tasks) {
      const auto* launch = std::get_if<Launch>(&task);
      if (launch && launch->is_swap && !arrays[launch->arrays[0]].storage)
        swaps[launch->arrays[0]] = launch->arrays[1];
    }
  }
  return swaps;
}

ir::Lifting lifting_for(const std::vector<Tasks>& routines, const Module& module) {
  if (module.takes_any_offsets) return ir::Lifting::all;
  std::size_t tasks = 0;
  for (const Tasks& routine : routines) tasks += routine.size();
  return tasks > many_tasks ? ir::Lifting::literals_and_one_offset_per_array : ir::Lifting::none;
}

std::vector<Launch> launches_for(const Task& task, Context& context) {
  if (const auto* launch = std::get_if<Launch>(&task)) return {*launch};
  if (auto tiled = schedule_contraction(std::get<Nest>(task), context)) return *std::move(tiled);
  return schedule_nest(std::get<Nest>(task), context);
}

// A while_loop's kernel runs after each pass that the host enqueues; a repeat's replaces its
// passes.
void add_loop_kernel(const BlockLoop& loop, const std::vector<Tasks>& routines, Context& context,
                     DeviceCode& code) {
  if (code.blocked.contains(loop.body)) return;
  std::optional<LoopKernel> kernel = schedule_loop(loop, routines, context);
  if (!kernel) return;
  if (loop.test >= 0) {
    code.routines[loop.body].push_back(std::move(kernel->launch));
  } else {
    code.blocked[loop.body] = {static_cast<int>(code.routines.size()), kernel->passes};
    code.routines.emplace_back().push_back(std::move(kernel->launch));
  }
}

void gate_all(std::vector<Launch>& launches) {
  for (Launch& launch : launches) {
    if (!launch.is_swap && !std::exchange(launch.is_gated, true)) ir::add_gate(launch.kernel);
  }
}

}  // namespace

void schedule_routines(std::vector<Tasks> routines, const Module& module, Context& context,
                       DeviceCode& code) {
  context.swapped_into = code.swapped_into = swaps_of(routines, context.arrays);
  // A schedule may hold choices for the kernels that these would have had.
  for (const Task& task : join_tiny_runs(routines, module, code.blocked, context)) {
    if (!context.schedule.kernels.empty()) launches_for(task, context);
  }
  context.lifting = lifting_for(routines, module);
  for (const Tasks& tasks : routines) {
    const auto wanted = module.wanted.find(static_cast<int>(code.routines.size()));
    const bool is_deep = wanted != module.wanted.end() && wanted->second.steps > 0;
    const std::map<int, Index> all;
    std::vector<Launch>& launches = code.routines.emplace_back();
    for (const Task& task :
         with_leapfrogs_in_place(tasks, context.arrays, is_deep ? all : module.owned_elements))
      std::ranges::move(launches_for(task, context), std::back_inserter(launches));
    // The last kernel of a loop's test also moves its gate, and must be one group.
    if (std::ranges::count(module.while_loops, std::ssize(code.routines) - 1, &WhileLoop::test) ==
        0) {
      launches = with_small_kernels_side_by_side(std::move(launches), context);
      fetch_weights_ahead(launches, context);
    }
  }
  for (const BlockLoop& loop : module.block_loops) add_loop_kernel(loop, routines, context, code);
}

void gate_loop(const WhileLoop& loop, DeviceCode& code) {
  std::vector<Launch>& test = code.routines[loop.test];
  if (test.empty() || !test.back().written.contains(loop.condition) || test.back().groups > 1)
    return;
  gate_all(test);
  Launch& last = test.back();
  const auto position = std::ranges::find(last.arrays, loop.condition) - last.arrays.begin();
  ir::advance_gate(last.kernel, last.kernel.pointers[position]);
  for (const int routine : loop.body) {
    gate_all(code.routines[routine]);
    const auto blocked = code.blocked.find(routine);
    if (blocked == code.blocked.end()) continue;
    gate_all(code.routines[blocked->second.routine]);
    if (blocked->second.prologue >= 0) gate_all(code.routines[blocked->second.prologue]);
  }
  code.gated_conditions.insert(loop.condition);
}

}  // namespace tilewright::detail
