#include "codegen/launches/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace tilewright::detail {

Index allocated_bytes(const Buffer& array) {
  constexpr Index unit = 64;
  return std::max<Index>(ceil_div(array.stored_size() * size_of(array.dtype), unit), 1) * unit;
}

Index MemoryPlan::total() const { return std::reduce(bytes.begin(), bytes.end()); }

MemoryPlan plan_memory(const DeviceCode& code, const Module& module) {
  MemoryPlan plan{std::vector<int>(code.arrays.size(), -1), {}};
  const auto allocate = [&](int array) {
    plan.allocation_of[array] = static_cast<int>(plan.bytes.size());
    plan.bytes.push_back(allocated_bytes(code.arrays[array]));
  };
  std::vector<const Launch*> last_use(code.arrays.size());
  std::vector<bool> is_swapped(code.arrays.size());
  for (const auto& routine : code.routines) {
    for (const Launch& launch : routine) {
      for (const int array : launch.arrays) {
        last_use[array] = &launch;
        if (launch.is_swap) is_swapped[array] = true;
      }
    }
  }
  std::map<std::pair<int, Index>, int> of_slot;  // [slot, its bytes if a swap fixes them]
  for (int array = 0; array < std::ssize(module.is_visible); ++array) {
    if (!module.is_visible[array]) continue;
    last_use[array] = nullptr;
    const auto slot = module.stream_slots.find(array);
    if (slot == module.stream_slots.end()) {
      allocate(array);
      continue;
    }
    const Index bytes = allocated_bytes(code.arrays[array]);
    const auto [entry, is_new] =
        of_slot.try_emplace({slot->second, is_swapped[array] ? bytes : 0}, plan.bytes.size());
    if (is_new) allocate(array);
    plan.allocation_of[array] = entry->second;
    plan.bytes[entry->second] = std::max(plan.bytes[entry->second], bytes);
  }

  const auto keep = [&](int array) {
    if (plan.allocation_of[array] < 0) allocate(array);
    last_use[array] = nullptr;
  };
  for (const auto& [routine, blocked] : code.blocked) {
    if (blocked.prologue < 0) continue;
    for (const Launch& launch : code.routines[blocked.prologue])
      std::ranges::for_each(launch.written, keep);
  }
  for (const auto& routine : code.routines) {
    for (const Launch& launch : routine) {
      for (const auto& [table, contents] : launch.tables) keep(table);
      if (launch.runs_once) std::ranges::for_each(launch.written, keep);
    }
  }

  std::multimap<Index, int> idle;
  for (const auto& routine : code.routines) {
    for (const Launch& launch : routine) {
      for (const int array : launch.arrays) {
        if (plan.allocation_of[array] >= 0) continue;
        // A swap must leave each side with as many bytes as it had.
        const Index bytes = allocated_bytes(code.arrays[array]);
        const auto fit = idle.lower_bound(bytes);
        if (fit == idle.end() || fit->first > (is_swapped[array] ? bytes : 4 * bytes)) {
          allocate(array);
        } else {
          plan.allocation_of[array] = idle.extract(fit).mapped();
        }
      }
      for (const int array : launch.arrays) {
        const int allocation = plan.allocation_of[array];
        if (last_use[array] == &launch) idle.emplace(plan.bytes[allocation], allocation);
      }
    }
  }
  return plan;
}

}  // namespace tilewright::detail
