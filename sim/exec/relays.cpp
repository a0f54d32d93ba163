#include "sim/exec/relays.hpp"

#include <utility>

namespace tilewright::detail {

void Relays::add(Index tile, const Shard& shard, const LocalPhase& phase) {
  Index fetched = 0;
  for (int array = -1; const Transfer& transfer : phase.incoming) {
    if (std::exchange(array, transfer.array) != transfer.array) fetched = 0;
    fetched += transfer.box.volume();
    const auto& [buffer, box, owned] = shard.local_buffers[array];
    if (owned || fetched != box.volume()) continue;
    Source& source =
        by_box_.try_emplace({buffer, box.begin, box.end}, Source{tile, array}).first->second;
    ++source.receivers;
    by_receiver_[{tile, array}] = &source;
  }
}

const Relays::Source* Relays::source_of(Index tile, int local_buffer) const {
  const auto found = by_receiver_.find({tile, local_buffer});
  return found != by_receiver_.end() && found->second->receivers > 1 ? found->second : nullptr;
}

}  // namespace tilewright::detail
