#include "mapping/cost/chunks.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "mapping/cost/exchange_cost.hpp"
#include "mapping/layout/block_shapes.hpp"

namespace tilewright::detail {
namespace {

class ChunkSearch {
 public:
  ChunkSearch(const ChunkStream& stream, const StageCost& cost, const Shape& block,
              const std::vector<bool>& at_hand, Index room, const Hardware& hardware)
      : stream_(stream),
        cost_(cost),
        hardware_(hardware),
        block_(block),
        room_(room),
        parallel_(stream.head().stage.parallel) {
    const Stage& head = stream.stages().front();
    if (!is_plain_copy(head, stream.plan().buffers)) whole_cycles_ = cost.cycles(Box::whole(block));
    for (std::size_t at = 0; at < at_hand.size(); ++at) {
      if (at_hand[at]) continue;
      Moved& moved = moved_.emplace_back(&stream.ports()[at]);
      for (std::size_t loop = 0; loop < block.size(); ++loop) {
        const Index parts = ceil_div(head.extents[loop], block[loop]);
        (moved.port->loops[loop] ? moved.groups : moved.sharers) *= static_cast<double>(parts);
      }
    }
    deepest_ = deepest_chunk();
  }

  // Halves one parallel loop at a time: first until the windows fit, and then while that saves
  // time.
  [[nodiscard]] Chunking run() const {
    Chunking best = at_best_depth(block_);
    for (;;) {
      std::optional<Chunking> next;
      for (int loop = 0; loop < parallel_; ++loop) {
        if (best.chunk[loop] == 1) continue;
        Chunking other = at_best_depth(halved(best.chunk, loop));
        if (!next || merit_of(other) < merit_of(*next)) next = std::move(other);
      }
      if (!next || (best.bytes <= room_ && !improves(*next, best))) return best;
      best = std::move(*next);
    }
  }

 private:
  static constexpr double least_gain = 0.002;
  // The share of its channels' rate that DRAM sustains when many tiles share its links.
  static constexpr double routed_share = 0.6;
  // Packets queue in ways that no closed form sees, so even transfers that seem hidden count a
  // little.
  static constexpr double doubt = 0.15;

  struct Moved {
    const StreamPort* port;
    double groups = 1, sharers = 1;  // tiles of one group want the same boxes
  };

  // A multicast has one sender at a time, so a step takes one owner's block of a reduced loop.
  [[nodiscard]] Shape deepest_chunk() const {
    Shape chunk = block_;
    for (const auto& [port, groups, sharers] : moved_) {
      const Distribution& owners = stream_.plan().distributions[port->buffer];
      if (sharers == 1 || stream_.buffer_of(*port).is_off_chip() || !owners || !is_blocked(owners))
        continue;
      const std::optional<Projection> projection = as_projection(port->accesses.front().index);
      for (std::size_t axis = 0; projection && axis < projection->size(); ++axis) {
        const int loop = (*projection)[axis].source;
        if (loop < parallel_ || loop >= stream_.loops_to_cut()) continue;
        const Index owned = ceil_div(owners.shape()[axis], owners.grid()->axes[axis].parts);
        chunk[loop] = std::min(chunk[loop], in_whole_steps(owned));
      }
    }
    return chunk;
  }

  [[nodiscard]] Index in_whole_steps(Index extent) const {
    const Index step = cost_.has_matrix_unit() ? hardware_.core.matrix.k : 1;
    return ceil_div(extent, step) * step;
  }

  [[nodiscard]] Shape halved(Shape chunk, int loop) const {
    const Index half = ceil_div(chunk[loop], 2);
    chunk[loop] = in_whole_steps(half) < chunk[loop] ? in_whole_steps(half) : half;
    return chunk;
  }

  // Lower is better.
  [[nodiscard]] std::pair<Index, double> merit_of(const Chunking& one) const {
    return {std::max(one.bytes, room_), one.cycles};
  }
  [[nodiscard]] bool improves(const Chunking& one, const Chunking& fitting) const {
    return one.bytes <= room_ && one.cycles < fitting.cycles * (1 - least_gain);
  }

  // Halves the reduced loops in the same way, the outermost first.
  [[nodiscard]] Chunking at_best_depth(Shape chunk) const {
    std::copy(deepest_.begin() + parallel_, deepest_.end(), chunk.begin() + parallel_);
    Chunking best = costed(chunk);
    for (int loop = parallel_; loop < stream_.loops_to_cut(); ++loop) {
      while (best.chunk[loop] > 1) {
        Chunking next = costed(halved(best.chunk, loop));
        if (best.bytes <= room_ && !improves(next, best)) return best;
        best = std::move(next);
      }
    }
    return best;
  }

