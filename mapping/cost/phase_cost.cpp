#include "mapping/cost/phase_cost.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "mapping/cost/compute_cost.hpp"
#include "mapping/cost/exchange_cost.hpp"
#include "mapping/cost/repetition.hpp"
#include "mapping/cost/stream_cost.hpp"
#include "mapping/partition/streams.hpp"

namespace tilewright::detail {
namespace {

// What the tiles of one class receive.
struct Intake {
  struct Message {
    Index distance;  // in tile numbers, to the sender
    Index bytes, count, runs;
    bool is_halo;
  };
  struct Gather {
    int buffer;
    Box box;
    Index count;  // of boxes like it
    bool operator<(const Gather& other) const {
      return std::tie(buffer, box.begin, box.end, count) <
             std::tie(other.buffer, other.box.begin, other.box.end, other.count);
    }
  };

  std::vector<Message> messages;
  std::vector<Gather> gathers;  // tiles that copy the same box get each part of it in one multicast
};

// The buffer of partial results, if the stage does no more than combine them.
std::optional<int> partials_combined_by(const Stage& stage, const Plan& plan) {
  const Value& first = stage.body.front();
  const auto is_load = [](const Value& value) { return value.op == Op::load; };
  if (!stage.combiner || std::ranges::count_if(stage.body, is_load) != 1 || !is_load(first) ||
      !plan.is_partial(first.access.buffer))
    return std::nullopt;
  return first.access.buffer;
}

// The loops along which tiles load different boxes. Nothing where different points may well load
// the same, as under a division or in the taps of a convolution.
std::optional<LoopSet> loops_followed(const Access& load, const Stage& stage) {
  const bool is_plain = stage.combiner ? as_projection(load.index).has_value()
                                       : std::ranges::all_of(load.index, &IndexExpr::is_affine);
  if (!is_plain) return std::nullopt;
  LoopSet loops(stage.extents.size());
  for (const IndexExpr& index : load.index) {
    for (const auto& term : index.terms()) loops[term.atom->id] = true;
  }
  return loops;
}

class PhaseCoster {
 public:
  PhaseCoster(const PhaseContext& context, const Hardware& hardware)
      : context_(context),
        plan_(context.plan),
        hardware_(hardware),
        repetition_(context),
        traffic_(hardware) {
    for (const PlacedStage& placed : context.phase) {
      stages_.emplace_back(placed.stage, plan_.buffers, hardware.core);
      is_delivery_.push_back(hardware.fabric.overlaps &&
                             is_plain_copy(placed.stage, plan_.buffers));
      followed_.emplace_back();
      for (const Value& value : placed.stage.body)
        followed_.back().push_back(loops_followed(value.access, placed.stage));
    }
    for (const int buffer : context.buffers()) {
      positions_.emplace(buffer, static_cast<int>(positions_.size()));
    }
  }

  PhaseCost cost(Detail detail) && {
    Classification classification = classify(context_);
    cost_.classes = std::move(classification.classes);
    cost_new_classes();
    split_classes_that_gather(classification.moving_buffers);
    cost_new_classes();
    send_messages();
    send_gathers();
    add_up();
    combine_along_routes();
    if (detail == Detail::fabric_load) cost_.load = traffic_.load();
    return std::move(cost_);
  }

 private:
  void cost_new_classes() {
    const std::size_t known = cost_.of_class.size(), count = cost_.classes.representatives.size();
    cost_.of_class.resize(count);
    intakes_.resize(count);
    first_stage_cycles_.resize(count);
    tbb::parallel_for(known, count, [&](std::size_t at) {
      cost_tile(cost_.classes.representatives[at], cost_.of_class[at], intakes_[at],
                first_stage_cycles_[at]);
    });
  }

  void split_classes_that_gather(const std::vector<int>& buffers) {
    std::vector<bool> splits;
    for (const Intake& intake : intakes_) {
      splits.push_back(std::ranges::any_of(intake.gathers, [&](const Intake::Gather& one) {
        return std::ranges::count(buffers, one.buffer) > 0;
      }));
    }
    TileClasses& classes = cost_.classes;
    for (Index tile = 0; tile < plan_.places; ++tile) {
      const std::int32_t kind = classes.of_tile[tile];
      if (splits[kind] && classes.representatives[kind] != tile) classes.add_class(tile);
    }
  }

  // The tile's required regions in the phase, and then in each earlier fetch. They must be
  // comparable, so either all are sampled or none is.
  [[nodiscard]] std::vector<RequiredRegions> regions_of(Index tile) const {
    std::vector<const Phase*> phases = {&context_.phase};
    for (const EarlierFetch& fetch : context_.earlier) phases.push_back(fetch.phase);
    const BoxSampler sampler = std::bind_front(&Repetition::for_each_sample, &repetition_);
    std::vector<RequiredRegions> required;
    for (const Phase* phase : phases) {
      std::optional<RequiredRegions> sampled = sampled_regions_of(plan_, *phase, tile, sampler);
      if (!sampled) break;
      required.push_back(std::move(*sampled));
    }
    if (required.size() == phases.size()) return required;
    required.clear();
    for (const Phase* phase : phases) required.push_back(required_regions_of(plan_, *phase, tile));
    return required;
  }

