#include "codegen/padded_rows.hpp"

#include <algorithm>

#include "codegen/stencil/pipeline/stencil_grid.hpp"

namespace tilewright::detail {
namespace {

constexpr Index shortest_padded_row = 64, fewest_padded_points = 1 << 20;
constexpr Index most_ghost_cells = 16;  // by which the arrays on one grid differ

// At most an eighth more, from the shortest padded row on.
Index pitch_of(Index length) {
  const Index unit = length >= 256 ? 32 : 8;
  return ceil_div(length, unit) * unit;
}

// The arrays of which the stage reads several neighbouring elements.
std::set<int> stencilled_arrays(const Stage& stage) {
  const auto is_near = [](const IndexExpr& a, const IndexExpr& b) {
    return (a - b).is_constant() && std::abs((a - b).constant()) <= most_ghost_cells;
  };
  std::set<int> arrays;
  std::map<int, std::vector<const Access*>> earlier;
  for (const Access* load : loads_of(stage)) {
    if (has_data(*load) || arrays.contains(load->buffer)) continue;
    const auto is_neighbour = [&](const Access* other) {
      const auto axes = std::ranges::mismatch(other->index, load->index);
      return axes.in1 != other->index.end() && !axes.in1->is_constant() &&
             std::ranges::equal(other->index, load->index, is_near);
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

RowLengths rows_to_pad(const Module& module, const DeviceTraits& device, const Schedule& schedule) {
  RowLengths lengths;
  if (!module.tiles.empty()) return lengths;  // their regions are runs of dense rows
  if (const auto given = schedule.all.find("pad_rows"); given != schedule.all.end()) {
    for (const Buffer& array : module.arrays) {
      if (given->second == 1 && array.shape.size() > 1) lengths.insert(array.shape.back());
    }
    return lengths;
  }
  if (schedule.form.value_or(device.kind) != DeviceKind::gpu || !has_room_to_pad(module, device))
    return {};
  for (const std::vector<Stage>& routine : module.routines) {
    for (const Stage& stage : routine) {
      if (has_long_products(stage)) return {};
      if (product(stage.extents) < fewest_padded_points) continue;
      for (const int array : stencilled_arrays(stage)) {
        const Shape& shape = module.arrays[array].shape;
        if (shape.size() > 1 && shape.back() >= shortest_padded_row) lengths.insert(shape.back());
      }
    }
  }
  return lengths;
}

Module with_padded_rows(Module module, const RowLengths& lengths) {
  for (Buffer& array : module.arrays) {
    if (array.shape.size() < 2) continue;
    const Index length = array.shape.back();
    const auto near = lengths.lower_bound(length - most_ghost_cells);
    if (near != lengths.end() && *near <= length + most_ghost_cells)
      array.row_pitch = pitch_of(length);
  }
  return module;
}

}  // namespace tilewright::detail
