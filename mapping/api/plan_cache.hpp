// What a graph keeps of its compilation for tiles, until it next changes.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include <tilewright/types.hpp>

namespace tilewright::detail {

struct TilePlan;

// Const calls on a graph fill it, from any thread. mapping/planner/tile_plan.cpp does the work.
struct PlanCache {
  std::mutex mutex;
  std::shared_ptr<const TilePlan> plan;
  std::string shortfall;  // of a plan that does not fit, since finding a remedy takes more searches
  Index searches = 0;     // in the graph's life

  // Takes no lock: a graph may not be changed while another thread uses it.
  void clear() {
    plan.reset();
    shortfall.clear();
  }
};

}  // namespace tilewright::detail
