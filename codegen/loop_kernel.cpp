#include "codegen/loop_kernel.hpp"

#include <algorithm>

#include "codegen/map_reduce/nest_kernel.hpp"
#include "graph/base/error.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {
namespace {

constexpr Index default_passes = 1024;  // a driver may end a kernel that runs for seconds
constexpr Index least_passes = 16;      // that repay the building of one more kernel
constexpr std::size_t most_loop_nests = 24;

Nest copying_nest(int from, int to, const std::vector<Buffer>& arrays) {
  Nest nest{{product(arrays[to].shape) * parts_of(arrays[to])}, {false}, false, {}, {}, false};
  const Indices point = loop_indices(nest.extents);
  nest.stores.push_back(
      {{to, point, {}}, nest.body.load({from, point, {}}, register_type(arrays[to].dtype))});
  return nest;
}

// The host could not tell how many swaps a kernel has made, so they become copies.
std::optional<std::vector<Nest>> nests_of(const Tasks& tasks, const std::vector<Buffer>& arrays) {
  std::vector<Nest> nests;
  for (const Task& task : tasks) {
    const auto* launch = std::get_if<Launch>(&task);
    if (launch && !launch->is_swap) return std::nullopt;
    nests.push_back(launch ? copying_nest(launch->arrays[0], launch->arrays[1], arrays)
                           : std::get<Nest>(task));
  }
  std::erase_if(nests, [](const Nest& nest) { return nest.stores.empty(); });
  return nests;
}

// Whether one group is done with it before a launch would be.
bool is_tiny(const Nest& nest) {
  const Index points = product(nest.extents);
  return points <= 16384 && points * std::ssize(nest.live_values()) <= (1 << 18) &&
         (!nest.in_order || nest.volume(true) <= 32) && !has_loops(nest.body.values());
}

}  // namespace

std::optional<LoopKernel> schedule_loop(const BlockLoop& loop, const std::vector<Tasks>& routines,
                                        Context& context) {
  const bool has_test = loop.test >= 0;
  const auto test = nests_of(has_test ? routines[loop.test] : Tasks(), context.arrays);
  const auto body = nests_of(routines[loop.body], context.arrays);
  if (!test || !body || body->empty() || !context.tiles.empty()) return std::nullopt;

  std::set<int> used, written;
  for (const auto* nests : {&*test, &*body}) {
    for (const Nest& nest : *nests) {
      if (!is_tiny(nest)) return std::nullopt;
      for (const Access& load : nest.loads()) used.insert(load.buffer);
      used.merge(nest.written());
    }
  }
  for (const Nest& nest : *body) written.merge(nest.written());
  if (test->size() + body->size() > most_loop_nests || used.size() > most_kernel_arrays)
    return std::nullopt;
  Index passes = context.tunables_for(written).choose(
      "passes_per_launch", has_test || loop.times >= least_passes ? default_passes : 1);
  if (passes == 1) return std::nullopt;
  if (!has_test) passes = loop.times / ceil_div(loop.times, passes);

  const Index group = context.device.kind == DeviceKind::gpu
                          ? floor_power(std::min<Index>(context.device.max_group, 512))
                          : 1;
  Context literal = context;
  literal.lifting = ir::Lifting::none;
  KernelBuilder builder(literal);
  const IndexExpr thread = builder.thread(group);
  const auto write_all = [&](const std::vector<Nest>& nests) {
    for (const Nest& nest : nests) {
      builder.in_block([&] { build_nest_in_group(nest, literal, thread, group, builder); });
      if (group > 1) builder.barrier({.fences_global = true});
    }
  };
  builder.open_loop("pass", passes);
  write_all(*test);
  if (has_test) {
    const ir::Expr holds = widened(boolean, builder.element(builder.pointer(loop.condition), 0));
    builder.add({ir::Break{}, {}, ir::arithmetic(Op::bit_not, holds)});
  }
  write_all(*body);
  // Work-items read each other's stores, which `restrict` would let cross a barrier.
  for (ir::Array& array : builder.kernel.arrays) array.may_alias = array.is_written;
  return LoopKernel{builder.finish(1, group), passes};
}

}  // namespace tilewright::detail
