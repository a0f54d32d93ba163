// All that one rank does for a plan: the program of each of its devices, and its messages.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "mapping/devices/deep_halo.hpp"
#include "mapping/devices/deferred_lookups.hpp"
#include "mapping/devices/shard_program.hpp"

namespace tilewright::detail {

// The phases that hold the parts of a DeepLoop.
struct DeepPhases {
  Index steps;
  std::size_t first_exchange, later_exchange, step;
};

struct RankProgram {
  std::vector<ShardProgram> shards;              // [this rank's place]
  std::vector<CommunicationPlan> communication;  // [phase]
  std::vector<std::size_t> first_phases;         // [block], and then the end of the last one
  std::map<int, DeepPhases> deep_loops;          // [block]
  std::map<int, std::size_t> fixed_phases;       // [repeated block]: brings what it never writes
  DeferredLoops deferred_loops;
  std::set<int> local_blocks;  // that each device may repeat on its own
  bool overlaps = false;       // messages with computation
};

struct RankOptions {
  const RankPlaces& places;
  int rank;
  AllToAll all_to_all;
  bool overlaps;
  std::set<int> repeated = {};  // blocks
  Depths depths = {};
  const RankProgram* resident = nullptr;  // whose arrays hold the variables; then no depths
};

RankProgram rank_program_of(const Plan&, const RankOptions&);  // collective

}  // namespace tilewright::detail
