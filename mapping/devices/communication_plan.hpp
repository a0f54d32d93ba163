// Which boxes travel between ranks in each phase, and in which message. A rank works out what its
// own places lack, and learns what to send from the others' requests.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "mapping/partition/shard.hpp"

namespace tilewright::detail {

// Rank r has the places [firsts[r], firsts[r + 1]).
struct RankPlaces {
  Shape firsts = {0};

  [[nodiscard]] int ranks() const { return static_cast<int>(firsts.size()) - 1; }
  [[nodiscard]] Index places() const { return firsts.back(); }
  [[nodiscard]] int rank_of(Index place) const;
};

// One phase, on all places of a rank.
struct RankPhase {
  std::vector<LocalPhase> local;   // [shard]
  std::vector<int> gathered = {};  // buffers of partial results that every place combines
};

// Moves the phases out of a rank's shards. Those of block b are [firsts[b], firsts[b + 1]), where
// `firsts` is first_phases(plan).
std::vector<RankPhase> take_phases(const Plan&, std::vector<Shard>&);
std::vector<std::size_t> first_phases(const Plan&);

// A loop's body need fetch only once what it never writes. This moves such transfers of each of the
// blocks to a new last phase, and gives [block]: that phase.
std::map<int, std::size_t> hoist_fixed_transfers(const Plan&, const std::set<int>& blocks,
                                                 std::vector<Shard>&, std::vector<RankPhase>&);

// A box of one of this rank's arrays that goes into a message, or comes out of it.
struct MessagePart {
  int shard = 0, array = 0;
  Box box;
  Index offset = 0;  // in bytes, of `laid_out`
  Box laid_out;      // the row-major box in the message that holds it
};

struct Message {
  Index bytes = 0;
  std::vector<MessagePart> parts;
};

// One phase's traffic. This rank is among the keys when its places send to each other.
struct CommunicationPlan {
  std::map<int, Message> to, from;  // [rank]
  // Partial results that every place wants go in one all-gather, where rank r has the bytes
  // [gather_offsets[r], gather_offsets[r + 1]). With none, there are no offsets.
  Shape gather_offsets;
  std::vector<MessagePart> given, gathered;

  [[nodiscard]] bool empty() const { return to.empty() && from.empty() && gather_offsets.empty(); }
};

// Delivers one list to each rank, and returns the one that each has sent here.
using AllToAll = std::function<std::vector<Shape>(const std::vector<Shape>&)>;

// One for each phase. The shards are those of this rank's places.
std::vector<CommunicationPlan> communication_plans(const Plan&, const RankPlaces&, int rank,
                                                   const std::vector<Shard>&,
                                                   const std::vector<RankPhase>&, const AllToAll&);

}  // namespace tilewright::detail
