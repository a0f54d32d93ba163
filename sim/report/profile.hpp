// What stands behind a Report: a plan, its costs, and how often each part of it ran.
#pragma once

#include <tilewright/report.hpp>
#include "mapping/network/overlap.hpp"
#include "mapping/planner/tile_plan.hpp"

namespace tilewright::detail {

struct CostedPlan {
  explicit CostedPlan(const Graph&);

  [[nodiscard]] const Hardware& hardware() const { return hardware_of(target); }
  [[nodiscard]] FabricLoad load_in(int block, int phase) const;

  Target target;
  std::shared_ptr<const TilePlan> compiled;  // outlives the graph, and any change to it
  const Plan& plan;
  const PlanCost& cost;
  ChipTimeline chips;
  // [buffer]: the user's name, or for a temporary its place, such as "%3 from w for u".
  std::vector<std::string> names;
  std::vector<std::string> purposes;  // [buffer]: the variable, stream or test that it ends up in
  std::vector<int> origins;  // [buffer]: the variable or constant that it comes from, or -1
};

// A phase, as a report lists it.
struct TimelineStep {
  int block = -1, phase = -1;
  double runs = 0;
  std::string name;  // such as "ex, ey ← hz"
  const PhaseCost* cost = nullptr;

  [[nodiscard]] double cycles() const { return runs * cost->cycles.total(); }
};

struct Profile {
  Profile(std::shared_ptr<const CostedPlan>, std::string program_name, BlockCounts);

  [[nodiscard]] const std::vector<Step>& steps() const { return costed->plan.programs.at(program); }
  [[nodiscard]] std::vector<Holding> holdings_at(const Fullness& at) const {
    return holdings(costed->cost, memory.lifetimes, at);
  }

  std::shared_ptr<const CostedPlan> costed;
  std::string program;

  BlockCounts counts;
  Cycles cycles;  // along the longest path, where chips overlap
  MemoryUse memory;
  std::vector<TimelineStep> timeline;  // in program order, each phase once
};

Report report_of(std::shared_ptr<const Profile>);
const Profile& profile_of(std::string_view op, const Report&);  // an Error for a hand-made one

Index saturated(double count);
std::string bytes_text(Index);  // "624 KiB"
// "'u' (12 KiB), 'v' (3 KiB) and 2 more", with the names between `quote`s.
std::string holdings_text(const CostedPlan&, const std::vector<Holding>&, char quote);

}  // namespace tilewright::detail
