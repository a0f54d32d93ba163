#include "codegen/loop_kernel.hpp"

#include "codegen/one_group.hpp"

namespace tilewright::detail {
namespace {

constexpr Index default_passes = 1024;  // a driver may end a kernel that runs for seconds

std::optional<std::vector<Nest>> tiny_nests_of(const Tasks& tasks,
                                               const std::vector<Buffer>& arrays) {
  std::vector<Nest> nests;
  for (const Task& task : tasks) {
    std::optional<Nest> nest = as_tiny_nest(task, arrays);
    if (!nest) return std::nullopt;
    if (!nest->stores.empty()) nests.push_back(*std::move(nest));
  }
  return nests;
}

}  // namespace

std::optional<LoopKernel> schedule_loop(const BlockLoop& loop, const std::vector<Tasks>& routines,
                                        Context& context) {
  const bool has_test = loop.test >= 0;
  const auto test = tiny_nests_of(has_test ? routines[loop.test] : Tasks(), context.arrays);
  const auto body = tiny_nests_of(routines[loop.body], context.arrays);
  if (!test || !body || body->empty() || !context.tiles.empty()) return std::nullopt;

  std::set<int> used, written;
  for (const auto* nests : {&*test, &*body}) {
    for (const Nest& nest : *nests) used.merge(arrays_used_by(nest));
  }
  for (const Nest& nest : *body) written.merge(nest.written());
  if (test->size() + body->size() > most_loop_nests || used.size() > most_kernel_arrays)
    return std::nullopt;
  Index passes = context.tunables_for(written).choose(
      "passes_per_launch", has_test || loop.times >= least_loop_passes ? default_passes : 1);
  if (passes == 1) return std::nullopt;
  if (!has_test) passes = loop.times / ceil_div(loop.times, passes);

  OneGroupKernel kernel(context);
  KernelBuilder& builder = kernel.builder();
  builder.open_loop("pass", passes);
  kernel.add(*test);
  if (has_test) {
    const ir::Expr holds = widened(boolean, builder.element(builder.pointer(loop.condition), 0));
    builder.add({ir::Break{}, {}, ir::arithmetic(Op::bit_not, holds)});
  }
  kernel.add(*body);
  return LoopKernel{kernel.finish(), passes};
}

}  // namespace tilewright::detail
