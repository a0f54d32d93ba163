#include "mapping/cost/stream_cost.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "mapping/cost/chunks.hpp"
#include "mapping/layout/owned_boxes.hpp"

namespace tilewright::detail {
namespace {

class StreamCoster {
 public:
  StreamCoster(const PhaseContext& context, const Hardware& hardware)
      : context_(context),
        plan_(context.plan),
        hardware_(hardware),
        buffers_(context.buffers()),
        stream_(context.phase, plan_),
        ports_(stream_.ports()),
        chunk_(chunk_of(stream_, hardware)),
        moves_(ports_.size()),
        groups_(ports_.size()) {
    for (const Stage& stage : stream_.stages())
      stages_.emplace_back(stage, plan_.buffers, hardware.core);
  }

  PhaseCost cost(Detail detail) && {
    cost_.classes = classify(context_).classes;
    for (const Index tile : cost_.classes.representatives) cost_class(tile);
    for (const Index tile : stream_.head().compute_owners.places()) join_groups(tile);
    add_up(detail);
    return std::move(cost_);
  }

 private:
  // What each tile of a class moves.
  struct Flows {
    std::vector<bool> moves;  // [port]
    Index bytes = 0;
  };
  // Tiles that want the same box in the typical step.
  struct Group {
    std::optional<Box> box;
    Shape chunk;
    std::size_t number = 0;  // among its port's
    std::vector<Endpoint> tiles = {};
  };
  struct Selection {
    Index least_moves = 1;
    bool reads = true, writes = true;
  };

  void cost_class(Index tile) {
    TileCost& tile_cost = cost_.of_class.emplace_back();
    Flows& flows = flows_.emplace_back(std::vector<bool>(ports_.size()));
    Shape windows(ports_.size()), moves(ports_.size());
    Index steps = 0;
    for (const StreamPiece& piece : stream_.pieces_of(tile)) {
      const Chunks chunks(chunk_, piece.points.extents());
      steps += product(chunks.counts);
      const auto [known, is_new] = compute_.try_emplace(piece.points.extents());
      if (is_new) add_compute(piece.points, known->second);
      tile_cost.stage_cycles += known->second.stage_cycles;
      tile_cost.matrix_cycles += known->second.matrix_cycles;
      for (int at = 0; at < std::ssize(ports_); ++at) {
        const StreamPort& port = ports_[at];
        if (stream_.at_hand(at, piece, tile)) continue;
        windows[at] = std::max(windows[at], window_size(stream_, port, chunks, hardware_).total());
        if (port.kind == StreamPort::Kind::passing) continue;
        flows.moves[at] = true;
        moves[at] += times_moved(port, chunks.counts);
        flows.bytes += bytes_moved(port, piece.points, chunks, tile);
      }
    }
    for (std::size_t at = 0; at < ports_.size(); ++at) {
      moves_[at] = std::max(moves_[at], moves[at]);
      const auto position = std::ranges::find(buffers_, ports_[at].buffer) - buffers_.begin();
      if (windows[at] > 0) tile_cost.add_copy(static_cast<int>(position), windows[at]);
    }
    steps_ = std::max(steps_, steps);
  }

  void add_compute(const Box& piece, TileCost& tile_cost) const {
    const Stage& head = stream_.stages().front();
    if (is_plain_copy(head, plan_.buffers)) return;
    // Along each loop there are whole chunks, and then perhaps a short one.
    std::vector<std::pair<Box, double>> kinds = {{piece, 1}};
    const auto add = [&](const StageCost& stage) {
      for (const auto& [points, count] : kinds) {
        const StageCycles cycles = stage.cycles_by_unit(points);
        tile_cost.stage_cycles += count * (hardware_.core.stage_cycles + cycles.total);
        tile_cost.matrix_cycles += count * cycles.on_matrix_unit;
      }
    };
    for (int loop = 0;; ++loop) {
      const bool has_epilogue =
          stages_.size() > 1 && !stages_.back().rounds_results_of(stages_.front());
      if (loop == head.parallel && has_epilogue) add(stages_.back());
      if (loop == std::ssize(head.extents)) return add(stages_.front());
      const Index extent = piece.end[loop] - piece.begin[loop];
      const Index length = std::min(chunk_[loop], extent), whole = extent / length;
      for (std::size_t at = 0, known = kinds.size(); at < known; ++at) {
        if (extent % length > 0) {
          kinds.push_back(kinds[at]);
          kinds.back().first.begin[loop] += whole * length;
        }
        kinds[at].first.end[loop] = piece.begin[loop] + length;
        kinds[at].second *= static_cast<double>(whole);
      }
    }
  }

