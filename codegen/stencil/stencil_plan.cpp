#include "codegen/stencil/stencil_plan.hpp"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "codegen/stencil/opposite_layers.hpp"
#include "codegen/stencil/sharing.hpp"

namespace tilewright::detail {
namespace {

constexpr Index sector_points = 8;  // points of z that two kernels should not share
constexpr double rim_bytes = 3e7;  // what a GPU moves in the time that a thin kernel needs to start

std::size_t arrays_used(const Pipeline& pipeline) {
  std::set<int> read;
  std::set<int> written;
  std::set<std::tuple<int, Index, int>> of_sites;  // with the step -1 for those of all steps
  for (const Value& value : pipeline.scalars.values()) read.insert(value.access.buffer);
  for (const Field& field : pipeline.fields) {
    for (const Value& value : field.body.values()) read.insert(value.access.buffer);
    for (const Access& output : field.outputs) written.insert(output.buffer);
    if (field.visit)
      of_sites.insert({{field.visit->number, field.visit->step, field.visit->part},
                       {field.visit->number, -1, 0},
                       {field.visit->number, -1, 1},
                       {field.visit->number, -1, 2}});
  }
  return read.size() + written.size() + of_sites.size() + pipeline.scalar_outputs.size() +
         std::ranges::count_if(pipeline.fields, &Field::total);
}

// The request for one region, whose window holds just its halo.
PipelineRequest around(PipelineRequest request, const Box& region, const Reach& halo) {
  const Shape grid = request.window.end;
  request.region = region;
  for (int axis = 0; axis < grid_rank; ++axis) {
    request.window.begin[axis] = std::max<Index>(region.begin[axis] + halo.low[axis], 0);
    request.window.end[axis] = std::min(region.end[axis] + halo.high[axis], grid[axis]);
  }
  // Whole runs of z lie inside the window or outside it.
  request.window.begin[axis_z] = floor_div(request.window.begin[axis_z], 4) * 4;
  request.window.end[axis_z] = std::min(ceil_div(request.window.end[axis_z], 4) * 4, grid[axis_z]);
  return request;
}

// The part of a layer that lies straight across from the interior.
Box face_of(Box layer, const Box& interior) {
  for (int axis = 0; axis < grid_rank; ++axis) {
    if (layer.begin[axis] >= interior.end[axis] || layer.end[axis] <= interior.begin[axis])
      continue;
    layer.begin[axis] = std::max(layer.begin[axis], interior.begin[axis]);
    layer.end[axis] = std::min(layer.end[axis], interior.end[axis]);
  }
  return layer;
}

}  // namespace

double cost_of(std::span<const PlannedPart> parts) {
  double cost = 0;
  for (const PlannedPart& part : parts) cost += part.cost;
  return cost;
}

StencilPlanner::StencilPlanner(const StencilGrid& stencil, PipelineRequest request,
                               const Pipeline& once, const Wanted& wanted, const TileWishes& wishes,
                               const Context& context)
    : stencil_(stencil),
      request_(std::move(request)),
      depth_of_one_(depth_of(once)),
      wanted_(wanted),
      wishes_(wishes),
      context_(context) {
  request_.wraps = once.wraps;
  const std::optional<Pipeline> wrapped = pipeline(request_, 0);
  sharing_ = wishes.sharing ? Shape{*wishes.sharing}
             : wrapped && !is_served_by_caches(once, context)
                 ? useful_sharing(*wrapped, context.arrays, is_gpu() ? 0.1 : 0.2)
                 : Shape{0};
}

std::optional<Pipeline> StencilPlanner::pipeline(const PipelineRequest& request,
                                                 Index sharing) const {
  auto built = build_pipeline(stencil_, request, context_.arrays);
  if (std::holds_alternative<Obstacle>(built)) return std::nullopt;
  return with_sharing(std::get<Pipeline>(std::move(built)), sharing);
}

bool StencilPlanner::has_room_for(Index steps) const {
  const auto bytes_of = [&](int array) {
    return product(context_.arrays[array].shape) * size_of(context_.arrays[array].dtype);
  };
  Index snapshots = 0, others = 0;
  for (const Site& site : stencil_.sites) {
    if (site.kind == Site::Kind::reads)
      snapshots += bytes_of(site.array) * (steps - (site.is_at_end ? 1 : 0));
  }
  for (int array = 0; array < std::ssize(context_.arrays); ++array)
    others += bytes_of(array) * (request_.results.contains(array) ? 2 : 1);
  return snapshots == 0 || snapshots + others <= context_.device.spare_bytes;
}

std::optional<StencilPlan> StencilPlanner::plan(Index steps) const {
  if (!has_room_for(steps)) return std::nullopt;
  PipelineRequest request = request_;
  request.steps = steps;
  const std::optional<Pipeline> whole = pipeline(request, 0);
  // Steps that do not feed each other would collapse into the last one.
  if (!whole || (steps > 1 && depth_of(*whole) <= depth_of_one_)) return std::nullopt;
  std::optional<StencilPlan> best;
  for (const Index sharing : sharing_) {
    std::optional<StencilPlan> plan = cut({steps, sharing, with_sharing(*whole, sharing), {}, 0});
    if (plan && (!best || plan->cost < best->cost)) best = std::move(plan);
  }
  return best;
}

Index StencilPlanner::unit_of(int axis) const {
  return axis == axis_z ? (is_gpu() ? sector_points : 2 * sector_points) : 1;
}

std::optional<StencilPlan> StencilPlanner::overlapped(const StencilPlan& plan) const {
  if (plan.steps != wanted_.steps || wanted_.in_flight.empty()) return std::nullopt;
  const Reach halo = timing_of(plan.whole, 0).halo;
  std::vector<Box> spoilt;  // results that need what is in flight
  for (const auto& [array, part] : wanted_.in_flight) {
    const auto placement = stencil_.placements.find(array);
    if (placement == stencil_.placements.end()) return std::nullopt;
    Box& box = spoilt.emplace_back(placement->second.on_grid(part));
    for (int axis = 0; axis < grid_rank; ++axis) {
      const Index unit = unit_of(axis);
      const bool wraps = request_.wraps[axis];
      box.begin[axis] = wraps ? 0 : floor_div(box.begin[axis] - halo.high[axis], unit) * unit;
      box.end[axis] =
          wraps ? stencil_.grid[axis] : ceil_div(box.end[axis] - halo.low[axis], unit) * unit;
    }
  }
  std::ranges::sort(spoilt, std::greater{}, &Box::volume);
  Box early = Box::whole(stencil_.grid);
  for (const Box& box : spoilt) {
    const std::vector<Box> rest = subtract(early, box);
    if (rest.empty()) return std::nullopt;
    early = std::ranges::max(rest, {}, &Box::volume);
  }
  return cut({plan.steps, plan.sharing, plan.whole, {}, 0}, early);
}

std::optional<StencilPlan> StencilPlanner::cut(StencilPlan plan,
                                               const std::optional<Box>& early) const {
  PipelineRequest request = request_;
  const Index steps = request.steps = plan.steps;
  // A site takes about four launches to mark its chunks.
  const double launch_bytes = is_gpu() ? 12e6 : 1e5;
  plan.cost =
      4 * launch_bytes * static_cast<double>(stencil_.sites.size()) / static_cast<double>(steps);
  const Reach halo = timing_of(plan.whole, 0).halo;
  const bool has_totals = std::ranges::any_of(plan.whole.fields, &Field::total);
  std::vector<Box> regions = has_totals ? std::vector{request.region} : regions_of(halo);
  if (steps == wanted_.steps && stencil_.sites.empty()) keep_to_wanted(regions);
  for (const Box& region : early ? std::exchange(regions, {}) : std::vector<Box>()) {
    std::ranges::move(subtract(region, *early), std::back_inserter(regions));
    if (intersects(region, *early)) regions.push_back(intersect(region, *early));
  }
  if (regions.size() > 1) {
    request.may_rename = false;
    plan.whole = *pipeline(request, plan.sharing);
  }
  const auto add = [&](std::vector<PlannedPart>& parts, const Box& region) {
    std::optional<Pipeline> local =
        regions.size() == 1 ? plan.whole : pipeline(around(request, region, halo), plan.sharing);
    if (!local || local->fields.empty() || local->wraps != request.wraps ||
        arrays_used(*local) > most_kernel_arrays)
      return false;
    StencilPart part{std::move(*local), region};
    const auto tile = (is_gpu() ? choose_gpu_tile : choose_cpu_tile)(part, wishes_, context_);
    if (tile)
      parts.push_back({std::move(part), tile->shape, tile->cost, early && early->contains(region)});
    return tile.has_value();
  };
  for (const Box& region : regions) {
    std::vector<PlannedPart> whole, apart;
    if (!add(whole, region)) return std::nullopt;
    // Where layers meet, the fields of both take registers. A long face does better without them.
    const Box face = early || !is_gpu() ? region : face_of(region, regions.back());
    std::vector<Box> pieces = subtract(region, face);
    const double starts = rim_bytes * static_cast<double>(pieces.size());
    pieces.push_back(face);
    const bool is_apart =
        starts > 0 && cost_of(whole) > 2 * starts &&
        std::ranges::all_of(pieces, [&](const Box& piece) { return add(apart, piece); }) &&
        cost_of(apart) + starts < cost_of(whole);
    if (is_apart) plan.cost += starts / static_cast<double>(steps);
    std::ranges::move(is_apart ? apart : whole, std::back_inserter(plan.parts));
  }
  if (!early && is_gpu() && context_.device.has_ptx())
    join_opposite_layers(plan.parts, wishes_, context_);
  plan.cost += cost_of(plan.parts) / static_cast<double>(steps);
  // One kernel stores them.
  for (PlannedPart& later : plan.parts | std::views::drop(1))
    later.part.pipeline.scalar_outputs.clear();
  return plan;
}

// Thin layers with fields of their own get kernels of their own, which spares the interior their
// registers. The interior comes last.
std::vector<Box> StencilPlanner::regions_of(const Reach& halo) const {
  std::vector<Box> regions;
  Box interior = Box::whole(stencil_.grid);
  for (int axis = 0; axis < grid_rank; ++axis) {
    const Index extent = stencil_.grid[axis];
    const Index unit = unit_of(axis);
    Bounds inner{0, extent};
    for (const auto& [array, placement] : stencil_.placements) {
      const Index depth = placement.box.extents()[axis];
      if (request_.wraps[axis] || depth * 3 > extent ||
          placement.box.volume() / depth * 2 < product(stencil_.grid) / extent)
        continue;
      if (placement.box.begin[axis] == 0)
        inner.min = std::max(inner.min, ceil_div(depth - halo.low[axis], unit) * unit);
      if (placement.box.end[axis] == extent) {
        inner.max = std::min(inner.max, floor_div(extent - depth - halo.high[axis], unit) * unit);
      }
    }
    if ((inner.max - inner.min) * 3 < extent) continue;
    Box narrower = interior;
    narrower.begin[axis] = inner.min;
    narrower.end[axis] = inner.max;
    std::ranges::move(subtract(std::exchange(interior, narrower), narrower),
                      std::back_inserter(regions));
  }
  regions.push_back(interior);
  return regions;
}

// The halo that a tile computes anyway then covers the device's too. Along z, runs must stay
// aligned.
void StencilPlanner::keep_to_wanted(std::vector<Box>& regions) const {
  std::optional<Box> all;
  const auto include = [&](const Box& box) {
    const Box wider = all ? hull(*all, box) : box;
    all = wider;
  };
  // What lies off the grid, as a probe's record does, is stored from the point that it reads.
  for (const GridStage& placed : stencil_.stages) {
    if (placed.domain && !stencil_.placements.contains(placed.stage.store.buffer))
      include(*placed.domain);
  }
  for (const auto& [array, placement] : stencil_.placements) {
    if (!request_.results.contains(array) || !stencil_.written.contains(array)) continue;
    const auto own = wanted_.boxes.find(array);
    include(own == wanted_.boxes.end() ? placement.box : placement.on_grid(own->second));
  }
  if (!all) return;
  for (int axis = 0; axis < grid_rank; ++axis) {
    if (axis != axis_z && !request_.wraps[axis]) continue;
    all->begin[axis] = 0;
    all->end[axis] = stencil_.grid[axis];
  }
  for (Box& region : regions) region = intersect(region, *all);
  std::erase_if(regions, [](const Box& region) { return region.empty(); });
}

}  // namespace tilewright::detail
