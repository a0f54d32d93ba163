// Lets temporaries whose lives do not meet share one allocation.
#pragma once

#include "codegen/kernel/code.hpp"

namespace tilewright::detail {

struct MemoryPlan {
  std::vector<int> allocation_of;  // [array]; -1 for one that nothing uses
  std::vector<Index> bytes;        // [allocation]

  [[nodiscard]] Index total() const;
};

// A visible array has an allocation of its own, or that of its stream slot.
MemoryPlan plan_memory(const DeviceCode&, const Module&);

// Rounded up, so that a vector load of an array's last elements stays inside it.
Index allocated_bytes(const Buffer&);

}  // namespace tilewright::detail
