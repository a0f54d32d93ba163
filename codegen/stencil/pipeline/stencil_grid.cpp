#include "codegen/stencil/pipeline/stencil_grid.hpp"

#include <algorithm>

#include "graph/stage/carried.hpp"
#include "graph/stage/cloner.hpp"
#include "graph/stage/dependence.hpp"

namespace tilewright::detail {
namespace {

// Loops that are not on the grid, over components or probes, are unrolled up to this many points.
constexpr Index max_components = 32;

// The access, if each of its indices is a constant or a distinct loop plus a constant.
std::optional<Projection> as_translation(const Access& access) {
  std::optional<Projection> projection = as_projection(access.index);
  std::set<int> sources;
  const auto is_plain = [&](const AxisMap& axis) {
    return axis.source < 0 || (axis.stride == 1 && sources.insert(axis.source).second);
  };
  return projection && std::ranges::all_of(*projection, is_plain) ? projection : std::nullopt;
}

bool reads_neighbours(const Stage& stage) {
  std::map<int, const Access*> first;
  return std::ranges::any_of(loads_of(stage), [&](const Access* load) {
    return !load->guard.always() ||
           first.try_emplace(load->buffer, load).first->second->index != load->index;
  });
}

bool reads_neighbours_along_first_loop(const Stage& stage) {
  const auto first = static_cast<int>(
      std::ranges::find_if(stage.extents, [](Index extent) { return extent > 1; }) -
      stage.extents.begin());
  const IndexExpr own = IndexExpr::loop(first, stage.extents[first]);
  return std::ranges::any_of(loads_of(stage), [&](const Access* load) {
    Access rest = *load;
    std::erase(rest.index, own);
    return uses_loop(rest, first);
  });
}

// The stage at one position of the given loops.
Stage with_loops_fixed(const Stage& stage, const std::vector<int>& loops, Index position) {
  Stage fixed{.extents = stage.extents, .parallel = stage.parallel};
  Indices point = loop_indices(stage.extents);
  for (const int loop : loops) {
    point[loop] = position % stage.extents[loop];
    position /= stage.extents[loop];
    fixed.extents[loop] = 1;
  }
  Body body;
  Cloner move(stage.body, body, point);
  for (const int result : stage.results) fixed.results.push_back(move(result));
  fixed.store = move(stage.store);
  fixed.body = body.values();
  drop_unused_values(fixed);
  return fixed;
}

// A sum over components, such as a density, is plain arithmetic at each point.
Stage with_components_summed(const Stage& stage) {
  const Shape terms(stage.extents.begin() + stage.parallel, stage.extents.end());
  Stage summed{.extents = {stage.extents.begin(), stage.extents.begin() + stage.parallel},
               .parallel = stage.parallel};
  if (!stage.combiner || stage.accumulates || product(terms) > max_components ||
      walked_loops(summed) < 2 || has_loops(stage.body) ||
      !std::ranges::all_of(loads_of(stage),
                           [](const Access* load) { return as_translation(*load).has_value(); }))
    return stage;
  Body body;
  const DType type = stage.body[stage.results[0]].type;
  int total = body.literal(type, identity_of(*stage.combiner, type));
  for (Index term = 0; term < product(terms); ++term) {
    Indices point = loop_indices(summed.extents);
    std::ranges::move(unflatten(term, terms), std::back_inserter(point));
    Cloner move(stage.body, body, point);
    total = body.op(*stage.combiner, type, total, move(stage.results[0]));
    summed.store = move(stage.store);
  }
  summed.results = {total};
  summed.body = body.values();
  return summed;
}

class GridBuilder {
 public:
  GridBuilder(std::span<const Stage> stages, const std::vector<Buffer>& arrays) : arrays_(arrays) {
    for (const Stage& stage : stages) {
      stencil_.stages.push_back(
          {with_components_summed(stage), static_cast<int>(stencil_.stages.size()), {}, {}});
      if (!stencil_.stages.back().stage.combiner) stencil_.written.insert(stage.store.buffer);
    }
  }

