#include "sim/exec/loaded_plan.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <atomic>
#include <ranges>
#include <set>

#include "graph/base/interrupt.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t most_taped_operations = 1 << 22;  // of all streams on all tiles

// Calls `work(begin, end)` for stretches of [0, count), on all cores.
void in_parallel(std::size_t count, const std::function<void(std::size_t, std::size_t)>& work) {
  if (count == 1) return work(0, 1);
  tbb::parallel_for(tbb::blocked_range<std::size_t>(0, count),
                    [&](const auto& range) { work(range.begin(), range.end()); });
}

std::vector<Index> places_in_use(const Plan& plan) {
  std::vector<bool> is_used(plan.places);
  is_used[0] = true;
  for (const Distribution& owners : plan.distributions) {
    for (const Index place : owners.places()) is_used[place] = true;
  }
  for (const std::vector<Phase>& block : plan.blocks) {
    for (const Phase& phase : block) {
      if (!is_streamed(phase, plan)) continue;
      for (const Index place : phase.front().compute_owners.places()) is_used[place] = true;
    }
  }
  std::vector<Index> places;
  for (Index place = 0; place < plan.places; ++place) {
    if (is_used[place]) places.push_back(place);
  }
  return places;
}

// [buffer]: whether it keeps its place and its values while the phase runs.
std::vector<bool> steady_buffers(const Phase& phase, const Lifetimes& lifetimes) {
  std::vector<bool> is_steady;
  is_steady.reserve(lifetimes.buffers.size());
  for (const Lifetime& lifetime : lifetimes.buffers) is_steady.push_back(lifetime.is_throughout());
  for (const PlacedStage& placed : phase) is_steady[placed.stage.store.buffer] = false;
  return is_steady;
}

}  // namespace

LoadedPlan::LoadedPlan(const Plan& plan, const Hardware& hardware, const LoadedPlan* resident)
    : plan_(plan),
      core_(hardware.core),
      tiles_(plan.places),
      dram_(plan, resident != nullptr ? &resident->dram_ : nullptr) {
  const Lifetimes lifetimes = lifetimes_of(plan);
  std::vector<std::vector<Reservation>> windows(plan.places);
  std::size_t tapes = 0;
  for (std::size_t block = 0; block < plan.blocks.size(); ++block) {
    blocks_.emplace_back(plan.blocks[block].size());
    for (std::size_t phase = 0; phase < plan.blocks[block].size(); ++phase) {
      if (!is_streamed(plan.blocks[block][phase], plan)) continue;
      PhaseCode& code = blocks_[block][phase];
      code.stream = std::make_unique<StreamCode>(plan.blocks[block][phase], plan, hardware);
      code.moment = lifetimes.phases[block][phase].first;
      for (const Index tile : code.stream->tiles()) {
        windows[tile].push_back({lifetimes.phases[block][phase], code.stream->window_bytes(tile)});
        code.tapes.emplace_back();
        ++tapes;
      }
    }
  }
  for (PhaseCode& code : blocks_ | std::views::join) {
    for (StreamTape& tape : code.tapes) tape.room = most_taped_operations / tapes;
  }
  const std::vector<Index> places = places_in_use(plan);
  in_parallel(places.size(), [&](std::size_t begin, std::size_t end) {
    for (const Index place : std::span(places).subspan(begin, end - begin)) {
      const Tile* host = resident != nullptr ? resident->tiles_[place].get() : nullptr;
      Shard shard = shard_of(plan, place, host != nullptr ? &host->shard : nullptr);
      TileMemory memory(plan, lifetimes, shard, windows[place], core_,
                        host != nullptr ? &host->memory : nullptr);
      tiles_[place] = std::make_unique<Tile>(std::move(shard), std::move(memory));
    }
  });
  for (std::size_t block = 0; block < plan.blocks.size(); ++block) {
    for (std::size_t phase = 0; phase < plan.blocks[block].size(); ++phase) {
      check_interrupt();
      PhaseCode& code = blocks_[block][phase];
      std::vector<Index> busy;
      Relays relays;
      for (const Index place : places) {
        const LocalPhase& local = tiles_[place]->shard.blocks[block][phase];
        if (!local.stages.empty() || !local.incoming.empty()) busy.push_back(place);
        relays.add(place, tiles_[place]->shard, local);
      }
      const std::vector<bool> is_steady = steady_buffers(plan.blocks[block][phase], lifetimes);
      code.tiles.resize(busy.size());
      in_parallel(busy.size(), [&](std::size_t begin, std::size_t end) {
        for (std::size_t at = begin; at < end; ++at) {
          LocalPhase& local = tiles_[busy[at]]->shard.blocks[block][phase];
          code.tiles[at] = translate(busy[at], std::exchange(local, {}), relays, is_steady);
        }
      });
      code.exchanges = std::ranges::any_of(
          code.tiles, [](const TilePhase& tile) { return !tile.early_copies.empty(); });
    }
  }
}

