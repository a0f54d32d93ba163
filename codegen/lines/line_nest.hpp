// The schedule for a nest with a line op.
#pragma once

#include "codegen/lines/lines.hpp"

namespace tilewright::detail {

// Nothing for any other nest.
std::optional<Launches> schedule_lines(const Nest&, Context&);

}  // namespace tilewright::detail