  void add_stages(const RequiredRegions& regions, TileCost& tile_cost, double& of_first) const {
    int started = -1;
    for (const StagePiece& piece : regions.pieces) {
      const StageCost& stage = stages_[piece.stage];
      if (started >= 0 && stage.rounds_results_of(stages_[started])) continue;
      if (is_delivery_[piece.stage] && regions.windows[piece.loaded.front()].owned < 0) continue;
      if (std::exchange(started, piece.stage) != piece.stage) {
        tile_cost.stage_cycles += hardware_.core.stage_cycles;
      }
      const StageCycles cycles = stage.cycles_by_unit(piece, regions.windows);
      tile_cost.stage_cycles += cycles.total * static_cast<double>(piece.count);
      if (piece.stage == 0) of_first += cycles.total * static_cast<double>(piece.count);
      tile_cost.matrix_cycles += cycles.on_matrix_unit * static_cast<double>(piece.count);
    }
  }

  void cost_tile(Index tile, TileCost& tile_cost, Intake& intake, double& of_first_stage) const {
    const std::vector<RequiredRegions> required = regions_of(tile);
    const RequiredRegions& regions = required.front();
    add_stages(regions, tile_cost, of_first_stage);
    auto valid = still_valid(std::span(required).subspan(1));
    const std::vector<bool> is_shared = shared_windows(regions);
    std::unordered_map<int, OwnedBoxes> owned_boxes;  // [buffer]
    for (std::size_t at = 0; at < regions.windows.size(); ++at) {
      const Window& window = regions.windows[at];
      if (window.missing.empty()) continue;
      const int position = positions_.at(window.buffer);
      const OwnedBoxes& owned =
          owned_boxes.try_emplace(window.buffer, plan_.distributions[window.buffer], tile)
              .first->second;
      if (window.owned >= 0) {
        tile_cost.halos.push_back(
            {position, window.owned, window.cells, relative_to(window.box, owned[window.owned])});
        fetch(tile, window, subtract_all(window.missing, valid[{window.buffer, window.owned}]),
              tile_cost, intake);
        continue;
      }
      tile_cost.add_copy(
          position, window.count * aligned_bytes(window.box, plan_.buffers[window.buffer].dtype,
                                                 hardware_.core));
      if (is_shared[at]) {
        join_multicast(tile, window, owned, tile_cost, intake);
      } else {
        fetch(tile, window, window.missing, tile_cost, intake);
      }
    }
  }

  // The windows that other tiles may want too, since a load does not follow every loop that is cut.
  [[nodiscard]] std::vector<bool> shared_windows(const RequiredRegions& regions) const {
    std::vector<bool> is_shared(regions.windows.size());
    for (const StagePiece& piece : regions.pieces) {
      const Stage& stage = context_.phase[piece.stage].stage;
      for (std::size_t value = 0; value < piece.loaded.size(); ++value) {
        const int window = piece.loaded[value];
        if (window < 0 || regions.windows[window].owned >= 0) continue;
        const std::optional<LoopSet>& followed = followed_[piece.stage][value];
        bool follows = followed && context_.phase[piece.stage].projection;
        for (int loop = 0; follows && loop < std::ssize(stage.extents); ++loop) {
          follows = piece.points.end[loop] - piece.points.begin[loop] == stage.extents[loop] ||
                    (*followed)[loop];
        }
        if (!follows) is_shared[window] = true;
      }
    }
    return is_shared;
  }

  // [buffer, owned box]: the parts of its halo that need not be fetched again.
  [[nodiscard]] std::map<std::pair<int, Index>, std::vector<Box>> still_valid(
      std::span<const RequiredRegions> earlier) const {
    std::map<std::pair<int, Index>, std::vector<Box>> valid;
    for (std::size_t at = 0; at < earlier.size(); ++at) {
      const EarlierFetch& fetch = context_.earlier[at];
      for (const Window& before : earlier[at].windows) {
        if (before.buffer != fetch.buffer || before.owned < 0) continue;
        for (const Box& fetched : before.missing) {
          for (const Box& intact : fetch.intact) {
            const Box part = intersect(fetched, intact);
            if (!part.empty()) valid[{before.buffer, before.owned}].push_back(part);
          }
        }
      }
    }
    return valid;
  }

  void copy_into(const Window& window, const Box& part, Index count, TileCost& tile_cost) const {
    const Index element = size_of(plan_.buffers[window.buffer].dtype);
    tile_cost.copy_cycles += copy_cycles(part, window.box, element, hardware_.core) *
                             static_cast<double>(count * window.count);
  }

