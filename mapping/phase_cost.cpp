#include "mapping/phase_cost.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "mapping/compute_cost.hpp"

namespace tilewright::detail {
namespace {

// What the tiles of one class receive.
struct Intake {
  struct Message {
    Index distance;  // in tile numbers, to the sender
    Index bytes;
  };
  struct Gather {
    int buffer;
    Box box;
    bool operator<(const Gather& other) const {
      return std::tie(buffer, box.begin, box.end) <
             std::tie(other.buffer, other.box.begin, other.box.end);
    }
  };

  std::vector<Message> messages;
  std::vector<Gather> gathers;  // tiles that copy the same box get each part of it in one multicast
};

class PhaseCoster {
 public:
  PhaseCoster(const Situation& situation, const Hardware& hardware)
      : situation_(situation), plan_(situation.plan), hardware_(hardware), traffic_(hardware) {
    for (const PlacedStage& placed : situation.phase) {
      stages_.emplace_back(placed.stage, plan_.buffers, hardware.core);
      projections_.emplace_back();
      for (const Value& value : placed.stage.body)
        projections_.back().push_back(as_projection(value.access.index));
    }
    for (const int buffer : situation.buffers()) {
      positions_.emplace(buffer, static_cast<int>(positions_.size()));
    }
  }

  PhaseCost cost(Detail detail) && {
    Classification classification = classify(situation_);
    cost_.classes = std::move(classification.classes);
    cost_new_classes();
    split_classes_that_gather(classification.moving_buffers);
    cost_new_classes();
    send_messages();
    send_gathers();
    add_up();
    if (detail == Detail::fabric_load) cost_.load = traffic_.load();
    return std::move(cost_);
  }

