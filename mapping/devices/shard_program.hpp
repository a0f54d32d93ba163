// A shard as a device runs it: lists of stages, between which packed halos leave and arrive.
#pragma once

#include <map>
#include <vector>

#include "mapping/devices/communication_plan.hpp"
#include "mapping/devices/pack_layout.hpp"

namespace tilewright::detail {

//   device:  pack ─▶ interior ───────────────▶ rest: unpack, then the rim
//   host:         └▶ `out` ─▶ messages ─▶ `in` ┘
struct PhaseProgram {
  int pack = -1, interior = -1, rest = -1;  // routines, or -1 where there is nothing to do
  PackLayout out, in;
};

struct DeepStep {
  Index steps;  // to one exchange
  // The halos that travel while a pass begins, if devices overlap messages with computation.
  std::vector<Transfer> in_flight;
};

struct ShardProgram {
  Shard shard;  // without its stages; the outbox and the inbox follow its own arrays
  std::map<DType, int> outbox = {}, inbox = {};  // those arrays, which all phases use in turn
  std::vector<std::vector<Stage>> routines = {};
  std::vector<PhaseProgram> phases = {};
  std::map<int, DeepStep> deep_steps = {};  // [routine on deep halos]
  std::map<int, int> local_routines = {};   // [block that exchanges nothing]: all of its stages
};

// Where a shard is: on which rank, among those of that rank, and among all places.
struct ShardPosition {
  int rank, on_rank;
  Index place;
};

// With `overlaps`, what needs no message goes into the interior routine; without, into the rest.
const PhaseProgram& add_phase(ShardProgram&, const Plan&, ShardPosition, LocalPhase,
                              const CommunicationPlan&, bool overlaps);

}  // namespace tilewright::detail
