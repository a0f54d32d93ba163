// Whether one pass over memory for several stages, or steps, is worth its halos.
#include <algorithm>
#include <cmath>

#include "codegen/stencil/stencil_plan.hpp"

namespace tilewright::detail {
namespace {

constexpr double cached_bytes = 32 << 20;  // a smaller step is not bound by memory
constexpr Index default_most_steps = 4;

// The bytes for each point that kernels of one depth each would move.
double unblocked_bytes(const Pipeline& pipeline, const Context& context) {
  const std::vector<Buffer>& arrays = context.arrays;
  const Timing timing = timing_of(pipeline, 0);
  std::map<std::pair<int, int>, Index> points;  // [depth, tapped field]
  for (std::size_t at = 0; at < pipeline.fields.size(); ++at) {
    for (const Tap& tap : pipeline.fields[at].taps) {
      const Field& tapped = pipeline.fields[tap.field];
      if (timing.depth[tap.field] == timing.depth[at]) continue;
      Index& most = points[{timing.depth[at], tap.field}];
      most = std::max(most, std::min(pipeline.fields[at].points,
                                     tapped.is_input ? tapped.points : pipeline.window.volume()));
    }
  }
  Index moved = 0;
  for (const auto& [use, count] : points) {
    const Field& field = pipeline.fields[use.second];
    const bool is_temporary = !field.is_input && !field.is_result();
    moved += count * size_of(field.type()) * (is_temporary ? 2 : 1);
  }
  for (const auto& [array, source] : pipeline.renamed) {
    if (context.device.kind == DeviceKind::cpu)
      moved += product(arrays[array].shape) * size_of(arrays[array].dtype);
  }
  return static_cast<double>(moved) / static_cast<double>(pipeline.window.volume()) +
         workload_of(pipeline, arrays).written_bytes;
}

}  // namespace

bool is_served_by_caches(const Pipeline& once, const Context& context) {
  const Workload load = workload_of(once, context.arrays);
  return (load.read_bytes + load.written_bytes) * static_cast<double>(once.window.volume()) <
         cached_bytes;
}

std::optional<StencilPlan> cheapest_plan(const StencilPlanner& planner, const Pipeline& once,
                                         bool repeats, const Context& context) {
  const Workload load = workload_of(once, context.arrays);
  const auto points = static_cast<double>(once.window.volume());
  if (is_served_by_caches(once, context)) return std::nullopt;
  double taps = 0;
  for (const Field& field : once.fields) taps += static_cast<double>(field.taps.size());
  // Without blocking, taps are loads from some cache. A GPU shares some of them within a block, and
  // overlaps the rest with memory.
  const double bytes = unblocked_bytes(once, context);
  double least = points * (context.device.kind == DeviceKind::gpu
                               ? std::cbrt(std::pow(bytes, 3) + std::pow(0.45 * taps, 3))
                               : bytes + 0.2 * (load.ops + taps));
  least += planner.wanted().spared_bytes;

  std::optional<StencilPlan> best;
  double single = least;  // what a step costs that is left over
  const Index times = planner.wanted().times;
  for (Index steps = 1; steps <= (repeats ? default_most_steps : 1); ++steps) {
    std::optional<StencilPlan> candidate = planner.plan(steps);
    if (!candidate) break;
    const double left_over =
        times == 0 ? 0 : static_cast<double>(times % steps) / static_cast<double>(times);
    const double cost = left_over * single + (1 - left_over) * candidate->cost;
    // The model flatters a GPU's pass of one step, whose barriers register blocks do without.
    const bool is_single = steps == 1 && context.device.kind == DeviceKind::gpu;
    if (cost > (is_single ? 0.8 : 0.95) * least || (is_single && depth_of(candidate->whole) == 1))
      continue;
    least = cost;
    if (steps == 1) single = cost;
    best = std::move(candidate);
  }
  return best && repeats && best->steps == 1 ? std::nullopt : best;
}

}  // namespace tilewright::detail
