// NVIDIA's driver takes longer over a launch for each buffer among its arguments, and that bounds a
// long chain of short kernels. Their small arrays therefore lie in one buffer, the pool, and the
// kernels get offsets into it.
#pragma once

#include "codegen/kernel/code.hpp"

namespace tilewright::detail {

constexpr Index largest_pooled_bytes = 8 << 20;

// Sets `pool_offsets` and `pool_bytes`, and marks the kernels' pointers into the pool.
void pool_small_arrays(DeviceCode&, const Module&, const DeviceTraits&, const Schedule&);

}  // namespace tilewright::detail
