#include "mapping/devices/communication_plan.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "graph/base/error.hpp"
#include "graph/base/torus.hpp"

namespace tilewright::detail {
namespace {

// The partial results that the phase combines on every place.
std::vector<int> gathered_buffers(const Plan& plan, const Phase& phase) {
  std::vector<int> buffers;
  for (const PlacedStage& placed : phase) {
    if (!placed.compute_owners.is_replicated()) continue;
    for (const Value& value : placed.stage.body) {
      if (value.op == Op::load && plan.is_partial(value.access.buffer) &&
          !plan.distributions[value.access.buffer].is_replicated()) {
        buffers.push_back(value.access.buffer);
      }
    }
  }
  return buffers;
}

class CommunicationPlanner {
 public:
  CommunicationPlanner(const Plan& plan, const RankPlaces& ranks, int rank,
                       const std::vector<Shard>& shards)
      : plan_(plan), ranks_(ranks), rank_(rank), shards_(shards), requests_(ranks.ranks()) {}

  void add_phase(const RankPhase& phase) {
    plans_.emplace_back();
    const Gathered gathered = lay_out_gather(phase.gathered);
    for (int shard = 0; std::cmp_less(shard, shards_.size()); ++shard) {
      for (const Transfer& transfer : phase.local[shard].incoming) {
        if (transfer.from == first_place() + shard) continue;
        const int buffer = shards_[shard].local_buffers[transfer.array].buffer;
        const auto parts = gathered.find({transfer.from, buffer});
        if (parts == gathered.end()) {
          request(shard, buffer, transfer);
        } else {
          take_gathered(shard, transfer, parts->second);
        }
      }
    }
  }

  std::vector<CommunicationPlan> finish(const AllToAll& all_to_all) && {
    const std::vector<Shape> asked = all_to_all(requests_);
    for (int other = 0; other < ranks_.ranks(); ++other) {
      for (auto word = asked[other].begin(); word != asked[other].end();) {
        Message& message = plans_[*word++].to[other];
        const int shard = static_cast<int>(*word++ - first_place());
        const int buffer = static_cast<int>(*word++);
        Box box;
        for (Corner* corner : {&box.begin, &box.end}) {
          corner->assign(word, word + std::ssize(plan_.buffers[buffer].shape));
          word += std::ssize(*corner);
        }
        append(message, shard, shards_[shard].array_owning(buffer, box), box);
      }
    }
    return std::move(plans_);
  }

 private:
  struct Part {
    Box box;
    Index offset;
  };
  using Gathered = std::map<std::pair<Index, int>, std::vector<Part>>;  // [place, buffer]

  [[nodiscard]] Index first_place() const { return ranks_.firsts[rank_]; }
  [[nodiscard]] Index bytes_of(int buffer, const Box& box) const {
    return box.volume() * size_of(plan_.buffers[buffer].dtype);
  }

  void append(Message& message, int shard, int array, const Box& box) const {
    message.parts.push_back({shard, array, box, message.bytes, box});
    message.bytes += bytes_of(shards_[shard].local_buffers[array].buffer, box);
  }

  void request(int shard, int buffer, const Transfer& transfer) {
    const int owner = ranks_.rank_of(transfer.from);
    append(plans_.back().from[owner], shard, transfer.array, transfer.box);
    Shape& words = requests_[owner];
    words.insert(words.end(), {std::ssize(plans_) - 1, transfer.from, buffer});
    const Box box = wrapped(transfer.box, plan_.buffers[buffer].shape);
    words.insert(words.end(), box.begin.begin(), box.begin.end());
    words.insert(words.end(), box.end.begin(), box.end.end());
  }

  Gathered lay_out_gather(const std::vector<int>& buffers) {
    Gathered gathered;
    if (buffers.empty()) return gathered;
    CommunicationPlan& communication = plans_.back();
    Index offset = 0;
    for (int rank = 0; rank < ranks_.ranks(); ++rank) {
      communication.gather_offsets.push_back(offset);
      for (Index place = ranks_.firsts[rank]; place < ranks_.firsts[rank + 1]; ++place) {
        const int shard = static_cast<int>(place - first_place());
        for (const int buffer : buffers) {
          for (const Box& box : plan_.distributions[buffer].owned(place)) {
            gathered[{place, buffer}].push_back({box, offset});
            if (rank == rank_) {
              communication.given.push_back(
                  {shard, shards_[shard].array_owning(buffer, box), box, offset, box});
            }
            offset += bytes_of(buffer, box);
          }
        }
      }
    }
    communication.gather_offsets.push_back(offset);
    return gathered;
  }