  std::variant<StencilGrid, Obstacle> lay(bool with_totals) {
    std::set<int> totals;
    for (const GridStage& placed : stencil_.stages) {
      const Stage& stage = placed.stage;
      const bool uses_a_total = totals.contains(stage.store.buffer) ||
                                std::ranges::any_of(loads_of(stage), [&](const Access* load) {
                                  return totals.contains(load->buffer);
                                });
      if (uses_a_total)
        return Obstacle{placed.origin, Cause::reduction, product(stage.extents) > 1};
      if (!can_block(stage, with_totals)) {
        return Obstacle{placed.origin, stage.combiner          ? Cause::reduction
                                       : has_loops(stage.body) ? Cause::loop
                                       : has_data(stage.store) ? Cause::scatter
                                                               : Cause::off_grid};
      }
      if (stage.combiner) totals.insert(stage.store.buffer);
    }
    if (!find_grid()) return Obstacle{-1, Cause::no_grid};
    find_scalars();
    // A stage is placed on the grid by its store, and only failing that by one of its loads.
    while (place_one([](const Stage& stage) {
             return stage.combiner ? std::vector<const Access*>{} : std::vector{&stage.store};
           }) ||
           place_one(unguarded_first)) {
    }
    for (const GridStage& placed : stencil_.stages) {
      if (!is_laid(placed)) return Obstacle{placed.origin, Cause::off_grid};
    }
    return std::move(stencil_);
  }

 private:
  [[nodiscard]] bool can_block(const Stage& stage, bool with_totals) const {
    const auto is_unused_check = [](const Value& value) {
      return value.op == Op::checked && value.literal.integer <= 1;
    };
    if (std::ranges::any_of(stage.body, is_unused_check) || has_loops(stage.body)) return false;
    const Index serial = product({stage.extents.begin() + stage.parallel, stage.extents.end()});
    if (!stage.combiner) return serial == 1;
    return with_totals && serial > 1 && serial == product(stage.extents) &&
           !stencil_.written.contains(stage.store.buffer);
  }

  static std::vector<const Access*> unguarded_first(const Stage& stage) {
    std::vector<const Access*> loads = loads_of(stage);
    std::ranges::stable_partition(loads, [](const Access* load) { return load->guard.always(); });
    return loads;
  }

  [[nodiscard]] const Stage* largest_stencil(Index least_loops, Index most_loops) const {
    const Stage* largest = nullptr;
    for (const GridStage& placed : stencil_.stages) {
      const Stage& stage = placed.stage;
      const Index loops = walked_loops(stage);
      if (loops < least_loops || loops > most_loops || !reads_neighbours(stage)) continue;
      if (!largest || product(stage.extents) > product(largest->extents)) largest = &stage;
    }
    return largest;
  }

  // Long rows fill a group by themselves, so such a tile needs no halo of rows.
  [[nodiscard]] bool is_batch_of_wide_grids() const {
    constexpr Index long_row = 512;
    return std::ranges::all_of(stencil_.stages, [](const GridStage& placed) {
      const Stage& stage = placed.stage;
      return walked_loops(stage) < 3 ||
             (stage.extents.back() >= long_row && !reads_neighbours_along_first_loop(stage));
    });
  }

  // The grid is the largest array that the largest stencil walks. A fourth axis counts components
  // if some stencil walks the other three alone.
  bool find_grid() {
    const Stage* largest_stage = largest_stencil(2, 3);
    if (const Stage* four = largest_stencil(4, 4);
        four && (!largest_stage ||
                 product(four->extents) > max_components * product(largest_stage->extents)))
      largest_stage = four;
    if (!largest_stage) return false;
    const Index loops = walked_loops(*largest_stage);
    std::vector<int> order{axis_w, axis_x, axis_y, axis_z};
    if (loops == 2 || (loops == 3 && is_batch_of_wide_grids())) std::erase(order, axis_y);
    if (std::ssize(order) > loops) std::erase(order, axis_w);

    std::vector<const Access*> accesses = loads_of(*largest_stage);
    accesses.insert(accesses.begin(), &largest_stage->store);
    Shape extents;
    int largest = -1;
    std::vector<int> axes;
    for (const Access* access : accesses) {
      Shape walked;
      std::vector<int> roles;
      for (const AxisMap& axis : as_translation(*access).value_or(Projection{})) {
        if (axis.source >= 0) walked.push_back(arrays_[access->buffer].shape[roles.size()]);
        roles.push_back(axis.source < 0 ? -1 : order[walked.size() - 1]);
      }
      if (std::ssize(walked) != loops || product(walked) <= product(extents)) continue;
      extents = walked;
      largest = access->buffer;
      axes = roles;
    }
    if (largest < 0) return false;
    stencil_.grid.assign(grid_rank, 1);
    for (std::size_t at = 0; at < order.size(); ++at) stencil_.grid[order[at]] = extents[at];
    for (const GridStage& placed : stencil_.stages) {
      place_array_if_whole(placed.stage.store.buffer, arrays_[largest].shape, axes);
      for (const Access* load : loads_of(placed.stage)) {
        place_array_if_whole(load->buffer, arrays_[largest].shape, axes);
      }
    }
    return true;
  }