  // What neighbouring chunks both read is counted once.
  [[nodiscard]] Index bytes_moved(const StreamPort& port, const Box& piece, const Chunks& chunks,
                                  Index tile) const {
    const std::optional<Box> box = stream_.box_of(port, piece);
    if (!box) return 0;
    Index elements = port.kind == StreamPort::Kind::scattered
                         ? stream_.elements_of(port, piece.extents())
                         : box->volume();
    if (!stream_.buffer_of(port).is_off_chip()) {
      for (const Box& own : plan_.distributions[port.buffer].owned(tile))
        elements -= intersect(own, *box).volume();
    }
    Index passes = times_moved(port, chunks.counts);
    for (std::size_t loop = 0; loop < chunks.counts.size(); ++loop)
      passes /= port.loops[loop] ? chunks.counts[loop] : 1;
    const Index ways = port.is_read && port.is_written ? 2 : 1;
    return elements * size_of(stream_.buffer_of(port).dtype) * passes * ways;
  }

  // The typical step is the middle chunk of the tile's largest piece.
  void join_groups(Index tile) {
    const std::vector<StreamPiece> pieces = stream_.pieces_of(tile);
    if (pieces.empty()) return;
    ++busy_tiles_;
    const Flows& flows = flows_[cost_.classes.of_tile[tile]];
    cost_.exchange_bytes += flows.bytes;
    Box points = std::ranges::max_element(pieces, {}, [](const StreamPiece& piece) {
                   return piece.points.volume();
                 })->points;
    for (std::size_t loop = 0; loop < points.rank(); ++loop) {
      const Index extent = points.end[loop] - points.begin[loop];
      points.begin[loop] += (ceil_div(extent, chunk_[loop]) - 1) / 2 * chunk_[loop];
      points.end[loop] = std::min(points.end[loop], points.begin[loop] + chunk_[loop]);
    }
    for (std::size_t at = 0; at < ports_.size(); ++at) {
      if (!flows.moves[at]) continue;
      const StreamPort& port = ports_[at];
      const bool is_shared = port.kind == StreamPort::Kind::window && !port.is_written;
      key_.assign(1, is_shared ? -1 : tile);
      for (std::size_t loop = 0; loop < points.rank(); ++loop) {
        if (port.loops[loop]) key_.insert(key_.end(), {points.begin[loop], points.end[loop]});
      }
      const auto [entry, is_new] = groups_[at].try_emplace(key_);
      if (is_new)
        entry->second = {stream_.box_of(port, points), points.extents(), groups_[at].size() - 1};
      entry->second.tiles.push_back(endpoint_of(hardware_, tile));
    }
  }

  // One tile reads DRAM for its group. The readers lie on a diagonal, so that they share few links,
  // and pass the box on through another network than it came by.
  void move_dram(const StreamPort& port, const Group& group, bool reads, FabricTraffic& traffic,
                 FabricTraffic& onward) const {
    const Index element = size_of(stream_.buffer_of(port).dtype);
    const bool is_scattered = port.kind == StreamPort::Kind::scattered;
    const Index bytes = element * (is_scattered ? stream_.elements_of(port, group.chunk)
                                                : group.box.value().volume());
    Index run = is_scattered ? element : bytes;
    for (int loop = 0; is_scattered && loop < std::ssize(group.chunk); ++loop) {
      const Indices& index = port.accesses.front().index;
      if (!index.empty() && index.back().coefficient(loop) == 1) run = element * group.chunk[loop];
    }
    const Index pages = bytes / run * ceil_div(run, hardware_.dram.page_bytes);
    const Endpoint& reader = group.tiles[group.number % group.tiles.size()];
    const auto network =
        static_cast<int>((hardware_.dram.read_network + 1) % std::ssize(hardware_.fabric.networks));
    traffic.use_dram(reader, {.bytes = std::max(ceil_div(bytes, pages), hardware_.core.alignment),
                              .count = pages,
                              .is_read = reads});
    if (group.tiles.size() > 1)
      onward.multicast({{Sender{reader, {bytes, 1, network}}}}, group.tiles);
    if (hardware_.devices == 1) return;
    // An element lies in the DRAM of its owner's chip.
    const Box& box = group.box.value();
    const double each = static_cast<double>(bytes) / static_cast<double>(box.volume());
    for_each_owner_alike(
        plan_.distributions[port.buffer], box, [&](Index owner, const Box& part, Index count) {
          const Index chip = owner / hardware_.tiles_per_device;
          if (chip == reader.device) return;
          traffic.between_chips().send(reads ? chip : reader.device, reads ? reader.device : chip,
                                       each * static_cast<double>(part.volume() * count), 1);
        });
  }

  void move_on_chip(const StreamPort& port, const Group& group, bool reads,
                    FabricTraffic& traffic) const {
    const Index element = size_of(stream_.buffer_of(port).dtype);
    std::vector<Sender> owners;
    for_each_owner_alike(
        plan_.distributions[port.buffer], group.box.value(),
        [&](Index owner, const Box& part, Index count) {
          owners.push_back({endpoint_of(hardware_, owner), {part.volume() * element, count}});
        });
    if (group.tiles.size() > 1) return traffic.multicast(owners, group.tiles);
    const Endpoint& tile = group.tiles.front();
    for (const auto& [owner, message] : owners)
      traffic.send(reads ? owner : tile, reads ? tile : owner, message);
  }

