// NVIDIA's assembler takes a select between 1 or -1 and a zero for a converted boolean, whose zero
// is never negative. The driver's optimiser folds many spellings into one, so the PTX is mended.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tilewright::detail {

// The module with a select of bits in place of each that may be between -0 and 1 or -1. Nothing if
// there is none.
std::optional<std::string> select_zeros_as_bits(std::string_view ptx);

}  // namespace tilewright::detail
