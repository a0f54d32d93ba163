#include "codegen/passes/ptx_abs.hpp"

#include <fmt/core.h>

#include "codegen/passes/ptx_flow.hpp"

namespace tilewright::detail {

// Launches have one axis, so %ctaid.z is zero. The assembler knows only that it is small.
std::optional<std::string> hide_signs_of_abs(std::string_view ptx) {
  constexpr std::string_view signed_abs = "abs.s";
  if (ptx.find(signed_abs) == std::string_view::npos) return std::nullopt;
  std::string mended;
  const char* copied = ptx.data();
  for (const PtxFunction& function : functions_in(ptx)) {
    for (const PtxInstruction& instruction : function.instructions) {
      if (!instruction.opcode.starts_with(signed_abs)) continue;
      const int bits = std::stoi(std::string(instruction.opcode.substr(signed_abs.size())));
      const char* const end = instruction.text.data() + instruction.text.size() + 1;
      mended.append(copied, end)
          .append(fmt::format(" {{ .reg .b{0} sign; cvt.u{0}.u32 sign, %ctaid.z; shl.b{0} sign, "
                              "sign, {1}; xor.b{0} {2}, {2}, sign; }}",
                              bits, bits - 1, instruction.destinations[0]));
      copied = end;
    }
  }
  return mended.append(copied, ptx.data() + ptx.size());
}

}  // namespace tilewright::detail
