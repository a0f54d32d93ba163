// Counters are small integer variables that steer a program, and that depend on no data. The host
// follows them too, so that a test of them need not wait for the device.
#pragma once

#include <set>

#include "graph/node/statement.hpp"

namespace tilewright::detail {

struct Counters {
  std::set<const Node*> variables;
  std::set<const Statement*> tests;  // each while_loop and if_else that reads nothing else
};

Counters find_counters(const Dataflow&);

}  // namespace tilewright::detail
