#include "codegen/launches/array_pool.hpp"

#include <algorithm>

#include "codegen/launches/memory_plan.hpp"
#include "codegen/passes/quirks.hpp"

namespace tilewright::detail {
namespace {

// A GPU runs it in about the time that the host needs to launch it.
bool is_short(const Launch& launch, const DeviceCode& code) {
  Index bytes = 0;
  for (const int array : launch.arrays) bytes += allocated_bytes(code.arrays[array]);
  return !launch.is_swap && bytes <= 2 * largest_pooled_bytes;
}

// A swap moves an allocation from one array to another, so it must be a buffer of its own.
std::vector<bool> poolable_allocations(const DeviceCode& code, const MemoryPlan& plan) {
  std::vector<bool> can;
  for (const Index bytes : plan.bytes) can.push_back(bytes <= largest_pooled_bytes);
  for (const std::vector<Launch>& routine : code.routines) {
    for (const Launch& launch : routine) {
      if (!launch.is_swap) continue;
      for (const int array : launch.arrays) can[plan.allocation_of[array]] = false;
    }
  }
  return can;
}

}  // namespace

void pool_small_arrays(DeviceCode& code, const Module& module, const DeviceTraits& device,
                       const Schedule& schedule) {
  constexpr Index long_chain = 16, alignment = 1024, largest_pool = Index{1} << 30;
  const auto given = schedule.all.find("pool_arrays");
  const bool is_asked = given != schedule.all.end();
  if (!module.owns_all_arrays ||
      (is_asked ? given->second == 0 : !has_quirk(device, QuirkId::costly_buffer_arguments)))
    return;
  std::set<int> chained;
  for (const std::vector<Launch>& routine : code.routines) {
    const auto is_served = [&](const Launch& launch) { return is_short(launch, code); };
    const Index count = std::ranges::count_if(routine, is_served);
    if (!is_asked && (count < long_chain || count * 2 < std::ssize(routine))) continue;
    for (const Launch& launch : routine) {
      if (is_served(launch)) chained.insert(launch.arrays.begin(), launch.arrays.end());
    }
  }
  if (chained.empty()) return;

  const MemoryPlan plan = plan_memory(code, module);
  const std::vector<bool> can_be_pooled = poolable_allocations(code, plan);
  std::map<int, Index> offsets;  // [allocation]
  const Index room = std::min(largest_pool, device.spare_bytes / 8);
  for (const int array : chained) {
    const int allocation = plan.allocation_of[array];
    if (can_be_pooled[allocation] && code.pool_bytes + plan.bytes[allocation] <= room &&
        offsets.emplace(allocation, code.pool_bytes).second)
      code.pool_bytes += ceil_div(plan.bytes[allocation], alignment) * alignment;
  }
  for (int array = 0; array < std::ssize(code.arrays); ++array) {
    if (const auto found = offsets.find(plan.allocation_of[array]); found != offsets.end())
      code.pool_offsets[array] = found->second;
  }
  code.for_each_kernel([&](Launch& launch) {
    for (std::size_t at = 0; at < launch.arrays.size(); ++at)
      launch.kernel.arrays[launch.kernel.pointers[at]].is_pooled =
          code.pool_offsets.contains(launch.arrays[at]);
  });
}

}  // namespace tilewright::detail