  // What arrives in one piece does. A fabric that scatters by itself also places whole rows of the
  // matrix unit's blocks, in which such a tile stores its arrays.
  [[nodiscard]] bool lands_in_place(const Box& part, const Window& window) const {
    const Index runs = runs_in(part, window.box);
    return runs == 1 ||
           (hardware_.fabric.overlaps && part.volume() / runs >= hardware_.core.matrix.n);
  }

  void fetch(Index tile, const Window& window, const std::vector<Box>& boxes, TileCost& tile_cost,
             Intake& intake) const {
    const Index element = size_of(plan_.buffers[window.buffer].dtype);
    const auto receive = [&](Index owner, const Box& part, Index count) {
      const bool travels = owner != tile || hardware_.fabric.overlaps;
      if (travels) {
        intake.messages.push_back({owner - tile, part.volume() * element, count * window.count,
                                   runs_in(part, window.box), window.owned >= 0});
      }
      if (!travels || !lands_in_place(part, window)) copy_into(window, part, count, tile_cost);
    };
    for (const Box& box : boxes)
      for_each_owner_alike(plan_.distributions[window.buffer], box, receive);
  }

  void join_multicast(Index tile, const Window& window, const OwnedBoxes& owned,
                      TileCost& tile_cost, Intake& intake) const {
    const auto copy_own = [&](Index owner, const Box& part, Index count) {
      if (owner == tile) copy_into(window, part, count, tile_cost);
    };
    for (const Box& box : window.missing) {
      intake.gathers.push_back({window.buffer, box, window.count});
      if (!lands_in_place(box, window)) {
        copy_into(window, box, 1, tile_cost);
      } else if (hardware_.fabric.overlaps) {
        continue;  // its own part loops back
      } else if (owned.is_cyclic()) {
        for_each_owner_alike(plan_.distributions[window.buffer], box, copy_own);
      } else {
        for (Index k = 0; k < owned.size(); ++k) {
          const Box part = intersect(owned[k], box);
          if (!part.empty()) copy_into(window, part, 1, tile_cost);
        }
      }
    }
  }

  void send_messages() {
    if (std::ranges::all_of(intakes_, [](const Intake& one) { return one.messages.empty(); }))
      return;
    std::vector<Endpoint> ends(plan_.places);
    for (Index tile = 0; tile < plan_.places; ++tile) ends[tile] = endpoint_of(hardware_, tile);
    for (Index tile = 0; tile < plan_.places; ++tile) {
      for (const auto& [distance, bytes, count, runs, is_halo] :
           intakes_[cost_.classes.of_tile[tile]].messages) {
        // A halo takes the short way. A core that moves bulk is bound to one network.
        const std::optional<int> network = is_halo ? std::nullopt : std::optional(0);
        traffic_.send(ends[tile + distance], ends[tile], {bytes, count, network, runs});
        if (distance != 0) cost_.exchange_bytes += bytes * count;
      }
    }
  }

  void send_gathers() {
    std::map<Intake::Gather, std::vector<Index>> receivers;
    std::vector<std::vector<std::vector<Index>*>> lists(intakes_.size());  // [class]
    for (std::size_t kind = 0; kind < intakes_.size(); ++kind) {
      for (Intake::Gather& gather : intakes_[kind].gathers) {
        lists[kind].push_back(&receivers[std::move(gather)]);
      }
    }
    if (receivers.empty()) return;
    for (Index tile = 0; tile < plan_.places; ++tile) {
      for (auto* list : lists[cost_.classes.of_tile[tile]]) list->push_back(tile);
    }
    std::vector<Endpoint> ends;
    std::vector<Sender> senders;
    Shape joins(hardware_.fabric.route_cycles > 0 ? plan_.places : 0);  // [tile]
    for (const auto& [gather, listed] : receivers) {
      const std::vector<Index>& tiles = listed;
      ends.clear();
      senders.clear();
      for (const Index tile : tiles) ends.push_back(endpoint_of(hardware_, tile));
      const Index element = size_of(plan_.buffers[gather.buffer].dtype);
      const Index gathers = gather.count;
      const auto send = [&](Index owner, const Box& part, Index parts) {
        const Index bytes = part.volume() * element, count = parts * gathers;
        const Index others = std::ssize(tiles) - std::ssize(std::ranges::equal_range(tiles, owner));
        if (others > 0) senders.push_back({endpoint_of(hardware_, owner), {bytes, count}});
        cost_.exchange_bytes += bytes * count * others;
      };
      for_each_owner_alike(plan_.distributions[gather.buffer], gather.box, send);
      traffic_.multicast(senders, ends);
      if (joins.empty() || tiles.size() == 1) continue;
      for (const Index tile : tiles)
        most_joins_ = std::max(most_joins_, joins[tile] += std::ssize(senders));
    }
  }

