#include "codegen/padded_rows.hpp"

#include <algorithm>

#include "codegen/stencil/pipeline/stencil_grid.hpp"

namespace tilewright::detail {
namespace {

constexpr Index fewest_padded_points = 1 << 20;
constexpr Index most_ghost_cells = 16;  // by which the arrays on one grid differ

// At most an eighth more, for rows of eight units or more.
Index pitch_of(Index length, Index short_unit) {
  const Index unit = length >= 256 ? 32 : short_unit;
  return ceil_div(length, unit) * unit;
}

// The arrays of which the stage reads several neighbouring elements.
std::set<int> stencilled_arrays(const Stage& stage) {
  const auto is_near = [](const IndexExpr& a, const IndexExpr& b) {
    return (a - b).is_constant() && std::abs((a - b).constant()) <= most_ghost_cells;
  };
  // A constant index picks a component, as of a lattice's populations.
  const auto is_same_point = [](const IndexExpr& a, const IndexExpr& b) {
    return a == b || a.is_constant();
  };
  std::set<int> arrays;
  std::map<int, std::vector<const Access*>> earlier;
  for (const Access* load : loads_of(stage)) {
    if (has_data(*load) || arrays.contains(load->buffer)) continue;
    const auto is_neighbour = [&](const Access* other) {
      return std::ranges::equal(other->index, load->index, is_near) &&
             !std::ranges::equal(other->index, load->index, is_same_point);
    };
    if (std::ranges::any_of(earlier[load->buffer], is_neighbour)) arrays.insert(load->buffer);
    earlier[load->buffer].push_back(load);
  }
  return arrays;
}

bool has_room_to_pad(const Module& module, const DeviceTraits& device) {
  Index bytes = 0;
  for (std::size_t array = 0; array < module.arrays.size(); ++array) {
    if (module.is_visible[array])
      bytes += product(module.arrays[array].shape) * size_of(module.arrays[array].dtype);
  }
  return bytes <= device.spare_bytes / 3;
}

// A network's images pass through windows too, but its products want them dense.
bool has_long_products(const Stage& stage) {
  constexpr Index most_terms = 32;
  const Index results = product({stage.extents.begin(), stage.extents.begin() + stage.parallel});
  return stage.combiner && results >= fewest_padded_points &&
         product(stage.extents) > most_terms * results;
}

}  // namespace

RowPadding rows_to_pad(const Module& module, const DeviceTraits& device, const Schedule& schedule) {
  RowPadding padding;
  if (!module.tiles.empty()) return padding;  // their regions are runs of dense rows
  if (const auto given = schedule.all.find("pad_rows"); given != schedule.all.end()) {
    for (const Buffer& array : module.arrays) {
      if (given->second == 1 && array.shape.size() > 1) padding.lengths.insert(array.shape.back());
    }
    return padding;
  }
  const bool is_gpu = schedule.form.value_or(device.kind) == DeviceKind::gpu;
  if ((!is_gpu && device.vector_bytes < cache_line) || !has_room_to_pad(module, device)) return {};
  if (!is_gpu) padding.unit = 16;
  const std::size_t fewest_loads = is_gpu ? 0 : 16;  // with fewer, a CPU waits for memory anyway
  for (const std::vector<Stage>& routine : module.routines) {
    for (const Stage& stage : routine) {
      if (has_long_products(stage)) return {};
      if (product(stage.extents) < fewest_padded_points || loads_of(stage).size() < fewest_loads)
        continue;
      for (const int array : stencilled_arrays(stage)) {
        const Shape& shape = module.arrays[array].shape;
        if (shape.size() > 1 && shape.back() >= 8 * padding.unit)
          padding.lengths.insert(shape.back());
      }
    }
  }
  return padding;
}

Module with_padded_rows(Module module, const RowPadding& padding) {
  for (Buffer& array : module.arrays) {
    if (array.shape.size() < 2) continue;
    const Index length = array.shape.back();
    const auto near = padding.lengths.lower_bound(length - most_ghost_cells);
    if (near != padding.lengths.end() && *near <= length + most_ghost_cells)
      array.row_pitch = pitch_of(length, padding.unit);
  }
  return module;
}

}  // namespace tilewright::detail
