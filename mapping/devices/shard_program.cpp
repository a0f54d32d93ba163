#include "mapping/devices/shard_program.hpp"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "mapping/devices/overlap.hpp"

namespace tilewright::detail {
namespace {

constexpr Index least_interior = 4096;  // points; fewer take less time than one more launch

// A message that is laid out whole needs no copy on the host. But it shares no stage with the
// others, nor the packing of a box that several want.
PackLayout pack_layout_of(const std::map<int, Message>& messages,
                          const std::vector<MessagePart>& collective, ShardPosition position,
                          const Shard& shard) {
  constexpr Index bytes_to_a_launch = 64 << 10;  // that the host copies in its time
  const auto can_be_whole = [&](int rank, const Message& message) {
    return rank != position.rank &&
           std::ranges::all_of(message.parts, [&](const MessagePart& part) {
             return part.shard == position.on_rank &&
                    shard.arrays[part.array].dtype == shard.arrays[message.parts[0].array].dtype;
           });
  };
  const auto layout = [&](bool keeps_whole) {
    std::map<int, std::vector<Box>> boxes;
    std::map<int, Message> whole;
    const auto add = [&](const std::vector<MessagePart>& parts) {
      for (const MessagePart& part : parts) {
        if (part.shard == position.on_rank) boxes[part.array].push_back(part.box);
      }
    };
    for (const auto& [rank, message] : messages) {
      if (keeps_whole && can_be_whole(rank, message)) {
        whole[rank] = message;
      } else {
        add(message.parts);
      }
    }
    add(collective);
    return PackLayout(std::move(boxes), whole, shard);
  };
  const PackLayout merged = layout(false), whole = layout(true);
  const bool pays = (whole.regions() - merged.regions()) * bytes_to_a_launch <= merged.bytes() &&
                    whole.bytes() <= merged.bytes() * 3 / 2;
  return pays ? whole : merged;
}

void make_room(const PackLayout& layout, const std::string& name, std::map<DType, int>& arrays,
               Shard& shard) {
  for (const PackLayout::Section& section : layout.sections()) {
    const auto [entry, is_new] = arrays.try_emplace(section.dtype, shard.arrays.size());
    if (is_new) {
      shard.arrays.push_back({name + std::string(name_of(section.dtype)), section.dtype, {0}});
    }
    Index& elements = shard.arrays[entry->second].shape.front();
    elements = std::max(elements, section.bytes / size_of(section.dtype));
  }
}

void append(std::vector<Stage>& stages, std::vector<Stage> more) {
  std::ranges::move(more, std::back_inserter(stages));
}

int add_routine(std::vector<Stage> stages, ShardProgram& program) {
  if (stages.empty()) return -1;
  program.routines.push_back(std::move(stages));
  return static_cast<int>(program.routines.size()) - 1;
}

}  // namespace

const PhaseProgram& add_phase(ShardProgram& program, const Plan& plan, ShardPosition position,
                              LocalPhase local, const CommunicationPlan& communication,
                              bool overlaps) {
  Shard& shard = program.shard;
  PhaseProgram& phase = program.phases.emplace_back();
  phase.out = pack_layout_of(communication.to, communication.given, position, shard);
  phase.in = pack_layout_of(communication.from, communication.gathered, position, shard);
  make_room(phase.out, "outbox_", program.outbox, shard);
  make_room(phase.in, "inbox_", program.inbox, shard);

  // Copies within the place read what was there before the phase, so they come first.
  std::vector<Stage> before;
  std::vector<Transfer> in_flight;
  for (Transfer& transfer : local.incoming) {
    if (transfer.from == position.place) {
      const Buffer& whole = plan.buffers[shard.local_buffers[transfer.array].buffer];
      before.push_back(copying(transfer, shard, whole.shape));
    } else {
      in_flight.push_back(std::move(transfer));
    }
  }
  Overlap parts = overlaps ? overlap(std::move(local.stages), in_flight, shard, least_interior)
                           : Overlap{.rim = std::move(local.stages)};
  append(before, std::move(parts.interior));
  std::vector<Stage> after = phase.in.unpacking(shard, program.inbox);
  append(after, std::move(parts.rim));
  phase.pack = add_routine(phase.out.packing(shard, program.outbox), program);
  phase.interior = add_routine(std::move(before), program);
  phase.rest = add_routine(std::move(after), program);
  return phase;
}

}  // namespace tilewright::detail