  // `onward` gets what readers of DRAM pass on. Returns whether anything is multicast.
  bool add_transfers(Selection selection, FabricTraffic& traffic, FabricTraffic& onward) const {
    bool multicasts = false;
    for (std::size_t at = 0; at < ports_.size(); ++at) {
      const StreamPort& port = ports_[at];
      if (moves_[at] < selection.least_moves) continue;
      const auto move = [&](const Group& group, bool reads) {
        stream_.buffer_of(port).is_off_chip() ? move_dram(port, group, reads, traffic, onward)
                                              : move_on_chip(port, group, reads, traffic);
      };
      for (const auto& [key, group] : groups_[at]) {
        if (!group.box) continue;
        multicasts = multicasts || group.tiles.size() > 1;
        if (port.is_read && selection.reads) move(group, true);
        if (port.is_written && selection.writes) move(group, false);
      }
    }
    return multicasts;
  }

  struct StepTime : ExchangeTime {
    [[nodiscard]] double total() const { return on_chip + between_chips; }
  };

  // A reader passes a box on when it has all of it, and asks for the next when that has left.
  [[nodiscard]] StepTime time_of(Selection selection) const {
    FabricTraffic traffic(hardware_), onward(hardware_);
    const bool multicasts = add_transfers(selection, traffic, onward);
    const ExchangeTime first = traffic.time(), second = onward.time();
    // One transfer's latency hides behind the last, unless receivers must first say that they have
    // room.
    const bool waits = multicasts && hardware_.fabric.is_acknowledged();
    return {{.sync = std::max(first.sync, second.sync),
             .on_chip = first.on_chip + second.on_chip,
             .between_chips = first.between_chips + second.between_chips,
             .latency = (waits ? 0 : first.latency) + second.latency}};
  }

  [[nodiscard]] double period_of(const StepTime& step) const {
    return step.total() + (hardware_.fabric.overlaps ? -step.latency : step.sync);
  }

  [[nodiscard]] FabricLoad load_of_a_fetch() const {
    FabricTraffic traffic(hardware_);
    add_transfers({.writes = false}, traffic, traffic);
    return traffic.load();
  }

  void add_up(Detail detail) {
    double joins = 0;
    bool uses_dram = false;
    for (std::size_t at = 0; at < ports_.size(); ++at) {
      const auto is_shared = [](const auto& entry) { return entry.second.tiles.size() > 1; };
      if (std::ranges::any_of(groups_[at], is_shared)) joins += static_cast<double>(moves_[at]);
      uses_dram = uses_dram || (moves_[at] > 0 && stream_.buffer_of(ports_[at]).is_off_chip());
    }
    for (TileCost& tile_cost : cost_.of_class) {
      if (tile_cost.stage_cycles > 0) tile_cost.copy_cycles = joins * hardware_.fabric.route_cycles;
    }
    cost_.take_slowest_tile();
    Cycles& cycles = cost_.cycles;

    if (detail == Detail::fabric_load) cost_.load = load_of_a_fetch();
    const StepTime first = time_of({.writes = false}), last = time_of({.reads = false});
    StreamTimes times{first.total(), last.total(), 0, cycles.compute(),
                      static_cast<double>(std::max<Index>(steps_, 1))};
    if (stages_.front().contracts()) times.early_write = last.total() - last.latency;
    double crossing = first.between_chips + last.between_chips;
    // A port that moves seldom does so in steps in which the others move too.
    Index done = 1;
    for (const Index moves : std::set(moves_.begin(), moves_.end())) {
      if (moves <= done) continue;
      const StepTime step = time_of({moves});
      const auto count = static_cast<double>(moves - std::exchange(done, moves));
      times.other_transfers += count * period_of(step);
      crossing += count * step.between_chips;
    }
    const double exposed = std::round(times.total(hardware_.fabric) - times.compute);
    const double transfers = times.first_fetch + times.other_transfers + times.last_write;
    cycles.between_chips =
        crossing > 0 ? std::round(exposed * std::min(crossing / transfers, 1.0)) : 0;
    cycles.on_chip = exposed - cycles.between_chips;
    cycles.dram = uses_dram ? cycles.on_chip : 0;
    cycles.sync =
        std::round(std::max(first.sync, last.sync) +
                   hardware_.fabric.launch_cycles *
                       static_cast<double>(std::min(busy_tiles_, hardware_.tiles_per_device)));
  }

  const PhaseContext& context_;
  const Plan& plan_;
  const Hardware& hardware_;
  std::vector<int> buffers_;
  ChunkStream stream_;
  const std::vector<StreamPort>& ports_;
  Shape chunk_;
  std::vector<StageCost> stages_;
  std::vector<Flows> flows_;                    // [class]
  Shape moves_;                                 // [port]: the most times, on any tile
  std::vector<std::map<Shape, Group>> groups_;  // [port]
  std::map<Shape, TileCost> compute_;           // [extents of a piece]
  Shape key_;
  Index steps_ = 0, busy_tiles_ = 0;
  PhaseCost cost_;
};

}  // namespace

PhaseCost stream_cost_of(const PhaseContext& context, const Hardware& hardware, Detail detail) {
  return StreamCoster(context, hardware).cost(detail);
}

}  // namespace tilewright::detail
