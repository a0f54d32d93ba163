// Counting the blocks of a program by following its counters.
#pragma once

#include <optional>

#include "mapping/cost/cost.hpp"

namespace tilewright::detail {

// Nothing if the steps have no tests, or one that depends on data, or too many to follow.
std::optional<BlockCounts> dry_run(const std::vector<Step>&, std::size_t blocks);

}  // namespace tilewright::detail
