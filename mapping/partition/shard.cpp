#include "mapping/partition/shard.hpp"

#include <algorithm>
#include <utility>

#include "graph/base/error.hpp"
#include "graph/stage/local_stage.hpp"
#include "mapping/partition/required_regions.hpp"
#include "mapping/partition/streams.hpp"
#include "mapping/partition/valid_halos.hpp"

namespace tilewright::detail {
namespace {

Shard whole_shard(const Plan& plan) {
  Shard shard{.arrays = plan.buffers};
  shard.local_buffers.reserve(plan.buffers.size());
  for (const Buffer& buffer : plan.buffers) {
    const Box box = Box::whole(buffer.shape);
    shard.local_buffers.push_back({static_cast<int>(shard.local_buffers.size()), box, box});
  }
  for (const std::vector<Phase>& block : plan.blocks) {
    std::vector<LocalPhase>& phases = shard.blocks.emplace_back();
    for (const Phase& phase : block) {
      std::vector<Stage>& stages = phases.emplace_back().stages;
      stages.reserve(phase.size());
      for (const PlacedStage& placed : phase) stages.push_back(placed.stage);
    }
  }
  return shard;
}

class ShardBuilder {
 public:
  ShardBuilder(const Plan& plan, Index place, const Shard* resident) : plan_(plan), place_(place) {
    for (int buffer = 0; std::cmp_less(buffer, plan.buffers.size()); ++buffer) {
      first_array_.push_back(static_cast<int>(shard_.local_buffers.size()));
      if (plan.buffers[buffer].is_off_chip()) continue;
      for (const Box& box : plan.distributions[buffer].owned(place)) {
        shard_.local_buffers.push_back({buffer, box, box});
      }
    }
    if (resident != nullptr) adopt(*resident);
  }

  Shard build() && {
    // Every halo has its final size before any index is made relative to a local buffer.
    std::vector<std::vector<Needs>> needs;
    for (const std::vector<Phase>& block : plan_.blocks) {
      needs.emplace_back();
      for (const Phase& phase : block) needs.back().push_back(lay_out(phase));
    }
    for (std::size_t block = 0; block < needs.size() && plan_.on_devices; ++block) {
      for (std::size_t phase = 0; phase < needs[block].size(); ++phase) {
        match_copies(plan_.blocks[block][phase], needs[block][phase]);
      }
    }
    for (std::size_t block = 0; block < needs.size(); ++block) {
      ValidHalos halos(plan_);
      shard_.blocks.emplace_back();
      for (std::size_t phase = 0; phase < needs[block].size(); ++phase) {
        shard_.blocks.back().push_back(
            localise(plan_.blocks[block][phase], needs[block][phase], halos));
      }
    }
    for (const LocalBuffer& local_buffer : shard_.local_buffers) {
      Buffer& array = shard_.arrays.emplace_back(plan_.buffers[local_buffer.buffer]);
      array.shape = local_buffer.box.extents();
      if (!local_buffer.owned) array.storage = nullptr;
    }
    return std::move(shard_);
  }

 private:
  struct Needs {
    RequiredRegions regions;
    std::vector<int> local_buffers;  // [window]
  };

  [[nodiscard]] bool is_variable(int buffer) const {
    const NodePtr& storage = plan_.buffers[buffer].storage;
    return storage && storage->as<Variable>() != nullptr;
  }

  void adopt(const Shard& resident) {
    for (std::size_t local_buffer = 0; local_buffer < shard_.local_buffers.size(); ++local_buffer) {
      if (!is_variable(shard_.local_buffers[local_buffer].buffer)) break;
      invariant(shard_.local_buffers[local_buffer].owned ==
                resident.local_buffers[local_buffer].owned);
      shard_.local_buffers[local_buffer].box = resident.local_buffers[local_buffer].box;
    }
    limit_ = [this](int buffer, int owned) {
      return is_variable(buffer) ? &shard_.local_buffers[first_array_[buffer] + owned].box
                                 : nullptr;
    };
  }

  Needs lay_out(const Phase& phase) {
    if (is_streamed(phase, plan_)) return {};
    Needs needs{required_regions_of(plan_, phase, place_, limit_)};
    for (const Window& window : needs.regions.windows) {
      if (window.owned < 0) {
        needs.local_buffers.push_back(static_cast<int>(shard_.local_buffers.size()));
        shard_.local_buffers.push_back({window.buffer, window.box});
      } else {
        needs.local_buffers.push_back(first_array_[window.buffer] + static_cast<int>(window.owned));
        Box& box = shard_.local_buffers[needs.local_buffers.back()].box;
        box = hull(box, window.box);
      }
    }
    return needs;
  }

  // The local buffers of a piece that copies a whole array to a variable that lies just as it does.
  [[nodiscard]] std::optional<std::pair<int, int>> swappable(
      const Stage& stage, const StagePiece& piece, const std::vector<int>& local_buffers) const {
    const std::optional<int> from = copied_array(stage, plan_.buffers);
    if (!from || (plan_.buffers[*from].storage && !is_variable(*from)) ||
        !is_variable(stage.store.buffer))
      return {};
    const std::pair pair(local_buffers[piece.loaded.front()], local_buffers[piece.stored]);
    if (shard_.local_buffers[pair.first].owned != piece.kept) return {};
    return pair;
  }

