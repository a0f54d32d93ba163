#include "mapping/search/strip_mining.hpp"

#include <algorithm>

#include "graph/stage/local_stage.hpp"
#include "mapping/partition/alignment.hpp"
#include "mapping/partition/index_slices.hpp"
#include "mapping/partition/phases.hpp"
#include "mapping/partition/required_regions.hpp"
#include "mapping/partition/split_reduction.hpp"
#include "mapping/partition/streams.hpp"
#include "mapping/partition/update_in_place.hpp"

namespace tilewright::detail {
namespace {

// The indices part · block + [begin, begin + length), for `parts` parts from `first`.
struct Slab {
  Index first, parts, begin, length;
};

struct Slicing {
  Index block, depth;  // a slice is `depth` indices of each block

  Slicing(Index block_length, Index slices) : block(block_length), depth(ceil_div(block, slices)) {}
  [[nodiscard]] Index count() const { return ceil_div(block, depth); }

  // What the slice has of the indices [low, high). Only the blocks at either end can differ.
  [[nodiscard]] std::vector<Slab> slabs(Index slice, Index low, Index high) const {
    std::vector<Slab> all;
    for (Index part = low / block; part * block < high; ++part) {
      const Index begin = std::max(slice * depth, low - part * block);
      const Index length = std::min({(slice + 1) * depth, block, high - part * block}) - begin;
      if (length <= 0) continue;
      if (!all.empty() && all.back().begin == begin && all.back().length == length) {
        ++all.back().parts;
      } else {
        all.push_back({part, 1, begin, length});
      }
    }
    return all;
  }

  // The loop, which counted from index `origin`, becomes two: over the slab's parts, and within
  // one.
  [[nodiscard]] Stage restrict(Stage stage, int loop, Index origin, const Slab& slab) const {
    split_loop(stage, loop, slab.parts, slab.length, block,
               slab.first * block + slab.begin - origin);
    return stage;
  }
};

// The axis becomes two: one index for each of `parts` parts from `first`, and `depth` within them.
Distribution by_part(const Distribution& whole, std::size_t axis, Index first, Index parts,
                     Index depth) {
  Shape shape = whole.shape();
  Grid grid = *whole.grid();
  for (Index part = 0; Index & cut : grid.axes[axis].cuts)
    cut = std::clamp<Index>(part++ - first, 0, parts);
  shape[axis] = parts;
  const auto after = static_cast<std::ptrdiff_t>(axis) + 1;
  shape.insert(shape.begin() + after, depth);
  grid.axes.insert(grid.axes.begin() + after, GridAxis{.cuts = {0, depth}});
  return Distribution::of_grid(std::move(shape), std::move(grid));
}

class MapSlicer {
 public:
  MapSlicer(Plan& plan, Index slices) : plan_(plan), slices_(slices) {}

  bool slice(const StageGroup& group, std::vector<PlacedStage>& out) {
    const Distribution owners = plan_.distributions[group.stages.front().store.buffer];
    const std::optional<std::size_t> axis = axis_for(group, owners);
    if (!axis) return false;
    const Slicing slicing(owners.grid()->axes[*axis].cuts[1], slices_);
    const Shape last_reader = last_readers(group, *axis, slicing);
    std::vector<std::map<int, int>> held(slicing.count());  // [slice][destination]: its temporary
    for (Index slice = 0; slice < slicing.count(); ++slice) {
      const std::size_t first = out.size();
      for (const Stage& copy : group.copies) {
        held[slice][copy.store.buffer] = add_temporary(copy.store.buffer, *axis, slicing, slice);
      }
      for (const Stage& whole : group.stages) {
        for (auto& [stage, in_slice] : pieces(whole, *axis, slicing, slice)) {
          if (!group.copies.empty())
            stage.store = {held[slice].at(stage.store.buffer), in_slice, stage.store.guard};
          out.push_back(on_owners(std::move(stage), plan_));
        }
      }
      if (out.size() > first) out[first].starts_phase = true;
      for (Index done = 0; done <= slice; ++done) {
        if (last_reader[done] == slice)
          copy_back(group, pieces_of(*axis, slicing, done), held[done], out);
      }
    }
    for (const int unused : group.temporaries) {
      plan_.buffers[unused].shape = {0};
      plan_.distributions[unused] = Distribution::on_one_place({0}, 0);
    }
    return true;
  }

 private:
  // A stage on one slab, and where its store falls in the slice's temporary.
  using Pieces = std::vector<std::pair<Stage, Indices>>;

