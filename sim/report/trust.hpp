// How far to trust an estimate: which parts of its time rest on mechanisms that have been compared
// with silicon, and how far off those were.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mapping/cost/phase_cost.hpp"

namespace tilewright::detail {

struct TrustedPart {
  std::string_view mechanism;  // as the target's `errors` names it
  double cycles = 0;
  std::optional<double> error;  // the mean; none where nobody has looked
};

std::vector<TrustedPart> trusted_parts(const Cycles&, const Hardware&);  // the largest first
std::string trust_text(const Cycles&, const Hardware&);                  // a sentence or two

}  // namespace tilewright::detail
