#include "codegen/stencil/stencil_schedule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "codegen/map_reduce/nest_kernel.hpp"
#include "codegen/nest/fuse.hpp"
#include "codegen/passes/bundle.hpp"
#include "codegen/stencil/pipeline/sparse.hpp"
#include "codegen/stencil/sharing.hpp"
#include "codegen/stencil/stencil_plan.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t max_stages = 256;
constexpr Index least_points = Index{1} << 16;

// Tells the tuner what was chosen, and what else is worth trying.
void offer_tiles(const StencilTile& shape, bool is_gpu, Tunables& tunables) {
  const auto around = [](Index by_default) {
    return Shape{ceil_div(by_default, 2), ceil_div(by_default * 3, 4),
                 by_default + ceil_div(by_default, 4), 2 * by_default};
  };
  tunables.choose("vector_width", shape.width, is_gpu ? Shape{2, 4} : Shape{8, 16});
  if (is_gpu) tunables.choose("unroll", shape.rows_each, {1, 2, 4});
  tunables.choose("patch_rows", shape.rows, shape.rows > 1 ? around(shape.rows) : Shape{});
  tunables.choose("patch_columns", shape.columns, around(shape.columns));
  tunables.choose("planes_per_group", shape.planes, around(shape.planes));
}

// The plan that the schedule asks for, or else the cheapest.
std::optional<StencilPlan> chosen_plan(const StencilPlanner& planner, const Pipeline& once,
                                       bool repeats, const Context& context, Tunables& tunables) {
  const std::optional<Index> given = tunables.given("steps_per_pass");
  if (given && !repeats) tunables.choose("steps_per_pass", *given);
  std::optional<StencilPlan> chosen;
  if (given == 0 || (given == 1 && repeats)) return std::nullopt;
  if (given && (repeats || given == 1)) {
    chosen = planner.plan(*given);
    if (!chosen)
      tunables.refuse("steps_per_pass", "the step does not feed itself, or no tile fits the device",
                      0);
  } else {
    chosen = cheapest_plan(planner, once, repeats, context);
  }
  // Given back, 1 would ask for a pass of one step, so it is noted only if there is one.
  const Index unblocked = tunables.was_chosen("patch_columns") ? 1 : 0;
  if (repeats)
    tunables.choose("steps_per_pass", chosen ? chosen->steps : unblocked, {0, 1, 2, 3, 4});
  if (!chosen || !context.may_use_second_buffers) return std::nullopt;
  // Each cut repeats a halo's work, which small shards cannot afford.
  if (std::optional<StencilPlan> split = planner.overlapped(*chosen);
      split && (given || split->cost < 1.2 * chosen->cost))
    chosen = std::move(split);
  const bool is_gpu = context.device.kind == DeviceKind::gpu;
  tunables.choose("sharing", chosen->sharing, planner.sharing_levels());
  offer_tiles(chosen->parts.back().shape, is_gpu, tunables);
  if (context.device.has_async_copies()) {
    for (const PlannedPart& part : chosen->parts)
      tunables.choose("copied_planes", part.shape.copied_planes, {0, 2, 3});
  }
  if (is_gpu && context.device.has_ptx()) {
    // Several steps to a pass are bound by their instructions, to which this would add.
    const Index prefetch =
        tunables.choose("prefetch_planes", chosen->steps == 1 ? 1 : 0, {0, 1, 2});
    for (PlannedPart& part : chosen->parts) part.shape.prefetch = prefetch;
  }
  return chosen;
}

std::vector<Launch> launches_of(const std::vector<Stage>& stages, Context& context) {
  std::vector<Task> tasks;
  for (const Stage& stage : stages) fuse_or_append(tasks, stage, context);
  std::vector<Launch> launches;
  for (const Task& task : tasks)
    std::ranges::move(schedule_nest(std::get<Nest>(task), context), std::back_inserter(launches));
  return launches;
}

// The early parts need the sites' marks and lists, so those run early too, unless they read a halo.
void start_sites_early(const SideStages& side, const Wanted& wanted, std::vector<Launch>& before,
                       StencilPlan& plan) {
  if (std::ranges::none_of(plan.parts, &PlannedPart::is_early)) return;
  bool must_wait = false;
  for (const Stage& stage : side.before) {
    for_each_access(stage, [&](const Access& access) {
      must_wait |= std::ranges::count(wanted.in_flight | std::views::keys, access.buffer) > 0;
    });
  }
  for (Launch& launch : before) launch.is_early = !must_wait;
  for (PlannedPart& part : plan.parts) part.is_early &= !must_wait;
}

