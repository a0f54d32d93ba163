// The user's options, and what the engine adds for its devices.
#pragma once

#include <memory>

#include <tilewright/engine.hpp>
#include "codegen/shard_module.hpp"
#include "runtime/profile/profiler.hpp"

namespace tilewright::detail {

class RecentPrograms;
struct OpenClDevice;

struct DeviceOptions : Options {
  std::shared_ptr<Profiler> profiler = {};
  TilesOf tiles_of = {};
  bool has_peers = false;  // other devices or ranks
  Index boxes = 1;         // places that share each device, so that no buffer is too large for it
  std::shared_ptr<RecentPrograms> recent_programs = {};   // set for host programs only
  std::shared_ptr<const OpenClDevice> users_device = {};  // in the context of Options::queue
};

// For a module that is no program of the user's, and so is neither tuned nor reported.
inline DeviceOptions for_one_run(DeviceOptions options) {
  options.tune = options.profile = false;
  options.profiler = nullptr;
  return options;
}

}  // namespace tilewright::detail