LoadedPlan::TilePhase LoadedPlan::translate(Index place, const LocalPhase& local,
                                            const Relays& relays,
                                            const std::vector<bool>& is_steady) const {
  const Tile& tile = *tiles_[place];
  TilePhase code;
  for (int previous = -1; const auto& [from, local_buffer, box] : local.incoming) {
    const LocalBuffer& destination = tile.shard.local_buffers[local_buffer];
    const LocalArray& to = tile.memory.arrays()[local_buffer];
    const auto copy = [&](const Box& part, const Tile& holder, int array) {
      return BoxCopy(part, holder.memory.arrays()[array], holder.shard.local_buffers[array].box, to,
                     destination.box);
    };
    if (from != place) code.bytes_received += box.volume() * size_of(to.dtype);
    const Relays::Source* relay = relays.source_of(place, local_buffer);
    if (relay == nullptr || (relay->tile == place && relay->local_buffer == local_buffer)) {
      const Tile& owner = *tiles_[from];
      (relay == nullptr && is_steady[destination.buffer] ? code.late_copies : code.early_copies)
          .push_back(copy(box, owner, owner.shard.array_owning(destination.buffer, box)));
    } else if (std::exchange(previous, local_buffer) != local_buffer) {
      code.late_copies.push_back(copy(destination.box, *tiles_[relay->tile], relay->local_buffer));
    }
  }
  code.stages.reserve(local.stages.size());
  for (const Stage& stage : local.stages) code.stages.emplace_back(stage, tile.memory.arrays());
  return code;
}

Tally LoadedPlan::run(const std::vector<Step>& steps, Index times, const Streams& streams) {
  tally_ = {.counts = {std::vector<double>(blocks_.size())}};
  streams_ = &streams;
  run_steps(steps, times);
  return tally_;
}

void LoadedPlan::run_block(int block) {
  tally_.counts.count(block);
  const auto stores_a_variable = [&](const PlacedStage& placed) {
    return plan_.buffers[placed.stage.store.buffer].storage != nullptr;
  };
  // A network is one long block, which can be left until it has changed a variable.
  bool may_stop = is_interruptible();
  for (std::size_t at = 0; PhaseCode & phase : blocks_[block]) {
    if (phase.exchanges) exchange(phase);
    phase.stream ? run_stream(phase) : compute(phase);
    may_stop = may_stop && std::ranges::none_of(plan_.blocks[block][at++], stores_a_variable);
    if (may_stop) check_interrupt();
  }
}

void LoadedPlan::exchange(const PhaseCode& phase) {
  in_parallel(phase.tiles.size(), [&](std::size_t begin, std::size_t end) {
    for (const TilePhase& tile : std::span(phase.tiles).subspan(begin, end - begin)) {
      for (const BoxCopy& copy : tile.early_copies) std::ignore = copy.run();
    }
  });
}

void LoadedPlan::compute(const PhaseCode& phase) {
  std::atomic<Index> received = 0;
  std::atomic<bool> index_fault = false;
  in_parallel(phase.tiles.size(), [&](std::size_t begin, std::size_t end) {
    thread_local Batch scratch;
    scratch.index_fault = false;
    Index bytes = 0;
    for (const TilePhase& tile : std::span(phase.tiles).subspan(begin, end - begin)) {
      for (const BoxCopy& copy : tile.late_copies) std::ignore = copy.run();
      for (const StageCode& stage : tile.stages) stage.run(core_.workers, scratch);
      bytes += tile.bytes_received;
    }
    received += bytes;
    if (scratch.index_fault) index_fault = true;
  });
  tally_.exchange_bytes += received;
  tally_.index_fault = tally_.index_fault || index_fault;
}

