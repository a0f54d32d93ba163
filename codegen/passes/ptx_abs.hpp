// NVIDIA's assembler takes an integer `abs` never to be negative, though that of the least integer
// wraps to itself. The driver's optimiser makes one out of many spellings, so the PTX is mended.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tilewright::detail {

// The module with the sign of each such result hidden. Nothing if there is none.
std::optional<std::string> hide_signs_of_abs(std::string_view ptx);

}  // namespace tilewright::detail
