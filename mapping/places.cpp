#include "mapping/places.hpp"

#include "mapping/block_shapes.hpp"
#include "mapping/mapped_graph.hpp"

namespace tilewright {
namespace detail {
namespace {

using BySerial = std::map<std::uint64_t, Distribution>;

Places places_with(Index count, BySerial mapped,
                   const std::function<Distribution(const Shape&, DType)>& by_default) {
  const auto of_storage = [mapped = std::move(mapped), by_default](const NodePtr& storage) {
    const auto found = mapped.find(storage->serial);
    return found != mapped.end() ? found->second : by_default(storage->shape, storage->dtype);
  };
  return {.count = count, .of_storage = of_storage, .by_default = by_default};
}

}  // namespace

const Dataflow& dataflow_of(const Graph& graph) { return state_of(graph).dataflow; }

Places tile_places(const Graph& graph) {
  const Index tiles = graph.target().tiles();
  BySerial mapped;
  for (const auto& [serial, mapping] : state_of(graph).mappings) {
    mapped[serial] =
        fill_in(mapping.pins.distribution(), even_blocks(mapping.storage->shape, tiles));
  }
  return places_with(tiles, std::move(mapped),
                     [tiles](const Shape& shape, DType) { return even_blocks(shape, tiles); });
}

}  // namespace detail

void auto_map(Graph& graph) {
  const detail::Places places = detail::tile_places(graph);
  detail::MappedGraph& state = detail::state_of(graph);
  for (const detail::NodePtr& variable : state.dataflow.variables) {
    state.edit(variable).set_all(places.of_storage(variable));
  }
}

}  // namespace tilewright
