// How a schedule reads its parameters, and tells the tuner what else is worth trying.
//
//   Chooser chooser = setting.chooser_for({stored_array});
//   Index rows = chooser.choose("patch_rows", 16, {8, 12, 24});
//   if (rows * columns > limit) rows = chooser.refuse("patch_rows", "a group holds ...", 16);
//
// A new parameter needs a row in schedule.cpp and one in docs/schedules.md.
#pragma once

#include <set>

#include "codegen/schedule.hpp"

namespace tilewright::detail {

// What was decided for the kernels that write one array.
struct Decision {
  Choices taken;
  std::vector<Choices> candidates;  // each is tried on top of the best so far, in this order
};
using Decisions = std::map<std::string, Decision, std::less<>>;

class Chooser {
 public:
  // The kernel is known by the first name, and takes what the schedule says of any of them.
  Chooser(const Schedule&, Decisions&, std::vector<std::string> names);

  // What the schedule says, or else `usual`. The tuner may try `usual` and each of the others.
  Index choose(std::string_view parameter, Index usual, const std::vector<Index>& others = {});
  // A candidate that changes several parameters at once. The tuner skips one that is refused.
  void offer(Choices);
  // The value that choose() gave cannot apply. That is an Error if the schedule gave it for this
  // very kernel; if it was for all kernels, this one takes `instead`.
  Index refuse(std::string_view parameter, std::string_view reason, Index instead);

  [[nodiscard]] std::optional<Index> given(std::string_view parameter) const;
  [[nodiscard]] const std::string& name() const { return names_.front(); }

 private:
  [[nodiscard]] std::optional<Index> given_by_name(std::string_view parameter) const;
  void note(std::string_view parameter, Index value);

  const Schedule& schedule_;
  Decisions& decisions_;
  std::vector<std::string> names_;
};

// Refuses a choice for a named kernel that no kernel of that name asked about.
void check_all_used(const Schedule&, const Decisions&);

}  // namespace tilewright::detail
