// A receiver's value lies on one place and is recorded on another, so each step would need an
// exchange, and halos would stay thin. If nothing on the grid depends on the records, the places
// log their answers for many steps instead. They then share the logs, and catch up:
//
//   rewind;  n × head;  share;  rewind;  n × tail
#pragma once

#include <map>
#include <set>

#include "mapping/partition/plan.hpp"

namespace tilewright::detail {

// Blocks that together do up to `most_steps` passes of another.
struct DeferredLoop {
  Index most_steps;
  int rewind, head, share, tail;
};
using DeferredLoops = std::map<int, DeferredLoop>;  // [block]

// Adds them to the plan, for those of the repeated blocks that allow it.
DeferredLoops defer_lookups(Plan&, const std::set<int>& repeated);

}  // namespace tilewright::detail
