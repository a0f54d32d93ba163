// The two forms of the stencil schedule.
#pragma once

#include "codegen/stencil/plane_loop.hpp"

namespace tilewright::detail {

// A pipeline, and the part of its window whose results one kernel gives.
struct StencilPart {
  Pipeline pipeline;
  Box region;
};

// What a schedule has fixed of a tile.
struct TileWishes {
  std::optional<Index> planes, rows, columns, width, rows_each, sharing, copied_planes;
};

struct CostedTile {
  StencilTile shape;
  double cost;  // in the time that one byte takes from memory
};

// What both forms build their kernel with.
class StencilKernel {
 protected:
  StencilKernel(const StencilPart& part, const StencilTile& shape,
                const std::map<int, int>& destinations, const Context& context)
      : fields_(part.pipeline.fields),
        shape_(shape),
        builder_(context),
        planes_(part.pipeline, part.region, shape, destinations, builder_) {}

  const std::vector<Field>& fields_;
  StencilTile shape_;
  KernelBuilder builder_;
  PlaneLoop planes_;
};

// None when no tile fits the device.
std::optional<CostedTile> choose_gpu_tile(const StencilPart&, const TileWishes&, const Context&);
// Of that tile, with the best number of planes.
std::optional<CostedTile> cost_of_gpu_tile(const StencilPart&, const StencilTile&, const Context&);
// Each work-item leaves its part of every total in a scratch array; `finishers` combine them.
Launch build_gpu_stencil(const StencilPart&, const StencilTile&,
                         const std::map<int, int>& destinations, Context&,
                         std::vector<Stage>& finishers);

// One work-item, whose planes stay in the cache.
std::optional<CostedTile> choose_cpu_tile(const StencilPart&, const TileWishes&, const Context&);
Launch build_cpu_stencil(const StencilPart&, const StencilTile&,
                         const std::map<int, int>& destinations, const Context&);

// The runs of `width` points that the halo takes before and after a tile's columns.
inline Bounds halo_columns(const Reach& reach, Index width) {
  return {floor_div(reach.low[axis_z], width), ceil_div(reach.high[axis_z], width)};
}

}  // namespace tilewright::detail
