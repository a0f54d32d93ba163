#include "sim/report/trust.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

namespace tilewright::detail {

std::vector<TrustedPart> trusted_parts(const Cycles& cycles, const Hardware& hardware) {
  const std::array<double, mechanisms.size()> of_mechanisms = {
      cycles.matrix, cycles.stages - cycles.matrix, cycles.copies, cycles.on_chip - cycles.dram,
      cycles.dram,   cycles.between_chips,          cycles.sync};
  std::vector<TrustedPart> parts;
  for (std::size_t at = 0; at < mechanisms.size(); ++at) {
    if (of_mechanisms[at] <= 0) continue;
    parts.push_back({mechanisms[at], of_mechanisms[at], std::nullopt});
    const auto error = hardware.errors.find(std::string(mechanisms[at]));
    if (error != hardware.errors.end()) parts.back().error = error->second;
  }
  std::ranges::stable_sort(parts, std::greater(), &TrustedPart::cycles);
  return parts;
}

std::string trust_text(const Cycles& cycles, const Hardware& hardware) {
  constexpr double least_listed = 0.5;  // per cent
  std::vector<std::string> checked, unchecked;
  for (const auto& [mechanism, own, error] : trusted_parts(cycles, hardware)) {
    const double share = 100 * own / cycles.total();
    if (share < least_listed) continue;
    std::string name(mechanism);
    std::ranges::replace(name, '_', ' ');
    if (error) {
      checked.push_back(
          fmt::format("{} ({:.0f}% of the cycles; mean error {:.1f}%)", name, share, 100 * *error));
    } else {
      unchecked.push_back(fmt::format("{} ({:.0f}% of the cycles)", name, share));
    }
  }
  if (checked.empty())
    return fmt::format("The cycles of `{}` have not been checked against silicon.", hardware.name);
  return fmt::format("Checked against silicon: {}.", fmt::join(checked, ", ")) +
         (unchecked.empty() ? "" : fmt::format(" Not checked: {}.", fmt::join(unchecked, ", ")));
}

}  // namespace tilewright::detail