  void take_gathered(int shard, const Transfer& transfer, const std::vector<Part>& parts) {
    const auto part = std::ranges::find_if(
        parts, [&](const Part& owned) { return owned.box.contains(transfer.box); });
    invariant(part != parts.end());
    plans_.back().gathered.push_back(
        {shard, transfer.array, transfer.box, part->offset, part->box});
  }

  const Plan& plan_;
  const RankPlaces& ranks_;
  int rank_;
  const std::vector<Shard>& shards_;
  std::vector<CommunicationPlan> plans_;
  std::vector<Shape> requests_;  // [rank]: for each box, its phase, place, buffer and corners
};

}  // namespace

int RankPlaces::rank_of(Index place) const {
  return static_cast<int>(std::ranges::upper_bound(firsts, place) - firsts.begin()) - 1;
}

std::vector<RankPhase> take_phases(const Plan& plan, std::vector<Shard>& shards) {
  std::vector<RankPhase> phases;
  for (std::size_t block = 0; block < plan.blocks.size(); ++block) {
    for (std::size_t at = 0; at < plan.blocks[block].size(); ++at) {
      RankPhase& phase = phases.emplace_back();
      phase.gathered = gathered_buffers(plan, plan.blocks[block][at]);
      for (Shard& shard : shards) phase.local.push_back(std::move(shard.blocks[block][at]));
    }
  }
  for (Shard& shard : shards) shard.blocks.clear();
  return phases;
}

std::vector<std::size_t> first_phases(const Plan& plan) {
  std::vector<std::size_t> firsts = {0};
  for (const auto& block : plan.blocks) firsts.push_back(firsts.back() + block.size());
  return firsts;
}

std::map<int, std::size_t> hoist_fixed_transfers(const Plan& plan, const std::set<int>& blocks,
                                                 std::vector<Shard>& shards,
                                                 std::vector<RankPhase>& phases) {
  const std::vector<std::size_t> firsts = first_phases(plan);
  std::map<int, std::size_t> hoisted;
  for (const int block : blocks) {
    std::set<int> written;
    for (const Phase& phase : plan.blocks[block]) {
      for (const PlacedStage& placed : phase) written.insert(placed.stage.store.buffer);
    }
    RankPhase fixed{std::vector<LocalPhase>(shards.size())};
    for (std::size_t shard = 0; shard < shards.size(); ++shard) {
      // A halo has memory of its own anyway, but a copy shares that of other phases.
      const auto varies = [&](const Transfer& transfer) {
        constexpr Index largest_kept_copy = 1 << 16;  // elements
        const LocalBuffer& local = shards[shard].local_buffers[transfer.array];
        return !plan.buffers[local.buffer].storage || written.contains(local.buffer) ||
               (!local.owned && local.box.volume() > largest_kept_copy);
      };
      for (auto phase = firsts[block]; phase < firsts[block + 1]; ++phase) {
        std::vector<Transfer>& incoming = phases[phase].local[shard].incoming;
        const auto rest = std::ranges::stable_partition(incoming, varies);
        std::ranges::move(rest, std::back_inserter(fixed.local[shard].incoming));
        incoming.erase(rest.begin(), rest.end());
      }
      for (const Transfer& transfer : fixed.local[shard].incoming)
        shards[shard].kept.insert(transfer.array);
    }
    hoisted[block] = phases.size();
    phases.push_back(std::move(fixed));
  }
  return hoisted;
}

std::vector<CommunicationPlan> communication_plans(const Plan& plan, const RankPlaces& ranks,
                                                   int rank, const std::vector<Shard>& shards,
                                                   const std::vector<RankPhase>& phases,
                                                   const AllToAll& all_to_all) {
  CommunicationPlanner planner(plan, ranks, rank, shards);
  for (const RankPhase& phase : phases) planner.add_phase(phase);
  return std::move(planner).finish(all_to_all);
}

}  // namespace tilewright::detail