 private:
  void cost_new_classes() {
    const std::size_t known = cost_.work.size(), count = cost_.classes.representatives.size();
    cost_.work.resize(count);
    intakes_.resize(count);
    tbb::parallel_for(known, count, [&](std::size_t at) {
      cost_tile(cost_.classes.representatives[at], cost_.work[at], intakes_[at]);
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

  void cost_tile(Index tile, TileWork& work, Intake& intake) const {
    const Demand demand = demand_of(plan_, situation_.phase, tile);
    int started = -1;
    for (const Run& run : demand.runs) {
      if (std::exchange(started, run.stage) != run.stage) {
        work.stage_cycles += hardware_.core.stage_cycles;
      }
      work.stage_cycles += stages_[run.stage].cycles(run, demand.windows);
    }
    std::vector<Demand> earlier;
    for (const EarlierFetch& fetch : situation_.earlier) {
      earlier.push_back(demand_of(plan_, *fetch.phase, tile));
    }
    const std::vector<bool> is_shared = shared_windows(demand);
    std::unordered_map<int, std::vector<Box>> owned_boxes;  // [buffer]
    for (std::size_t at = 0; at < demand.windows.size(); ++at) {
      const Window& window = demand.windows[at];
      if (window.missing.empty()) continue;
      const auto [owned, is_new] = owned_boxes.try_emplace(window.buffer);
      if (is_new) owned->second = plan_.distributions[window.buffer].owned(tile);
      const int position = positions_.at(window.buffer);
      if (window.owned >= 0) {
        work.halos.push_back(
            {position, window.owned, relative_to(window.box, owned->second[window.owned])});
        fetch(tile, window, subtract_all(window.missing, still_valid(window, earlier)), work,
              intake);
        continue;
      }
      add_copy(work, position,
               aligned_bytes(window.box, plan_.buffers[window.buffer].dtype, hardware_.core));
      if (is_shared[at]) {
        join_multicast(window, owned->second, work, intake);
      } else {
        fetch(tile, window, window.missing, work, intake);
      }
    }
  }

  // The windows that other tiles may want too, since a load does not follow every loop that is cut.
  [[nodiscard]] std::vector<bool> shared_windows(const Demand& demand) const {
    std::vector<bool> is_shared(demand.windows.size());
    for (const Run& run : demand.runs) {
      const Stage& stage = situation_.phase[run.stage].stage;
      for (std::size_t value = 0; value < run.loaded.size(); ++value) {
        const int window = run.loaded[value];
        if (window < 0 || demand.windows[window].owned >= 0) continue;
        const std::optional<Projection>& load = projections_[run.stage][value];
        bool follows = load && situation_.phase[run.stage].projection;
        for (int loop = 0; follows && loop < std::ssize(stage.extents); ++loop) {
          follows = run.points.end[loop] - run.points.begin[loop] == stage.extents[loop] ||
                    std::ranges::count(*load, loop, &AxisMap::source) > 0;
        }
        if (!follows) is_shared[window] = true;
      }
    }
    return is_shared;
  }

  static void add_copy(TileWork& work, int position, Index bytes) {
    const auto known = std::ranges::find(work.copies, position, &TileWork::Copy::buffer);
    (known != work.copies.end() ? *known : work.copies.emplace_back(position, 0)).bytes += bytes;
    work.copy_bytes += bytes;
  }

  [[nodiscard]] std::vector<Box> still_valid(const Window& window,
                                             const std::vector<Demand>& earlier) const {
    std::vector<Box> valid;
    for (std::size_t at = 0; at < earlier.size(); ++at) {
      const EarlierFetch& fetch = situation_.earlier[at];
      if (fetch.buffer != window.buffer) continue;
      for (const Window& before : earlier[at].windows) {
        if (before.buffer != window.buffer || before.owned != window.owned) continue;
        for (const Box& fetched : before.missing) {
          for (const Box& intact : fetch.intact) valid.push_back(intersect(fetched, intact));
        }
      }
    }
    std::erase_if(valid, [](const Box& box) { return box.empty(); });
    return valid;
  }

  // What arrives in one piece lands in place. Anything else is copied there, run by run.
  void fetch(Index tile, const Window& window, const std::vector<Box>& boxes, TileWork& work,
             Intake& intake) const {
    const Index element = size_of(plan_.buffers[window.buffer].dtype);
    for (const Box& box : boxes) {
      plan_.distributions[window.buffer].for_each_owner(box, [&](Index owner, const Box& part) {
        if (owner != tile) intake.messages.push_back({owner - tile, part.volume() * element});
        if (owner == tile || runs_in(part, window.box) > 1) {
          work.copy_cycles += copy_cycles(part, window.box, element, hardware_.core);
        }
      });
    }
  }

  void join_multicast(const Window& window, const std::vector<Box>& owned, TileWork& work,
                      Intake& intake) const {
    const DType dtype = plan_.buffers[window.buffer].dtype;

    for (const Box& box : window.missing) {
      intake.gathers.push_back({window.buffer, box});
      if (runs_in(box, window.box) > 1) {
        work.copy_cycles += copy_cycles(box, window.box, size_of(dtype), hardware_.core);
        continue;
      }
      for (const Box& own : owned) {
        const Box part = intersect(own, box);
        if (part.empty()) continue;
        work.copy_cycles += copy_cycles(part, window.box, size_of(dtype), hardware_.core);
      }
    }
  }

  void send_messages() {
    if (std::ranges::all_of(intakes_, [](const Intake& one) { return one.messages.empty(); }))
      return;
    std::vector<Endpoint> ends(plan_.places);
    for (Index tile = 0; tile < plan_.places; ++tile) ends[tile] = endpoint_of(hardware_, tile);
    for (Index tile = 0; tile < plan_.places; ++tile) {
      for (const auto [distance, bytes] : intakes_[cost_.classes.of_tile[tile]].messages) {
        traffic_.send(ends[tile + distance], ends[tile], bytes);
        cost_.exchange_bytes += bytes;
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
    for (const auto& [gather, listed] : receivers) {
      const std::vector<Index>& tiles = listed;
      ends.clear();
      for (const Index tile : tiles) ends.push_back(endpoint_of(hardware_, tile));
      const Index element = size_of(plan_.buffers[gather.buffer].dtype);
      const auto send = [&](Index owner, const Box& part) {
        const Index bytes = part.volume() * element;
        traffic_.multicast(endpoint_of(hardware_, owner), ends, bytes);
        cost_.exchange_bytes +=
            bytes * (std::ssize(tiles) - std::ssize(std::ranges::equal_range(tiles, owner)));
      };
      plan_.distributions[gather.buffer].for_each_owner(gather.box, send);
    }
  }

  void add_up() {
    Cycles& cycles = cost_.cycles;
    std::set<int> haloed;
    for (TileWork& work : cost_.work) {
      work.copy_cycles = std::round(work.copy_cycles);
      work.stage_cycles = std::round(work.stage_cycles);
      if (work.cycles() > cycles.compute()) {
        cycles.copies = work.copy_cycles;
        cycles.stages = work.stage_cycles;
      }
      for (const TileWork::Halo& halo : work.halos) haloed.insert(halo.buffer);
    }
    cost_.haloed.assign(haloed.begin(), haloed.end());
    if (cost_.exchange_bytes == 0) return;
    const ExchangeTime time = traffic_.time();
    cycles.on_chip = std::round(time.on_chip);
    cycles.between_chips = std::round(time.between_chips);
    cycles.sync = std::round(hardware_.fabric.sync_cycles +
                             (time.between_chips > 0 ? hardware_.chip_links.sync_cycles : 0));
  }

  const Situation& situation_;
  const Plan& plan_;
  const Hardware& hardware_;
  std::vector<StageCost> stages_;
  std::vector<std::vector<std::optional<Projection>>> projections_;  // [stage][value] of a load
  std::unordered_map<int, int> positions_;                           // [buffer]
  std::vector<Intake> intakes_;                                      // [class]
  Traffic traffic_;
  PhaseCost cost_;
};

}  // namespace

void Cycles::add(const Cycles& other, double times) {
  sync += other.sync * times;
  on_chip += other.on_chip * times;
  between_chips += other.between_chips * times;
  copies += other.copies * times;
  stages += other.stages * times;
}

PhaseCost cost_of(const Situation& situation, const Hardware& hardware, Detail detail) {
  return PhaseCoster(situation, hardware).cost(detail);
}

Index aligned_bytes(const Box& box, DType dtype, const Core& core) {
  return ceil_div(box.volume() * size_of(dtype), core.alignment) * core.alignment;
}

}  // namespace tilewright::detail
