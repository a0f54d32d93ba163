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

Distribution on_devices(const Distribution& on_tiles, Index tiles, Index devices) {
  std::vector<OwnedBox> boxes = on_tiles.boxes();
  for (OwnedBox& owned : boxes) {
    if (owned.place != unmapped) owned.place = owned.place * devices / tiles;
  }
  return Distribution::listed(on_tiles.shape(), std::move(boxes));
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

Places device_places(const Graph& graph, Index devices) {
  const auto split = [devices](const Shape& shape) {
    return Distribution::blocks(shape,
                                least_surface_grid(shape, devices, std::vector(shape.size(), 1.0)));
  };
  const auto by_default = [=](const Shape& shape, DType dtype) {
    constexpr Index small_bytes = 4096;
    if (devices == 1) return Distribution::on_one_place(shape, 0);
    if (product(shape) <= small_bytes / size_of(dtype))
      return Distribution::replicated(shape, devices);
    return split(shape);
  };
  BySerial mapped;
  for (const auto& [serial, mapping] : state_of(graph).mappings) {
    if (devices == 1) break;
    const Distribution pinned = mapping.pins.distribution();
    if (count_unmapped(pinned) == mapping.storage->size()) continue;
    mapped[serial] =
        fill_in(on_devices(pinned, graph.target().tiles(), devices), split(pinned.shape()));
  }
  Places places = places_with(devices, std::move(mapped), by_default);
  places.are_devices = true;
  return places;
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
