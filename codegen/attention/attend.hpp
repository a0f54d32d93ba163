// The attention schedule: scores, softmax and mix as one kernel. See docs/attention.md.
#pragma once

#include <optional>
#include <vector>

#include "codegen/attention/find_attention.hpp"

namespace tilewright::detail {

// Nothing if the stages are better left apart.
std::optional<std::vector<Launch>> schedule_attention(const AttentionStages&, Context&);

}  // namespace tilewright::detail