  void add_up() {
    Cycles& cycles = cost_.cycles;
    cost_.take_slowest_tile();
    std::set<int> haloed;
    for (const TileCost& tile_cost : cost_.of_class) {
      for (const TileCost::Halo& halo : tile_cost.halos) haloed.insert(halo.buffer);
    }
    cost_.haloed.assign(haloed.begin(), haloed.end());
    const ExchangeTime& time = time_ = traffic_.time();
    cycles.on_chip =
        std::round(time.on_chip + static_cast<double>(most_joins_) * hardware_.fabric.route_cycles);
    cycles.between_chips = std::round(time.between_chips);
    cycles.sync = cost_.exchange_bytes > 0 ? std::round(time.sync) : 0;
  }

  // Each link then carries one tile's partial results, and the receiver has one term to deal with.
  void combine_along_routes() {
    const Fabric& fabric = hardware_.fabric;
    if (!fabric.combining_cycles || cost_.exchange_bytes == 0) return;
    const Stage& stage = context_.phase.front().stage;
    const std::optional<int> partials = partials_combined_by(stage, plan_);
    const auto is_local = [](const PlacedStage& placed) { return !placed.stage.combiner; };
    if (!partials || !std::ranges::all_of(std::span(context_.phase).subspan(1), is_local)) return;
    const auto only_copies_those = [&](const TileCost& tile) {
      return tile.halos.empty() && std::ranges::all_of(tile.copies, [&](const auto& copy) {
               return copy.buffer == positions_.at(*partials);
             });
    };
    if (!std::ranges::all_of(cost_.of_class, only_copies_those)) return;
    const auto slots =
        static_cast<double>(product({stage.extents.begin() + stage.parallel, stage.extents.end()}));
    const Index bytes =
        plan_.distributions[*partials].spread().peak * size_of(plan_.buffers[*partials].dtype);
    const double on_chip =
        std::round(time_.latency + cycles_along_route(fabric, static_cast<double>(bytes), slots));
    Cycles& cycles = cost_.cycles;
    if (on_chip >= cycles.on_chip) return;
    for (std::size_t kind = 0; kind < cost_.of_class.size(); ++kind) {
      cost_.of_class[kind].stage_cycles -= first_stage_cycles_[kind] * (1 - 1 / slots);
      cost_.of_class[kind].copy_cycles = 0;
    }
    cycles = {.sync = cycles.sync, .on_chip = on_chip, .between_chips = cycles.between_chips};
    cost_.take_slowest_tile();
  }

  const PhaseContext& context_;
  const Plan& plan_;
  const Hardware& hardware_;
  Repetition repetition_;
  std::vector<StageCost> stages_;
  std::vector<bool> is_delivery_;  // [stage]: what it fetches can land where it is to be stored
  std::vector<std::vector<std::optional<LoopSet>>> followed_;  // [stage][value] of a load
  std::unordered_map<int, int> positions_;                     // [buffer]
  std::vector<Intake> intakes_;                                // [class]
  std::vector<double> first_stage_cycles_;                     // [class], without its start
  FabricTraffic traffic_;
  ExchangeTime time_;
  Index most_joins_ = 0;  // multicasts that one tile takes part in
  PhaseCost cost_;
};

}  // namespace

void Cycles::add(const Cycles& other, double times) {
  sync += other.sync * times;
  on_chip += other.on_chip * times;
  between_chips += other.between_chips * times;
  copies += other.copies * times;
  stages += other.stages * times;
  dram += other.dram * times;
  matrix += other.matrix * times;
}

void TileCost::add_copy(int buffer, Index bytes) {
  const auto known = std::ranges::find(copies, buffer, &Copy::buffer);
  (known != copies.end() ? *known : copies.emplace_back(buffer, 0)).bytes += bytes;
  copy_bytes += bytes;
}

void PhaseCost::take_slowest_tile() {
  for (TileCost& tile : of_class) {
    tile.copy_cycles = std::round(tile.copy_cycles);
    tile.stage_cycles = std::round(tile.stage_cycles);
    if (tile.cycles() <= cycles.compute()) continue;
    cycles.copies = tile.copy_cycles;
    cycles.stages = tile.stage_cycles;
    cycles.matrix = std::round(tile.matrix_cycles);
  }
}

PhaseCost cost_of(const PhaseContext& context, const Hardware& hardware, Detail detail) {
  if (is_streamed(context.phase, context.plan)) return stream_cost_of(context, hardware, detail);
  return PhaseCoster(context, hardware).cost(detail);
}

Index aligned_bytes(const Box& box, DType dtype, const Core& core) {
  return ceil_div(box.volume() * size_of(dtype), core.alignment) * core.alignment;
}

}  // namespace tilewright::detail