void LoadedPlan::run_stream(PhaseCode& phase) {
  const std::vector<Index> tiles = phase.stream->tiles();
  std::atomic<Index> moved = 0;
  std::atomic<bool> index_fault = false;
  in_parallel(tiles.size(), [&](std::size_t begin, std::size_t end) {
    thread_local Batch scratch;
    scratch.index_fault = false;
    for (std::size_t at = begin; at < end; ++at) {
      std::byte* windows = tiles_[tiles[at]]->memory.reserved_at(phase.moment);
      moved += phase.stream->run(tiles[at], windows, *this, phase.tapes[at], scratch);
    }
    if (scratch.index_fault) index_fault = true;
  });
  tally_.exchange_bytes += moved;
  tally_.index_fault = tally_.index_fault || index_fault;
}

HeldArray LoadedPlan::holding(int buffer, const Box& box, Index tile) const {
  if (const Buffer& array = plan_.buffers[buffer]; array.is_off_chip())
    return {{dram_.of(buffer), array.dtype, array.shape}, Box::whole(array.shape)};
  const auto& [shard, memory] = *tiles_[tile];
  const int local_buffer = shard.array_owning(buffer, box);
  return {memory.arrays()[local_buffer], shard.local_buffers[local_buffer].box};
}

// Tiles have no host beside them that could count.
bool LoadedPlan::holds(const Step& test) {
  run_block(test.block);
  return is_true(test.buffer);
}

bool LoadedPlan::is_true(int buffer) {
  if (tally_.index_fault) fail_on_index();
  tally_.counts.count(BlockCounts::decision);
  std::byte value{};
  read(buffer, {}, &value);
  return value != std::byte{0};
}

void LoadedPlan::stream(const Step& step) {
  if (tally_.index_fault) fail_on_index();
  const Buffer& buffer = plan_.buffers[step.buffer];
  const Box whole = Box::whole(buffer.shape);
  std::vector<std::byte> bytes(whole.volume() * size_of(buffer.dtype));
  const bool leaves = step.kind == Step::Kind::to_host;
  if (leaves) read(step.buffer, whole, bytes.data());
  (*streams_)(step.stream, leaves ? Direction::to_host : Direction::from_host, buffer.dtype, bytes);
  if (!leaves) write(step.buffer, whole, bytes.data());
}

void LoadedPlan::read(int buffer, const Box& box, std::byte* bytes) const {
  if (box.empty()) return;
  plan_.distributions[buffer].for_each_owner(box, [&](Index place, const Box& part) {
    const auto [array, held] = holding(buffer, part, place);
    copy_box(part, array.bytes, held, bytes, box, size_of(array.dtype));
  });
}

void LoadedPlan::write(int buffer, const Box& box, const std::byte* bytes) {
  if (box.empty()) return;
  plan_.distributions[buffer].for_each_owner(box, [&](Index place, const Box& part) {
    const auto [array, held] = holding(buffer, part, place);
    copy_box(part, bytes, box, array.bytes, held, size_of(array.dtype));
  });
}

std::vector<Index> LoadedPlan::peak_bytes(const std::vector<Step>& steps) const {
  std::set<int> blocks;
  for_each_step_reached(steps, [&](const Step& step) { blocks.insert(step.block); });
  std::vector<Index> peaks(tiles_.size());
  for (std::size_t place = 0; place < tiles_.size(); ++place) {
    if (!tiles_[place]) continue;
    const TileMemory& memory = tiles_[place]->memory;
    for (const auto& [block, bytes] : memory.passing_bytes()) {
      if (blocks.contains(block)) peaks[place] = std::max(peaks[place], bytes);
    }
    peaks[place] += memory.stored_bytes();
  }
  return peaks;
}

}  // namespace tilewright::detail
