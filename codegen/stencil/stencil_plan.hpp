// How a run of stencil stages can be cut into kernels, for a given number of steps to a pass.
#pragma once

#include "codegen/stencil/stencil_forms.hpp"

namespace tilewright::detail {

struct PlannedPart {
  StencilPart part;
  StencilTile shape;
  double cost = 0;             // of a pass
  bool is_early = false;       // as a Launch is
  bool shares_launch = false;  // with the part before it
};

double cost_of(std::span<const PlannedPart>);

struct StencilPlan {
  Index steps = 1, sharing = 0;
  Pipeline whole;
  std::vector<PlannedPart> parts;
  double cost = 0;  // of one step
};

class StencilPlanner {
 public:
  // `once` is the pipeline of one step over the whole grid, as `request` asks for it.
  StencilPlanner(const StencilGrid&, PipelineRequest request, const Pipeline& once, const Wanted&,
                 const TileWishes&, const Context&);

  // Nothing if the steps do not feed each other, or no tile fits the device.
  [[nodiscard]] std::optional<StencilPlan> plan(Index steps) const;
  // The same with early parts, which need no halo that is in flight, if there can be any.
  [[nodiscard]] std::optional<StencilPlan> overlapped(const StencilPlan&) const;
  [[nodiscard]] const Wanted& wanted() const { return wanted_; }
  [[nodiscard]] const Shape& sharing_levels() const { return sharing_; }
  [[nodiscard]] bool has_room_for(Index steps) const;  // for the snapshots of its receivers

 private:
  [[nodiscard]] bool is_gpu() const { return context_.device.kind == DeviceKind::gpu; }
  [[nodiscard]] std::optional<Pipeline> pipeline(const PipelineRequest&, Index sharing) const;
  // Gives the plan its parts and its cost. Those within `early` are apart from the rest.
  [[nodiscard]] std::optional<StencilPlan> cut(StencilPlan,
                                               const std::optional<Box>& early = {}) const;
  [[nodiscard]] Index unit_of(int axis) const;  // of the borders between parts
  [[nodiscard]] std::vector<Box> regions_of(const Reach& halo) const;
  void keep_to_wanted(std::vector<Box>& regions) const;

  const StencilGrid& stencil_;
  PipelineRequest request_;
  int depth_of_one_;
  Shape sharing_;  // the levels to compare
  const Wanted& wanted_;
  TileWishes wishes_;
  const Context& context_;
};

// The plan that a model of its time prefers to running the stages one by one, if there is any.
// With `repeats` it takes several steps to a pass, and without it one.
std::optional<StencilPlan> cheapest_plan(const StencilPlanner&, const Pipeline& once, bool repeats,
                                         const Context&);
bool is_served_by_caches(const Pipeline& once, const Context&);

}  // namespace tilewright::detail
