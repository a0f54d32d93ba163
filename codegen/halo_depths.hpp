// How many steps of each loop share one exchange.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/kernel/context.hpp"
#include "mapping/devices/deep_halo.hpp"

namespace tilewright::detail {

// One rank's part in the choice.
struct DepthContext {
  Index first_place;
  std::vector<DeviceTraits> devices;  // of its places
  const Schedule& schedule;
  bool exact, follows_tiles;
  std::function<Index(Index)> max_over_ranks;  // collective
  Decisions& decisions;
  std::vector<std::string>& notes;  // for the profile
};

// The schedule's steps_per_pass, or else as many as the devices would do in one pass over memory.
// Collective, and the same on all ranks.
Depths choose_depths(const Plan&, const std::set<int>& repeated_blocks, const DepthContext&);

}  // namespace tilewright::detail