  void place_array_if_whole(int array, const Shape& grid_shape, const std::vector<int>& grid_axes) {
    const Shape& shape = arrays_[array].shape;
    if (product(shape) > max_components * product(stencil_.grid)) return;
    std::vector<int> axes(shape.size(), -1);
    auto at = std::ssize(shape);
    for (const int axis : {axis_z, axis_y, axis_x, axis_w}) {
      if (shape == grid_shape || stencil_.grid[axis] == 1) continue;
      // Coefficients may serve a whole batch.
      if (axis == axis_w && at == 0 && !stencil_.written.contains(array)) continue;
      if (at == 0 || shape[--at] != stencil_.grid[axis]) return;
      axes[at] = axis;
    }
    stencil_.placements[array] = {shape == grid_shape ? grid_axes : axes,
                                  Box::whole(stencil_.grid)};
  }

  void find_scalars() {
    for (const int array : stencil_.written) {
      if (product(arrays_[array].shape) == 1) stencil_.scalars.insert(array);
    }
    const auto reads_the_grid = [&](const Access* load) {
      return stencil_.written.contains(load->buffer) && !stencil_.scalars.contains(load->buffer);
    };
    for (bool changed = true; std::exchange(changed, false);) {
      for (const GridStage& placed : stencil_.stages) {
        const Stage& stage = placed.stage;
        if (product(stage.extents) > 1 || std::ranges::any_of(loads_of(stage), reads_the_grid)) {
          changed = stencil_.scalars.erase(stage.store.buffer) > 0 || changed;
        }
      }
    }
  }

  bool place_one(const auto& accesses_of) {
    for (std::size_t at = 0; at < stencil_.stages.size(); ++at) {
      const GridStage& placed = stencil_.stages[at];
      if (placed.domain || stencil_.scalars.contains(placed.stage.store.buffer)) continue;
      for (const Access* access : accesses_of(placed.stage)) {
        if (place_by(at, *access)) return true;
      }
    }
    return false;
  }

  bool place_by(std::size_t at, const Access& access) {
    const auto placement = stencil_.placements.find(access.buffer);
    const std::optional<Projection> translation = as_translation(access);
    if (placement == stencil_.placements.end() || !translation) return false;
    GridStage& placed = stencil_.stages[at];
    const Shape& extents = placed.stage.extents;

    std::vector<int> axes(extents.size(), -1);
    Box domain{placement->second.box.begin, placement->second.box.end};
    for (std::size_t array_axis = 0; array_axis < translation->size(); ++array_axis) {
      const int axis = placement->second.axes[array_axis];
      const AxisMap& map = (*translation)[array_axis];
      if (axis < 0) continue;
      if (map.source >= 0) axes[map.source] = axis;
      domain.begin[axis] += map.offset;
      domain.end[axis] = domain.begin[axis] + (map.source < 0 ? 1 : extents[map.source]);
    }
    std::vector<int> others;
    Index points = 1;
    for (int loop = 0; loop < std::ssize(extents); ++loop) {
      if (axes[loop] >= 0 || extents[loop] == 1) continue;
      others.push_back(loop);
      points *= extents[loop];
    }
    if (points > (placed.stage.combiner ? 1 : max_components) ||
        !Box::whole(stencil_.grid).contains(domain))
      return false;
    if (points > 1) {
      unroll(at, others, points);
      return true;
    }
    placed.axes = std::move(axes);
    placed.domain = std::move(domain);
    place_array_by(placed, placed.stage.store);
    for (const Access* load : unguarded_first(placed.stage)) place_array_by(placed, *load);
    return true;
  }