  [[nodiscard]] Chunking costed(const Shape& chunk) const {
    const Fabric& fabric = hardware_.fabric;
    const Dram& dram = hardware_.dram;
    const Chunks chunks(chunk, block_);
    const double dram_rate = routed_share * dram.read_bytes_per_cycle *
                             static_cast<double>(dram.channels * hardware_.devices);
    Chunking result{chunk};
    StreamTimes times{.steps = static_cast<double>(product(chunks.counts))};
    double at_ports = 0, at_dram = 0, multicasts = 0, most_multicasts = 0, most_moves = 0;
    // There and back, along both axes.
    const Index hops = fabric.is_acknowledged() ? fabric.width + fabric.height : 0;
    const double on_chip = cycles_on_chip(fabric, 0, hops).transfer;
    double latency = on_chip;
    for (const auto& [port, groups, sharers] : moved_) {
      result.bytes += window_size(stream_, *port, chunks, hardware_).total();
      if (port->kind == StreamPort::Kind::passing) continue;
      const Buffer& buffer = stream_.buffer_of(*port);
      const auto bytes =
          static_cast<double>(stream_.elements_of(*port, chunks.extents) * size_of(buffer.dtype));
      const auto moves = static_cast<double>(times_moved(*port, chunks.counts));
      const double at_port = port_cycles(fabric, bytes);
      const bool is_shared = sharers > 1 && !port->is_written;
      double at_channels = buffer.is_off_chip() ? bytes * groups / dram_rate : 0;
      // Its reader passes it on only when it has it all.
      if (buffer.is_off_chip() && is_shared) at_channels = std::max(at_channels, at_port) + at_port;
      if (buffer.is_off_chip()) latency = on_chip + dram.read_latency_cycles;
      for (double* end : {port->is_read ? &times.first_fetch : nullptr,
                          port->is_written ? &times.last_write : nullptr}) {
        if (end == nullptr) continue;
        *end += std::max(at_port, at_channels);
        at_ports += (moves - 1) * at_port;
        at_dram += (moves - 1) * at_channels;
      }
      most_moves = std::max(most_moves, moves);
      if (!is_shared) continue;
      multicasts += moves;
      most_multicasts = std::max(most_multicasts, moves);
    }
    const double waits = !fabric.overlaps           ? most_moves
                         : fabric.is_acknowledged() ? most_multicasts
                                                    : 0;
    times.first_fetch += latency + fabric.sync_cycles;
    times.other_transfers =
        std::max(at_ports, at_dram) +
        std::max(waits - 1, 0.0) * (latency + (fabric.overlaps ? 0 : fabric.sync_cycles));
    if (cost_.contracts()) times.early_write = times.last_write;
    times.compute = multicasts * fabric.route_cycles;
    if (whole_cycles_ > 0) {
      times.compute +=
          times.steps * hardware_.core.stage_cycles +
          (cost_.has_matrix_unit() ? times.steps * cost_.on_matrix_unit(chunks.extents).total
                                   : whole_cycles_);
    }
    result.cycles = times.total(fabric) + doubt * times.other_transfers;
    return result;
  }

  const ChunkStream& stream_;
  const StageCost& cost_;
  const Hardware& hardware_;
  const Shape& block_;
  Index room_;
  int parallel_;
  Shape deepest_;
  std::vector<Moved> moved_;
  double whole_cycles_ = 0;
};

}  // namespace

double StreamTimes::total(const Fabric& fabric) const {
  const double last = compute / steps;
  if (!fabric.overlaps) return first_fetch + other_transfers + compute + last_write;
  return first_fetch + std::max(compute - last, other_transfers) + std::max(last, early_write) +
         last_write - early_write;
}

Chunks::Chunks(const Shape& chunk, const Shape& piece) : extents(piece), counts(piece) {
  for (std::size_t loop = 0; loop < piece.size(); ++loop) {
    extents[loop] = std::min(chunk[loop], piece[loop]);
    counts[loop] = ceil_div(piece[loop], extents[loop]);
  }
}

WindowSize window_size(const ChunkStream& stream, const StreamPort& port, const Chunks& chunks,
                       const Hardware& hardware) {
  const Index bytes =
      stream.elements_of(port, chunks.extents) * size_of(stream.buffer_of(port).dtype);
  // The simulator needs the widest element's alignment of each window, whatever the target's is.
  const Index alignment = std::max(hardware.core.alignment, size_of(c128));
  const bool alternates = hardware.fabric.overlaps && port.kind != StreamPort::Kind::passing &&
                          times_moved(port, chunks.counts) > 1;
  return {ceil_div(bytes, alignment) * alignment, alternates ? 2 : 1};
}

Chunking best_chunking(const ChunkStream& stream, const StageCost& of_head, const Shape& block,
                       const std::vector<bool>& at_hand, Index room, const Hardware& hardware) {
  return ChunkSearch(stream, of_head, block, at_hand, room, hardware).run();
}

Shape chunk_of(const ChunkStream& stream, const Hardware& hardware) {
  const PlacedStage& head = stream.head();
  if (product(head.compute_owners.shape()) == 0) return head.stage.extents;
  // Where the typical tile has nothing to do, the stage writes only part of its buffer.
  Shape tiles = {typical_place(head.compute_owners)};
  if (stream.pieces_of(tiles.front()).empty() || !is_blocked(head.compute_owners) ||
      product(head.stage.extents) < product(head.compute_owners.shape())) {
    tiles = head.compute_owners.places();
  }
  Shape block(head.stage.extents.size(), 1);
  std::vector<bool> at_hand(stream.ports().size(), true);
  for (const Index tile : tiles) {
    for (const StreamPiece& piece : stream.pieces_of(tile)) {
      std::ranges::transform(block, piece.points.extents(), block.begin(), std::ranges::max);
      for (int port = 0; port < std::ssize(at_hand); ++port)
        at_hand[port] = at_hand[port] && stream.at_hand(port, piece, tile);
    }
  }
  constexpr Index default_share = 8;  // of a tile's memory
  const Index room =
      head.stream_bytes > 0 ? head.stream_bytes : hardware.core.bytes / default_share;
  const StageCost cost(head.stage, stream.plan().buffers, hardware.core);
  Shape chunk = best_chunking(stream, cost, block, at_hand, room, hardware).chunk;
  std::copy(head.stage.extents.begin() + stream.loops_to_cut(), head.stage.extents.end(),
            chunk.begin() + stream.loops_to_cut());
  return chunk;
}

}  // namespace tilewright::detail
