#include "codegen/stencil/pipeline/obstacle.hpp"

#include <fmt/format.h>

#include <string_view>

namespace tilewright::detail {
namespace {

std::string_view explanation_of(Cause cause) {
  switch (cause) {
    case Cause::none:
      break;
    case Cause::reduction:
      return "is a reduction, which needs all of each step. Take it once in several steps, outside "
             "an inner repeat";
    case Cause::loop:
      return "holds a loop, a scan, a sort or a transform. Do that once in several steps, outside "
             "an inner repeat";
    case Cause::scatter:
      return "scatters to something other than a field of the stencil. Scatter to the field "
             "itself, or outside the loop";
    case Cause::off_grid:
      return "does not lie on the stencil's grid. Give it the grid's shape or a slice of that, or "
             "a loop of its own";
    case Cause::far_read:
      return "reads a field of the loop by data, transposed, at a stride or more than 8 cells "
             "away. Read it by shifts or slices of up to 8 cells";
    case Cause::moving_points:
      return "uses positions that change from step to step. Move them once in several steps, "
             "outside an inner repeat";
    case Cause::many_points:
      return "touches more than one point of the grid in 32. Write it as a formula of the whole "
             "grid, with a mask";
    case Cause::feedback:
      return "scatters values that depend on the fields, or that are rounded to a narrow type. "
             "Write it as a formula of the whole grid, with a mask";
    case Cause::no_grid:
      return "has no stencil of 2 to 4 axes. Reshape its fields to so many";
    case Cause::too_long:
      return "has more than 256 stages. Divide it into shorter loops";
    case Cause::outer_neighbours:
      return "reads neighbours along all of four axes, and tiles have halos on three. Each step is "
             "a pass of its own";
    case Cause::cached:
      return "moves less than 32 MiB, which caches already serve. Set steps_per_pass to block it "
             "anyway";
    case Cause::costly:
      return "would spend more on halos and arithmetic than it saves in traffic. A narrower "
             "stencil or fewer fields would change that; steps_per_pass overrules it";
    case Cause::no_room:
      return "needs a copy of a field for each step of its receivers, and those do not fit the "
             "device. Use more devices, or a smaller steps_per_pass";
  }
  return "";
}

}  // namespace

std::string text(const Obstacle& obstacle, std::span<const Stage> stages,
                 const std::vector<Buffer>& arrays) {
  if (obstacle.stage < 0) return fmt::format("its step {}", explanation_of(obstacle.cause));
  const Stage& stage = stages[obstacle.stage];
  const std::string formula =
      stage.names.empty()
          ? fmt::format("the formula for '{}'", label_of(arrays[stage.store.buffer]))
          : fmt::format("the formula '{}'", stage.names.front());
  return fmt::format("{} {}", formula, explanation_of(obstacle.cause));
}

}  // namespace tilewright::detail
