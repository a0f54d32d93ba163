#include "codegen/launches/weights_ahead.hpp"

#include <algorithm>

#include "codegen/emit/kernel_builder.hpp"
#include "codegen/launches/memory_plan.hpp"
#include "codegen/passes/bundle.hpp"

namespace tilewright::detail {
namespace {

constexpr Index least_weight_bytes = 256 << 10, lines_to_an_item = 4;

Index bytes_of_all(const auto& arrays, const Context& context) {
  Index bytes = 0;
  for (const int array : arrays) bytes += allocated_bytes(context.arrays[array]);
  return bytes;
}

// The further groups take as much of a compute unit as the kernel's own, which tiles would fill.
bool has_room_beside(const Launch& launch, const DeviceTraits& device) {
  return can_share_a_launch(launch) && !launch.kernel.keeps_opencl_ids &&
         launch.kernel.local_bytes() <= device.local_bytes;
}

Launch prefetching(int array, Index group_size, const Context& context) {
  const Buffer& weights = context.arrays[array];
  const Index numbers = weights.stored_size() * parts_of(weights);
  const Index line = context.device.gpu.line_bytes / size_of(part_of(weights.dtype));
  const Index groups = ceil_div(numbers, line * lines_to_an_item * group_size);
  KernelBuilder builder(context);
  const IndexExpr group = builder.group(groups), thread = builder.thread(group_size);
  for (Index turn = 0; turn < lines_to_an_item; ++turn) {
    Access first{array, {((group * lines_to_an_item + turn) * group_size + thread) * line}, {}};
    first.guard.require_within(first.index[0], 0, numbers);
    builder.prefetch(first, ir::Intrinsic::ptx_prefetch);
  }
  return builder.finish(groups, group_size);
}

}  // namespace

void fetch_weights_ahead(std::vector<Launch>& routine, const Context& context) {
  if (context.device.kind != DeviceKind::gpu || !context.device.has_ptx()) return;
  const Index room = context.device.gpu.cache_bytes / 6;
  std::set<int> cached, all_weights;  // the first are temporaries that have just been written
  for (const Launch& launch : routine) {
    for (const int array : launch.written) {
      if (!launch.runs_once && !context.arrays[array].storage) cached.insert(array);
    }
  }
  const auto is_small = [&](const Launch& launch) {
    return !launch.is_swap && !launch.runs_once &&
           launch.groups <= 2 * context.device.compute_units &&
           bytes_of_all(launch.arrays, context) <= room;
  };
  std::vector<std::vector<int>> weights(routine.size());  // [launch]: of the next
  for (std::size_t at = 0; at + 1 < routine.size(); ++at) {
    if (!is_small(routine[at]) || !is_small(routine[at + 1]) ||
        !has_room_beside(routine[at], context.device))
      continue;
    for (const int array : routine[at + 1].arrays) {
      if (!cached.contains(array) && allocated_bytes(context.arrays[array]) >= least_weight_bytes &&
          all_weights.insert(array).second)
        weights[at].push_back(array);
    }
  }
  // Fewer stay in the cache from run to run.
  if (bytes_of_all(all_weights, context) < context.device.gpu.cache_bytes / 2) return;
  for (std::size_t at = 0; at < routine.size(); ++at) {
    if (weights[at].empty()) continue;
    std::vector<Launch> members{routine[at]};
    for (const int array : weights[at])
      members.push_back(prefetching(array, routine[at].kernel.group_size, context));
    members = as_one_launch(std::move(members), context.device);
    if (members.size() == 1) routine[at] = std::move(members[0]);
  }
}

}  // namespace tilewright::detail