StencilLaunches launches_of(StencilPlan plan, const StencilGrid& stencil,
                            const std::set<int>& results, const SideStages& side,
                            const Wanted& wanted, Context& context) {
  std::set<int> read;
  for (const Value& value : plan.whole.scalars.values()) read.insert(value.access.buffer);
  for (const Field& field : plan.whole.fields) {
    if (field.is_input) read.insert(field.body[field.result].access.buffer);
  }
  for (const auto& [array, source] : plan.whole.renamed) read.insert(source);

  std::map<int, int> destinations;
  for (const int array : results) {
    if (plan.whole.renamed.contains(array) || !stencil.written.contains(array)) continue;
    if (!stencil.placements.contains(array) && !stencil.scalars.contains(array)) continue;
    destinations[array] = read.contains(array) ? context.add_scratch_like(array) : array;
  }
  StencilLaunches pass{plan.steps, launches_of(side.before, context), {}};
  std::vector<Launch>& launches = pass.launches;
  start_sites_early(side, wanted, launches, plan);
  std::vector<std::vector<Launch>> bundles;
  for (auto& [part, shape, cost, is_early, shares_launch] : plan.parts) {
    if (!shares_launch) bundles.emplace_back();
    part.pipeline.site_arrays = side.arrays;
    Launch& launch = bundles.back().emplace_back(
        context.device.kind == DeviceKind::gpu
            ? build_gpu_stencil(part, shape, destinations, context, pass.finishers)
            : build_cpu_stencil(part, shape, destinations, context));
    launch.is_early = is_early;
    const Workload load = workload_of(part.pipeline, context.arrays);
    launch.bytes = std::llround((load.read_bytes + load.written_bytes) *
                                static_cast<double>(part.region.volume()));
  }
  for (std::vector<Launch>& bundle : bundles)
    std::ranges::move(as_one_launch(std::move(bundle), context.device),
                      std::back_inserter(launches));
  // Temporaries share memory by the order of launches, so that must be the order in which they run.
  std::ranges::stable_partition(launches, &Launch::is_early);
  for (const auto& [array, second] : destinations) {
    if (second != array) launches.push_back(Launch::swap(second, array));
  }
  for (const auto& [array, source] : plan.whole.renamed)
    launches.push_back(Launch::swap(destinations.at(source), array));
  std::ranges::move(launches_of(side.after, context), std::back_inserter(launches));
  return pass;
}

class StencilScheduler {
 public:
  StencilScheduler(std::span<const Stage> stages, const std::set<int>& results, bool repeats,
                   const Wanted& wanted, Context& context)
      : stages_(stages),
        results_(results),
        repeats_(repeats),
        wanted_(wanted),
        context_(context),
        tunables_(context.tunables_for(results)),
        is_asked_(tunables_.given("steps_per_pass").has_value()) {}

  std::variant<StencilPlan, Obstacle> choose() {
    const bool is_large = std::ranges::any_of(
        stages_, [](const Stage& stage) { return product(stage.extents) >= least_points; });
    if (tunables_.given("follow_tiles") == 1 || results_.empty() || (!is_asked_ && !is_large))
      return Obstacle{-1};
    if (stages_.size() > max_stages) return Obstacle{-1, Cause::too_long};
    std::optional<Obstacle> obstacle = lay(stages_, results_);
    if (obstacle && obstacle->stage >= 0 && repeats_) obstacle = lay_sparse(*obstacle);
    return obstacle ? *obstacle : plan();
  }

  std::variant<StencilLaunches, Obstacle> schedule() {
    auto chosen = choose();
    if (const auto* obstacle = std::get_if<Obstacle>(&chosen)) return *obstacle;
    StencilPlan& plan = std::get<StencilPlan>(chosen);
    context_.has_second_buffers = true;
    if (repeats_ && context_.device.kind == DeviceKind::gpu && stencil_.grid[axis_z] % 2 != 0 &&
        !has_padded_rows(once_, context_.arrays)) {
      context_.notes.push_back(
          fmt::format("The stencil on '{}' loads no vectors: its rows are {} long, and not padded. "
                      "Make the last axis a multiple of 4.",
                      tunables_.name(), stencil_.grid[axis_z]));
    }
    const SideStages side =
        sparse_ ? sparse_->side_stages(stencil_, plan.steps, context_) : SideStages();
    return launches_of(std::move(plan), stencil_, request_.results, side, wanted_, context_);
  }

 private:
  std::optional<Obstacle> lay(std::span<const Stage> stages, const std::set<int>& results) {
    auto laid =
        lay_on_grid(stages, context_.arrays, !repeats_ && context_.device.kind == DeviceKind::gpu);
    if (const auto* obstacle = std::get_if<Obstacle>(&laid)) return *obstacle;
    stencil_ = std::get<StencilGrid>(std::move(laid));
    const Box all = Box::whole(stencil_.grid);
    request_ = {.window = all, .region = all, .results = results};
    auto first = build_pipeline(stencil_, request_, context_.arrays);
    if (const auto* obstacle = std::get_if<Obstacle>(&first)) return *obstacle;
    once_ = std::get<Pipeline>(std::move(first));
    return std::nullopt;
  }

  // Tries again without the sources, the receivers and what serves them.
  std::optional<Obstacle> lay_sparse(const Obstacle& of_whole) {
    auto divided = SparseStep::of(stages_, results_, context_.arrays);
    if (const auto* obstacle = std::get_if<Obstacle>(&divided))
      return obstacle->stage < 0 ? of_whole : *obstacle;
    const SparseStep& step = sparse_.emplace(std::get<SparseStep>(std::move(divided)));
    std::optional<Obstacle> obstacle = lay(step.dense(), step.dense_results());
    if (!obstacle) return step.add_sites(stencil_);
    if (obstacle->stage >= 0) obstacle->stage = step.origin_of(obstacle->stage);
    return obstacle;
  }

