// How a schedule reads its parameters, and tells the tuner what else is worth trying.
//
//   Tunables tunables = context.tunables_for({stored_array});
//   Index rows = tunables.choose("patch_rows", 16, {8, 12, 24});
//   if (rows * columns > limit) rows = tunables.refuse("patch_rows", "a group holds ...", 16);
//
// A new parameter needs a row in schedule.cpp and one in docs/schedules.md.
#pragma once

#include <set>

#include "codegen/kernel/schedule.hpp"

namespace tilewright::detail {

// What was decided for the kernels that write one array.
struct Decision {
  struct Outcome {
    std::vector<Index> values;  // one for each kernel that asked
    std::vector<std::string> refusals;
  };
  std::map<std::string, Outcome, std::less<>> outcomes;  // [parameter]
  std::vector<Choices> candidates;  // each is tried on top of the best so far, in this order
};
using Decisions = std::map<std::string, Decision, std::less<>>;

class Tunables {
 public:
  // The kernel is known by the first name, and takes what the schedule says of any of them.
  Tunables(const Schedule&, Decisions&, std::vector<std::string> names);

  // What the schedule says, or else `by_default`. The tuner may try `by_default` and each of the
  // others.
  Index choose(std::string_view parameter, Index by_default, const std::vector<Index>& others = {});
  // The same, with anything outside [least, most] refused for the reason.
  Index choose_within(std::string_view parameter, Index by_default,
                      const std::vector<Index>& others, Index least, Index most,
                      std::string_view reason);
  // A candidate that changes several parameters at once. The tuner skips one that is refused.
  void offer(Choices);
  // The value that choose() gave cannot apply, so the kernel takes `instead`.
  Index refuse(std::string_view parameter, std::string_view reason, Index instead);

  [[nodiscard]] std::optional<Index> given(std::string_view parameter) const;
  [[nodiscard]] bool was_chosen(std::string_view parameter) const;  // by any kernel so far
  [[nodiscard]] const std::string& name() const { return names_.front(); }

 private:
  const Schedule& schedule_;
  Decisions& decisions_;
  std::vector<std::string> names_;
};

// Why a choice for a named kernel was taken by no kernel of that name; empty when all were.
std::string unused_choice(const Schedule&, const Decisions&);

// Every choice on which the kernels of each name agree.
Schedule schedule_taken(const Schedule& given, const Decisions&);

void merge(Decisions& into, const Decisions&);

}  // namespace tilewright::detail
