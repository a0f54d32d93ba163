#include "codegen/driver.hpp"

#include <tbb/parallel_for_each.h>
#include <tbb/task_arena.h>

#include <algorithm>

#include "codegen/contraction/channels_last.hpp"
#include "codegen/kernel/replay.hpp"
#include "codegen/launches/array_pool.hpp"
#include "codegen/launches/memory_plan.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/passes/quirks.hpp"
#include "codegen/print/printer.hpp"
#include "codegen/scheduler.hpp"
#include "graph/lower/materialise.hpp"

namespace tilewright::detail {
namespace {

struct KernelPass {
  std::string_view name;
  void (*run)(ir::Kernel&);
};

constexpr KernelPass kernel_passes[] = {
    {"peel_loops", ir::peel_loops},     {"unroll_loops", ir::unroll_loops},
    {"lower_lanes", ir::lower_lanes},   {"lower_indices", ir::lower_indices},
    {"lift_numbers", ir::lift_numbers},
};

// A few kernels would be done before the threads had started.
void on_all_cores(DeviceCode& code, const std::function<void(ir::Kernel&)>& pass) {
  constexpr std::size_t many_kernels = 48;
  std::vector<ir::Kernel*> kernels;
  code.for_each_kernel([&](Launch& launch) { kernels.push_back(&launch.kernel); });
  const auto run = [&](ir::Kernel* kernel) { pass(*kernel); };
  if (kernels.size() < many_kernels) {
    std::ranges::for_each(kernels, run);
  } else {
    tbb::this_task_arena::isolate([&] { tbb::parallel_for_each(kernels, run); });
  }
}

// Numbers the kernels, and prints them as they are now.
std::string print(DeviceCode& code, bool exact) {
  std::map<const ir::Kernel*, ir::PrintedKernel> printed;
  code.for_each_kernel([&](const Launch& launch) { printed[&launch.kernel]; });
  on_all_cores(code, [&](const ir::Kernel& kernel) { printed.at(&kernel) = kernel; });
  ir::ProgramPrinter printer;
  code.for_each_kernel(
      [&](Launch& launch) { launch.number = printer.add(std::move(printed.at(&launch.kernel))); });
  code.kernels = printer.kernels();
  code.kernel_lengths = printer.lengths();
  return printer.text(exact);
}

// Packed constants are kept only if there is room for them all.
void limit_kept_constants(DeviceCode& code, const Module& module, const DeviceTraits& device) {
  bool keeps_any = false;
  code.for_each_kernel([&](const Launch& launch) { keeps_any |= launch.runs_once; });
  if (!keeps_any || plan_memory(code, module).total() <= device.spare_bytes / 2) return;
  code.for_each_kernel([](Launch& launch) { launch.runs_once = false; });
  code.notes.emplace_back(
      "Constant factors are packed again in each run: with their copies, the graph would fill more "
      "than half of the device.");
}

// Blocks stencils in time unless their second buffers would not fit.
DeviceCode fuse_and_schedule(const Module& module, const DeviceTraits& device,
                             const Schedule& schedule, bool exact, const Observer& ended) {
  for (bool may_use_second_buffers = true;; may_use_second_buffers = false) {
    DeviceCode code{.arrays = module.arrays};
    Context context{code.arrays, device, schedule, code.decisions, module.tiles};
    context.is_exact = exact;
    context.may_use_second_buffers = may_use_second_buffers;
    const std::optional<Module> turned = with_channels_last(module, context);
    std::vector<Tasks> routines = fuse_routines(turned ? *turned : module, context, code.blocked);
    if (ended) ended("fuse", [&] { return text(routines, code.arrays); });
    schedule_routines(std::move(routines), module, context, code);
    code.notes = std::move(context.notes);
    limit_kept_constants(code, module, device);
    if (!may_use_second_buffers) {
      code.notes.emplace_back(
          "Stencils run in place, one pass at a time: the second buffers that blocking needs do "
          "not fit the device.");
    }
    if (!context.has_second_buffers || plan_memory(code, module).total() <= device.spare_bytes)
      return code;
  }
}

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names{"lower",     "materialise", "build_stages",
                                 "partition", "fuse",        "schedule"};
  for (const KernelPass& pass : kernel_passes) names.emplace_back(pass.name);
  names.insert(names.end(), {"gate_loops", "avoid_quirks"});
  return names;
}

Plan plan_for_one_device(const Dataflow& dataflow, const Observer& ended) {
  FormulaProgram formulas = lower_to_formulas(dataflow);
  if (ended) ended("lower", [&] { return text(formulas); });
  materialise(formulas, TargetCosts{});
  if (ended) ended("materialise", [&] { return text(formulas); });
  Lowered lowered = build_stages(std::move(formulas));
  if (ended) ended("build_stages", [&] { return text(lowered); });
  Plan plan = partition(std::move(lowered), Places{});
  if (ended) ended("partition", [&] { return text(plan); });
  return plan;
}

DeviceCode generate(const Module& module, DeviceTraits device, const Schedule& schedule, bool exact,
                    const Observer& ended) {
  check(schedule);
  device.kind = schedule.form.value_or(device.kind);
  Replay replay(schedule);
  DeviceCode code = fuse_and_schedule(module, device, replay.demands(), exact, ended);
  while (replay.demand_more(code.decisions))
    code = fuse_and_schedule(module, device, replay.demands(), exact, ended);
  replay.excuse_usual_choices(code.decisions);
  const auto end = [&](std::string_view pass) {
    if (ended) ended(pass, [&] { return print(code, exact); });
  };
  end("schedule");
  for (const KernelPass& pass : kernel_passes) {
    on_all_cores(code, pass.run);
    end(pass.name);
  }
  for (const WhileLoop& loop : module.while_loops) gate_loop(loop, code);
  end("gate_loops");
  on_all_cores(code, [&](ir::Kernel& kernel) { avoid_quirks(kernel, device); });
  pool_small_arrays(code, module, device, schedule);
  end("avoid_quirks");

  code.source = print(code, exact);
  on_all_cores(code, [](ir::Kernel& kernel) { kernel.body = {}; });  // it has served
  return code;
}

}  // namespace tilewright::detail
