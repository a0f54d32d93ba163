#include "mapping/partition/lookups.hpp"

#include <algorithm>
#include <utility>

#include "graph/stage/local_stage.hpp"
#include "mapping/layout/block_shapes.hpp"
#include "mapping/partition/alignment.hpp"
#include "mapping/partition/split_reduction.hpp"

namespace tilewright::detail {
namespace {

std::vector<bool> axes_with_data(const Access& load) {
  std::vector<bool> found;
  for (const IndexExpr& index : load.index) found.push_back(has_data({.index = {index}}));
  return found;
}

// The load with zero for each index that data chooses.
std::optional<Projection> columns_of(const Access& load) {
  Indices index = load.index;
  const std::vector<bool> is_chosen = axes_with_data(load);
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    if (is_chosen[axis]) index[axis] = 0;
  }
  std::optional<Projection> columns = as_projection(index);
  return columns && has_distinct_sources(*columns) ? columns : std::nullopt;
}

// Rows are cut as well where columns leave places idle, and a few lookups suit any layout. Their
// owners then answer each lookup, which must cost less than their share of the table.
Distribution layout_for_table(const Shape& shape, const std::vector<bool>& is_chosen,
                              const Stage& stage, Index places) {
  constexpr Index few_lookups = 8, fewest_rows = 1024;
  Index columns = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    columns *= is_chosen[axis] ? 1 : shape[axis];
  const Index lookups = ceil_div(product(stage.extents), columns);
  if (lookups <= few_lookups && columns < places) return even_blocks(shape, places);
  const Distribution by_columns = blocks_along_others(shape, is_chosen, places);
  const auto rows = std::ranges::find(is_chosen, true) - is_chosen.begin();
  Shape grid;
  for (const GridAxis& axis : by_columns.grid()->axes) grid.push_back(axis.parts);
  grid[rows] = std::max<Index>(
      std::min(places / product(grid), shape[rows] / std::max(fewest_rows, 2 * lookups)), 1);
  return Distribution::blocks(shape, grid);
}

}  // namespace

const Access* looked_up_table(const Stage& stage, const std::vector<Buffer>& buffers) {
  if (stage.has_serial_loops() || !as_projection(stage.store.index)) return nullptr;
  const Access* table = nullptr;
  Index largest = small_value;
  for (const Value& value : stage.body) {
    if (value.op != Op::load || !has_data(value.access) ||
        buffers[value.access.buffer].is_off_chip())
      continue;
    const Index size = product(buffers[value.access.buffer].shape);
    const std::optional<Projection> columns = columns_of(value.access);
    const auto is_column = [&](const AxisMap& axis) { return axis.source >= 0; };
    if (size <= largest || size * 4 < product(stage.extents) || !columns ||
        std::ranges::none_of(*columns, is_column))
      continue;
    table = &value.access;
    largest = size;
  }
  return table;
}

Distribution blocks_along_others(const Shape& shape, const std::vector<bool>& is_whole,
                                 Index places) {
  Shape rest = shape;
  Projection onto_rest = identity_projection(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_whole[axis]) continue;
    rest[axis] = 1;
    onto_rest[axis] = {};
  }
  return even_blocks(rest, places).pull_back(shape, onto_rest);
}

Stage store_by_way_of(int buffer, DType dtype, Stage& stage) {
  const Shape results(stage.extents.begin(), stage.extents.begin() + stage.parallel);
  const Access between{buffer, loop_indices(results), stage.store.guard};
  Stage copy = copy_stage(results, dtype, between, std::exchange(stage.store, between));
  copy.names = stage.names;
  return copy;
}

Stage beside_table(Stage stage, Plan& plan, std::vector<PlacedStage>& stages) {
  const Access* load = looked_up_table(stage, plan.buffers);
  if (load == nullptr) return stage;
  const std::vector<bool> is_chosen = axes_with_data(*load);
  Distribution& table = plan.distributions[load->buffer];
  if (!table)
    table = layout_for_table(plan.buffers[load->buffer].shape, is_chosen, stage, plan.places);
  for (std::size_t axis = 0; axis < is_chosen.size(); ++axis) {
    if (table.grid() == nullptr || (is_chosen[axis] && table.grid()->axes[axis].parts > 1))
      return stage;
  }
  const Distribution loops = table.pull_back(stage.extents, columns_of(*load).value());
  const Buffer results = plan.buffers[stage.store.buffer];
  Distribution& owners = plan.distributions[stage.store.buffer];
  if (!owners && product(results.shape) == product(stage.extents)) {
    owners = aligned(loops, identity_projection(stage.extents.size()), results.shape,
                     as_projection(stage.store.index).value())
                 .value_or(Distribution());
  }
  if (owners && owners_run(stage, owners, loops)) return stage;
  plan.buffers.push_back({results.name + ".looked_up", results.dtype, stage.extents});
  plan.distributions.push_back(loops);
  Stage copy = store_by_way_of(static_cast<int>(plan.buffers.size()) - 1, results.dtype, stage);
  stages.push_back(on_owners(std::move(stage), plan));
  return copy;
}

}  // namespace tilewright::detail
