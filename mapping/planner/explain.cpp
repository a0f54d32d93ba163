#include "mapping/planner/explain.hpp"

#include "graph/base/error.hpp"
#include "mapping/partition/streams.hpp"

namespace tilewright {
namespace detail {

Reason reason_for(const TilePlan& found, int buffer) {
  if (const auto known = found.reasons.find(buffer); known != found.reasons.end())
    return known->second;
  if (found.plan.is_partial(buffer)) return {"one slice of an update that does not fit whole"};
  return {"where it will be copied to, or else beside its most evenly spread operand"};
}

}  // namespace detail

std::string explain_mapping(const Graph& graph) {
  using namespace detail;
  const std::shared_ptr<const TilePlan> compiled = plan_on_tiles(graph);
  const TilePlan& found = *compiled;
  const Hardware& hardware = hardware_of(graph.target());
  std::string out = fmt::format(
      "On {}, {} tiles: {:.0f} cycles. The fullest tile, {}, holds {} bytes", hardware.name,
      hardware.tiles(), found.main_cycles, found.fullest.tile, found.fullest.bytes);
  out += hardware.core.bytes == Core::unlimited ? ".\n"
                                                : fmt::format(" of {}.\n", hardware.core.bytes);
  if (found.score.overflow > 0) out += "It does not fit. " + shortfall_text(graph) + ".\n";
  for (int buffer = 0; buffer < std::ssize(found.plan.buffers); ++buffer) {
    const Buffer& array = found.plan.buffers[buffer];
    if (product(array.shape) == 0) continue;
    const Reason reason = reason_for(found, buffer);
    out += fmt::format("\n{}: {} {}\n  layout     {}\n  why        {}\n", label_of(array),
                       name_of(array.dtype), text(array.shape), placement_text(found.plan, buffer),
                       reason.why);
    if (const auto& other = reason.runner_up) {
      out += fmt::format("  runner-up  {}: {:.0f} cycles against {:.0f} for {}\n", other->layout,
                         other->cycles, other->chosen_cycles, other->of);
    }
  }
  return out;
}

}  // namespace tilewright
