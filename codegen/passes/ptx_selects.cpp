#include "codegen/passes/ptx_selects.hpp"

#include <algorithm>

#include "codegen/passes/ptx_flow.hpp"

namespace tilewright::detail {

std::optional<std::string> select_zeros_as_bits(std::string_view ptx) {
  // A constant is written as a real, or as the integer with its bits.
  const std::vector<std::string_view> negative_zero{"0f80000000", "-2147483648"};
  const std::vector<std::string_view> one{"0f3F800000", "0fBF800000", "1065353216", "-1082130432"};
  if (std::ranges::none_of(negative_zero, [&](auto zero) { return ptx.find(zero) != ptx.npos; }))
    return std::nullopt;

  std::string mended(ptx);
  const auto overwrite = [&](std::string_view at, std::string_view text) {
    mended.replace(at.data() - ptx.data(), text.size(), text);
  };
  for (PtxFunction& function : functions_in(ptx)) {
    std::erase_if(function.instructions, [](const PtxInstruction& instruction) {
      return !instruction.opcode.starts_with("mov.") && !instruction.opcode.starts_with("selp.");
    });
    const auto zeros = reached_from(negative_zero, function), ones = reached_from(one, function);
    for (const auto& [text, opcode, to, from] : function.instructions) {
      if (opcode != "selp.f32") continue;
      if (!(zeros.contains(from[0]) && ones.contains(from[1])) &&
          !(ones.contains(from[0]) && zeros.contains(from[1]))) {
        continue;
      }
      overwrite(opcode, "selp.b32");
      for (const std::string_view source : from) {
        if (source.starts_with("0f")) overwrite(source, "0x");
      }
    }
  }
  return mended == ptx ? std::nullopt : std::optional(mended);
}

}  // namespace tilewright::detail