  // With like halos, an array can be copied halo and all, which a device may do by swapping the
  // two. Nothing is lost: writing the whole variable makes every halo of it stale. A temporary
  // takes the halo of its variable, and a leapfrog's older field that of the newer.
  void match_copies(const Phase& phase, const Needs& needs) {
    for (const StagePiece& piece : needs.regions.pieces) {
      const auto pair = swappable(phase[piece.stage].stage, piece, needs.local_buffers);
      if (!pair) continue;
      Box& from = shard_.local_buffers[pair->first].box;
      Box& to = shard_.local_buffers[pair->second].box;
      if (!is_variable(shard_.local_buffers[pair->first].buffer)) {
        if (to.contains(from)) from = to;
      } else if (!limit_ && from.contains(to)) {
        to = from;
      }
    }
  }

  LocalPhase localise(const Phase& phase, const Needs& needs, ValidHalos& halos) {
    LocalPhase local;
    for (std::size_t window = 0; window < needs.local_buffers.size(); ++window) {
      fetch(needs.regions.windows[window], needs.local_buffers[window], halos, local.incoming);
    }
    for (const StagePiece& piece : needs.regions.pieces) {
      local.stages.push_back(local_stage(phase[piece.stage], piece, needs.local_buffers));
    }
    halos.run(phase);
    return local;
  }

  void fetch(const Window& window, int local_buffer, ValidHalos& halos,
             std::vector<Transfer>& incoming) {
    if (window.missing.empty()) return;
    const std::vector<Box> boxes = window.owned >= 0
                                       ? halos.fetch(window.buffer, local_buffer, window.missing)
                                       : window.missing;
    for (const Box& box : boxes) {
      plan_.distributions[window.buffer].for_each_owner(box, [&](Index owner, const Box& part) {
        incoming.push_back({owner, local_buffer, part});
      });
    }
  }

  Stage local_stage(const PlacedStage& placed, const StagePiece& piece,
                    const std::vector<int>& local_buffers) {
    Stage stage = placed.stage;
    if (const auto pair =
            plan_.on_devices ? swappable(stage, piece, local_buffers) : std::nullopt) {
      const auto [from, to] = *pair;
      if (shard_.local_buffers[from].box == shard_.local_buffers[to].box) {
        stage.extents = shard_.local_buffers[to].box.extents();
        stage.store = {to, loop_indices(stage.extents)};
        for (Value& load : stage.body) load.access = {from, stage.store.index};
        return stage;
      }
    }
    if (placed.is_split) {
      std::copy(piece.kept.begin.begin(), piece.kept.begin.end() - stage.parallel,
                stage.store.index.begin());
    } else if (!placed.projection) {
      keep_to(stage, piece.kept);
    }
    for (std::size_t at = 0; at < stage.body.size(); ++at) {
      Value& value = stage.body[at];
      if (value.op != Op::load) continue;
      if (piece.loaded[at] < 0) {
        value = {.type = value.type};
      } else {
        const LocalBuffer& from = shard_.local_buffers[local_buffers[piece.loaded[at]]];
        if (std::exchange(value.is_owners_only, false)) keep_to(value.access, from.owned.value());
        bind(value.access, local_buffers[piece.loaded[at]]);
      }
    }
    bind(stage.store, local_buffers[piece.stored]);
    return restricted(std::move(stage), piece.points);
  }

  void bind(Access& access, int local_buffer) const {
    access.buffer = local_buffer;
    for (std::size_t axis = 0; axis < access.index.size(); ++axis) {
      access.index[axis] = access.index[axis] - shard_.local_buffers[local_buffer].box.begin[axis];
    }
  }

  const Plan& plan_;
  Index place_;
  Shard shard_;
  std::vector<int> first_array_;  // [buffer]
  HaloLimit limit_;
};

}  // namespace

std::vector<int> Shard::arrays_owning(int buffer) const {
  auto local_buffer = std::ranges::partition_point(local_buffers, [&](const LocalBuffer& other) {
    return other.owned && other.buffer < buffer;
  });
  std::vector<int> found;
  for (;
       local_buffer != local_buffers.end() && local_buffer->owned && local_buffer->buffer == buffer;
       ++local_buffer) {
    found.push_back(static_cast<int>(local_buffer - local_buffers.begin()));
  }
  return found;
}

int Shard::array_owning(int buffer, const Box& box) const {
  // A grid's boxes are in row-major order, and can be bisected axis by axis.
  const auto first_where = [](int low, int high, const auto& holds) {
    while (low < high) {
      const int middle = low + (high - low) / 2;
      holds(middle) ? high = middle : low = middle + 1;
    }
    return low;
  };
  const auto is_past = [&](int at, int last) {
    return !local_buffers[at].owned || local_buffers[at].buffer > last;
  };
  int end = first_where(0, static_cast<int>(local_buffers.size()),
                        [&](int at) { return is_past(at, buffer); });
  int begin = first_where(0, end, [&](int at) { return is_past(at, buffer - 1); });
  for (std::size_t axis = 0; axis < box.rank(); ++axis) {
    const Index index = box.begin[axis];
    begin = first_where(begin, end,
                        [&](int at) { return local_buffers[at].owned.value().end[axis] > index; });
    end = first_where(begin, end,
                      [&](int at) { return local_buffers[at].owned.value().begin[axis] > index; });
  }
  if (begin < end && local_buffers[begin].owned.value().contains(box)) return begin;
  for (const int local_buffer : arrays_owning(buffer)) {
    if (local_buffers[local_buffer].owned.value().contains(box)) return local_buffer;
  }
  broken();
}

Shard shard_of(const Plan& plan, Index place, const Shard* resident) {
  const bool is_whole =
      plan.places == 1 && std::ranges::none_of(plan.buffers, &Buffer::is_off_chip);
  return is_whole ? whole_shard(plan) : ShardBuilder(plan, place, resident).build();
}

}  // namespace tilewright::detail