  static Pieces pieces(const Stage& whole, std::size_t axis, const Slicing& slicing, Index slice) {
    const IndexExpr& index = whole.store.index[axis];
    const int loop = index.terms().front().atom->id;
    Pieces all;
    for (const Slab& slab :
         slicing.slabs(slice, index.constant(), index.constant() + whole.extents[loop])) {
      Stage stage = slicing.restrict(whole, loop, index.constant(), slab);
      Indices within = stage.store.index;
      within[axis] = IndexExpr::loop(loop + 1, slab.length) + slab.begin - slice * slicing.depth;
      within.insert(within.begin() + static_cast<std::ptrdiff_t>(axis),
                    IndexExpr::loop(loop, slab.parts) + slab.first);
      all.emplace_back(std::move(stage), std::move(within));
    }
    return all;
  }

  static std::function<Pieces(const Stage&)> pieces_of(std::size_t axis, Slicing slicing,
                                                       Index slice) {
    return [=](const Stage& whole) { return pieces(whole, axis, slicing, slice); };
  }

  void copy_back(const StageGroup& group, const std::function<Pieces(const Stage&)>& cut,
                 const std::map<int, int>& held, std::vector<PlacedStage>& out) const {
    for (const Stage& whole : group.copies) {
      for (auto& [copy, in_slice] : cut(whole)) {
        for (Value& load : copy.body) load.access = {held.at(copy.store.buffer), in_slice, {}};
        out.push_back(on_owners(std::move(copy), plan_));
      }
    }
  }

  // The outermost axis with blocks long enough, or else the longest, along which every store walks.
  [[nodiscard]] std::optional<std::size_t> axis_for(const StageGroup& group,
                                                    const Distribution& owners) const {
    if (!is_blocked(owners)) return std::nullopt;
    // Slices of a cut axis make each tile a case of its own for the cost model.
    constexpr Index most_tiles = 32768;
    std::optional<std::size_t> best;
    Index longest = 3;
    for (std::size_t axis = 0; axis < owners.shape().size(); ++axis) {
      const GridAxis& along = owners.grid()->axes[axis];
      const auto walks = [&](const Stage& stage) {
        const auto store = as_projection(stage.store.index);
        return plan_.distributions[stage.store.buffer] == owners && store &&
               has_distinct_sources(*store) && (*store)[axis].source >= 0 &&
               (*store)[axis].source < stage.parallel && (*store)[axis].stride == 1 &&
               (*store)[axis].offset >= 0;
      };
      const Index length = std::min(along.cuts[1], slices_);
      if (length <= longest || !along.has_equal_blocks() ||
          (along.parts > 1 && plan_.places > most_tiles))
        continue;
      if (!std::ranges::all_of(group.stages, walks) || !std::ranges::all_of(group.copies, walks))
        continue;
      best = axis;
      longest = length;
    }
    return best;
  }

  // [slice]: the last slice that reads its old elements, after which it may be overwritten.
  [[nodiscard]] Shape last_readers(const StageGroup& group, std::size_t axis,
                                   const Slicing& slicing) const {
    Shape last(slicing.count());
    const auto is_updated = [&](int buffer) {
      return std::ranges::any_of(group.copies,
                                 [&](const Stage& copy) { return copy.store.buffer == buffer; });
    };
    for (Index slice = 0; slice < slicing.count(); ++slice) {
      last[slice] = std::max(last[slice], slice);
      const auto note_reads = [&](const Access& load, const Box& points) {
        const auto read = touched_box(load, plan_.buffers[load.buffer].shape, points);
        for (Index at = read ? read->begin[axis] : 0;
             read && at < std::min(read->end[axis], read->begin[axis] + slicing.block); ++at) {
          last[at % slicing.block / slicing.depth] = slice;
        }
      };
      for (const Stage& whole : group.stages) {
        const int loop = whole.store.index[axis].terms().front().atom->id;
        for (const auto& [stage, in_slice] : pieces(whole, axis, slicing, slice)) {
          for (Box points = Box::whole(stage.extents); points.begin[loop] < stage.extents[loop];
               ++points.begin[loop]) {
            points.end[loop] = points.begin[loop] + 1;
            for (const Value& value : stage.body) {
              if (value.op == Op::load && is_updated(value.access.buffer))
                note_reads(value.access, points);
            }
          }
        }
      }
    }
    return last;
  }