  void unroll(std::size_t at, const std::vector<int>& loops, Index points) {
    std::vector<GridStage>& stages = stencil_.stages;
    const GridStage whole = std::move(stages[at]);
    auto next = stages.erase(stages.begin() + static_cast<Index>(at));
    for (Index position = 0; position < points; ++position) {
      Stage part = with_loops_fixed(whole.stage, loops, position);
      if (!part.store.guard.never())
        next = stages.insert(next, {std::move(part), whole.origin, {}, {}}) + 1;
    }
  }

  // Places a written array so that the access reaches the stage's own point.
  void place_array_by(const GridStage& placed, const Access& access) {
    const int array = access.buffer;
    const std::optional<Projection> translation = as_translation(access);
    const std::optional<Box> active = access.guard.narrow(Box::whole(placed.stage.extents));
    if (!stencil_.written.contains(array) || stencil_.scalars.contains(array) || !translation ||
        !active || stencil_.placements.contains(array) || !is_loaded(array)) {
      return;
    }
    ArrayPlacement placement{{}, *placed.domain};
    for (std::size_t loop = 0; loop < placed.axes.size(); ++loop) {
      const int axis = placed.axes[loop];
      if (axis < 0) continue;
      placement.box.end[axis] = placement.box.begin[axis] + active->end[loop];
      placement.box.begin[axis] += active->begin[loop];
    }
    Index components = 1;
    for (const AxisMap& map : *translation) {
      const Index extent = arrays_[array].shape[placement.axes.size()];
      const int axis = placement.axes.emplace_back(map.source < 0 ? -1 : placed.axes[map.source]);
      if (axis < 0) {
        components *= extent;
        continue;
      }
      placement.box.begin[axis] = placed.domain->begin[axis] - map.offset;
      placement.box.end[axis] = placement.box.begin[axis] + extent;
    }
    if (components <= max_components && Box::whole(stencil_.grid).contains(placement.box) &&
        placement.box.volume() * components == product(arrays_[array].shape)) {
      stencil_.placements[array] = std::move(placement);
    }
  }

  [[nodiscard]] bool is_loaded(int array) const {
    return std::ranges::any_of(stencil_.stages, [&](const GridStage& placed) {
      return std::ranges::count(loads_of(placed.stage), array, &Access::buffer) > 0;
    });
  }

  // An array that is off the grid, such as a probe's time series, is stored to directly.
  [[nodiscard]] bool is_laid(const GridStage& placed) const {
    const Stage& stage = placed.stage;
    const int array = stage.store.buffer;
    if (stencil_.scalars.contains(array)) return stage.store.guard.always();
    if (!placed.domain || stage.combiner || stencil_.placements.contains(array))
      return placed.domain.has_value();
    return !is_loaded(array) && std::ranges::none_of(stencil_.stages, [&](const GridStage& other) {
      return &other != &placed &&
             may_overlap(stage.store, stage.extents, other.stage.store, other.stage.extents);
    });
  }

  const std::vector<Buffer>& arrays_;
  StencilGrid stencil_;
};

}  // namespace

Box ArrayPlacement::on_grid(const Box& of_array) const {
  Box part = box;
  for (std::size_t at = 0; at < axes.size(); ++at) {
    if (axes[at] < 0) continue;
    part.begin[axes[at]] = box.begin[axes[at]] + of_array.begin[at];
    part.end[axes[at]] = box.begin[axes[at]] + of_array.end[at];
  }
  return part;
}

Index walked_loops(const Stage& stage) {
  return std::ranges::count_if(stage.extents, [](Index extent) { return extent > 1; });
}

std::variant<StencilGrid, Obstacle> lay_on_grid(std::span<const Stage> stages,
                                                const std::vector<Buffer>& arrays,
                                                bool with_totals) {
  return GridBuilder(stages, arrays).lay(with_totals);
}

}  // namespace tilewright::detail
