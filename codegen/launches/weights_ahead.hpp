// A chain of small kernels, such as a decoding step, waits for memory in each and leaves it idle
// otherwise. So each gets further groups, which bring the next one's weights into the cache.
#pragma once

#include "codegen/kernel/context.hpp"
#include "codegen/kernel/launch.hpp"

namespace tilewright::detail {

void fetch_weights_ahead(std::vector<Launch>& routine, const Context&);

}  // namespace tilewright::detail