  int add_temporary(int destination, std::size_t axis, const Slicing& slicing, Index slice) {
    const Buffer whole = plan_.buffers[destination];
    const Index parts = ceil_div(whole.shape[axis], slicing.block);
    plan_.distributions.push_back(
        by_part(plan_.distributions[destination], axis, 0, parts, slicing.depth));
    plan_.buffers.push_back({"%" + whole.name + ".slice" + std::to_string(slice), whole.dtype,
                             plan_.distributions.back().shape()});
    return static_cast<int>(plan_.buffers.size()) - 1;
  }

  Plan& plan_;
  Index slices_;
};

// Every slice of such a stage would need the whole table too.
bool looks_in_too_large_a_table(const Stage& stage, const Plan& plan, const Core& core) {
  return std::ranges::any_of(stage.body, [&](const Value& value) {
    return bytes_in_reach(value, stage, plan.buffers) > core.bytes;
  });
}

Index most_copied(const PhaseCost& phase) {
  return std::ranges::max(phase.of_class, {}, &TileCost::copy_bytes).copy_bytes;
}

}  // namespace

SerialLoop serial_loop(const Stage& stage, const Distribution* loops) {
  SerialLoop best;
  if (loops != nullptr && loops->grid() == nullptr) return best;
  for (int loop = stage.parallel; loop < std::ssize(stage.extents); ++loop) {
    if (loops != nullptr && !loops->grid()->axes[loop].has_equal_blocks()) continue;
    const Index length = loops != nullptr ? loops->grid()->axes[loop].cuts[1] : stage.extents[loop];
    if (length > best.length) best = {loop, length};
  }
  return best;
}

std::vector<PlacedStage> sliced_reduction(const PlacedStage& whole, Index slices) {
  const auto [loop, length] =
      serial_loop(whole.stage, whole.is_split ? &whole.compute_owners : nullptr);
  if (loop < 0) return {whole};
  const Slicing slicing(length, slices);
  std::vector<PlacedStage> stages;
  for (Index slice = 0; slice < slicing.count(); ++slice) {
    for (const Slab& slab : slicing.slabs(slice, 0, whole.stage.extents[loop])) {
      PlacedStage& part = stages.emplace_back(whole);
      part.stage = slicing.restrict(whole.stage, loop, 0, slab);
      part.stage.accumulates = whole.stage.accumulates || slice > 0;
      part.starts_phase = slab.first == 0;
      if (!whole.is_split) continue;
      part.compute_owners =
          by_part(whole.compute_owners, loop, slab.first, slab.parts, slab.length);
      part.projection = identity_projection(part.stage.extents.size());
    }
  }
  return stages;
}

Index slice_maps(Plan& plan, const PlanCost& cost, const MemoryUse& memory, const Core& core,
                 Index slices) {
  const Index worth_it = core.bytes / 32;
  MapSlicer slicer(plan, slices);
  Index largest = 0;
  const UpdateFinder finder(plan);
  for (std::size_t block = 0; block < plan.blocks.size(); ++block) {
    std::vector<PlacedStage> stages, out;
    Shape copied;  // [stage]: by its phase; -1 where that fits
    for (std::size_t phase = 0; phase < plan.blocks[block].size(); ++phase) {
      stages.insert(stages.end(), plan.blocks[block][phase].begin(),
                    plan.blocks[block][phase].end());
      const bool overflows = memory.phases[block][phase].bytes > core.bytes &&
                             !is_streamed(plan.blocks[block][phase], plan);
      copied.resize(stages.size(), overflows ? most_copied(*cost.blocks[block][phase].cost) : -1);
    }
    Index saved = 0;
    for (std::size_t at = 0; at < stages.size();) {
      std::optional<StageGroup> group =
          copied[at] >= 0 ? finder.update_at(stages, at) : std::nullopt;
      Index bytes = copied[at];
      for (const int buffer : group ? group->temporaries : std::vector<int>()) {
        bytes += plan.distributions[buffer].spread().peak * size_of(plan.buffers[buffer].dtype);
      }
      if (!group && !stages[at].stage.has_serial_loops()) group = {at + 1, {stages[at].stage}};
      if (group && bytes > worth_it && !looks_in_too_large_a_table(stages[at].stage, plan, core) &&
          slicer.slice(*group, out)) {
        saved = std::max(saved, bytes);
        at = group->end;
      } else {
        out.push_back(std::move(stages[at++]));
      }
    }
    if (saved > 0) plan.blocks[block] = into_phases(std::move(out), plan);
    largest = std::max(largest, saved);
  }
  return largest;
}

}  // namespace tilewright::detail