  [[nodiscard]] Cause cause_of_no_plan(const StencilPlanner& planner) const {
    if (!context_.may_use_second_buffers || tunables_.given("steps_per_pass").value_or(2) < 2)
      return Cause::none;
    if (std::ranges::any_of(once_.fields, &Field::is_beside)) return Cause::outer_neighbours;
    if (!planner.has_room_for(tunables_.given("steps_per_pass").value_or(2))) return Cause::no_room;
    return !is_asked_ && is_served_by_caches(once_, context_) ? Cause::cached : Cause::costly;
  }

  // The profile's share of a copy would mislead here. `fused` is null if the stages run apart.
  void note_arithmetic(const Pipeline* fused) const {
    const bool is_gpu = context_.device.kind == DeviceKind::gpu;
    const auto is_heavy = [&](const Workload& load) {
      constexpr double cpu_ops_per_byte = 5;
      return load.ops >
             (load.read_bytes + load.written_bytes) *
                 (is_gpu ? context_.device.gpu.instructions_per_byte / 2 : cpu_ops_per_byte);
    };
    const std::optional<int> field = evolving_field(stages_, results_);
    if (!field || !is_heavy(workload_of(once_, context_.arrays))) return;
    const Workload load =
        workload_of(fused && fused->common_ops > 0 ? *fused : with_sharing(once_, most_sharing),
                    context_.arrays);
    if (!is_heavy(load)) return;
    context_.notes.push_back(
        fmt::format("The stencil on '{}' is bound by arithmetic, with about {:.0f} operations for "
                    "{:.0f} bytes at each point. {}",
                    context_.arrays[*field].name, load.ops, load.read_bytes + load.written_bytes,
                    fused ? "It runs as one pass."
                          : "It runs as several kernels, since one would spend too much on "
                            "registers and halos."));
  }

  std::variant<StencilPlan, Obstacle> plan() {
    if (const Reach halo = timing_of(once_, 0).halo; halo.low == halo.high) return Obstacle{-1};
    const TileWishes wishes{tunables_.given("planes_per_group"), tunables_.given("patch_rows"),
                            tunables_.given("patch_columns"),    tunables_.given("vector_width"),
                            tunables_.given("unroll"),           tunables_.given("sharing"),
                            tunables_.given("copied_planes")};
    const StencilPlanner planner(stencil_, request_, once_, wanted_, wishes, context_);
    std::optional<StencilPlan> chosen = chosen_plan(planner, once_, repeats_, context_, tunables_);
    if (!repeats_) note_arithmetic(chosen ? &chosen->whole : nullptr);
    if (!chosen) return Obstacle{-1, cause_of_no_plan(planner)};
    return *std::move(chosen);
  }

  std::span<const Stage> stages_;
  const std::set<int>& results_;
  bool repeats_;
  const Wanted& wanted_;
  Context& context_;
  Tunables tunables_;
  bool is_asked_;
  std::optional<SparseStep> sparse_;
  StencilGrid stencil_;
  PipelineRequest request_;
  Pipeline once_;
};

}  // namespace

std::optional<int> evolving_field(std::span<const Stage> stages, const std::set<int>& results) {
  for (const Stage& stage : stages) {
    std::map<int, std::set<Indices>> reads;
    for (const Access* load : loads_of(stage)) {
      if (!has_data(*load)) reads[load->buffer].insert(load->index);
    }
    for (const auto& [array, indices] : reads) {
      if (indices.size() > 1 && results.contains(array) && product(stage.extents) >= least_points)
        return array;
    }
  }
  return std::nullopt;
}

std::variant<StencilLaunches, Obstacle> schedule_stencil(std::span<const Stage> stages,
                                                         const std::set<int>& results, bool repeats,
                                                         const Wanted& wanted, Context& context) {
  auto outcome = StencilScheduler(stages, results, repeats, wanted, context).schedule();
  const auto* obstacle = std::get_if<Obstacle>(&outcome);
  if (!repeats || !obstacle || obstacle->cause == Cause::none) return outcome;
  if (const std::optional<int> field = evolving_field(stages, results)) {
    context.notes.push_back(fmt::format("The loop that writes '{}' is not blocked in time: {}.",
                                        context.arrays[*field].name,
                                        text(*obstacle, stages, context.arrays)));
  }
  return outcome;
}

std::optional<double> stencil_cost(std::span<const Stage> stages, const std::set<int>& results,
                                   bool repeats, const Wanted& wanted, const Context& context) {
  Decisions unheard;
  Context aside{context.arrays, context.device, context.schedule, unheard, context.tiles};
  aside.may_use_second_buffers = context.may_use_second_buffers;
  const auto chosen = StencilScheduler(stages, results, repeats, wanted, aside).choose();
  const auto* plan = std::get_if<StencilPlan>(&chosen);
  return plan ? std::optional(plan->cost) : std::nullopt;
}

}  // namespace tilewright::detail
