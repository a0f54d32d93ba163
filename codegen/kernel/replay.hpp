// A saved schedule lists every choice, and most were the compiler's own. Given back, such a choice
// would bind all kernels that write its array, and not just the one that made it. So the compiler
// starts with none, and is held only to those in which it then differs.
#pragma once

#include "codegen/kernel/tunables.hpp"

namespace tilewright::detail {

class Replay {
 public:
  explicit Replay(const Schedule& given);  // a person's is demanded whole

  [[nodiscard]] const Schedule& demands() const { return demands_; }
  // From what was decided under them. False if there is nothing more to demand.
  bool demand_more(const Decisions&);
  // A usual choice whose kernel an edit has done away with is no fault of the schedule.
  void excuse_usual_choices(Decisions&) const;

 private:
  const Schedule& given_;
  Schedule demands_;
  std::optional<Schedule> usual_;
};

}  // namespace tilewright::detail
