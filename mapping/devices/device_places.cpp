// Spreading a graph over devices: mapped elements follow their tiles, and the rest get the grid
// under which the graph's programs send the fewest bytes.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "graph/stage/carried.hpp"
#include "mapping/api/mapped_graph.hpp"
#include "mapping/cost/block_weights.hpp"
#include "mapping/devices/places.hpp"
#include "mapping/layout/block_shapes.hpp"
#include "mapping/partition/shard.hpp"

namespace tilewright::detail {
namespace {

// Every device keeps and updates its own copy of a variable this small.
constexpr Index tiny_variable = 16;
constexpr std::size_t most_candidates = 8;
constexpr std::size_t most_stages_to_search = 4096;

class Devices {
 public:
  explicit Devices(const std::vector<double>& weights)
      : are_equal_(std::ranges::adjacent_find(weights, std::not_equal_to()) == weights.end()) {
    // Scaling by a power of two prevents overflow, and keeps whole weights exact.
    const int exponent = std::ilogb(std::ranges::max(weights));
    for (const double weight : weights)
      sums_.push_back(sums_.back() + std::scalbn(weight, -exponent));
  }

  [[nodiscard]] Index count() const { return std::ssize(sums_) - 1; }

  [[nodiscard]] Index of_tile(Index tile, Index tiles) const {
    if (are_equal_) return tile * count() / tiles;
    const double position = sums_.back() * static_cast<double>(tile) / static_cast<double>(tiles);
    return std::ranges::upper_bound(sums_, position) - sums_.begin() - 1;
  }

  // The grids that keep the devices about evenly busy, those with the least surface first.
  [[nodiscard]] std::vector<Shape> grids(const Shape& shape) const {
    std::vector<Shape> grids = are_equal_ ? full_grids(shape, count()) : slabs(shape);
    const auto peak = [&](const Shape& grid) { return product(longest_block(shape, grid)); };
    const Index lowest = peak(std::ranges::min(grids, {}, peak));
    std::erase_if(grids, [&](const Shape& grid) { return peak(grid) > lowest + lowest / 8; });
    const auto leaves_some_idle = [&](const Shape& grid) { return product(grid) < count(); };
    if (!std::ranges::all_of(grids, leaves_some_idle)) std::erase_if(grids, leaves_some_idle);
    const std::vector<double> one_layer(shape.size(), 1.0);
    std::ranges::stable_sort(grids, {},
                             [&](const Shape& grid) { return halo_of(shape, grid, one_layer); });
    return grids;
  }

  [[nodiscard]] Distribution split(const Shape& shape, const Shape& grid) const {
    if (are_equal_) return Distribution::blocks(shape, grid);
    Grid rule;
    for (std::size_t at = 0; at < shape.size(); ++at) {
      GridAxis& axis = rule.axes.emplace_back(even_axis(shape[at], grid[at], 1));
      for (Index part = 1; part < axis.parts; ++part) {
        axis.cuts[part] = std::llround(static_cast<double>(shape[at]) * sums_[part] / sums_.back());
      }
    }
    return Distribution::of_grid(shape, std::move(rule));
  }

 private:
  // Unequal shares are cut along one axis.
  [[nodiscard]] std::vector<Shape> slabs(const Shape& shape) const {
    std::vector<Shape> grids(std::max<std::size_t>(shape.size(), 1), Shape(shape.size(), 1));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) grids[axis][axis] = count();
    return grids;
  }

  bool are_equal_;
  std::vector<double> sums_ = {0};
};

// The grid of the largest variable, which arrays of a like shape take over.
struct Pattern {
  Shape shape, grid;

  // Axes line up from the last, as in broadcasting, or else from the first.
  [[nodiscard]] std::optional<Shape> grid_for(const Shape& other) const {
    const std::optional<Shape> from_last = shifted(other, std::ssize(other) - std::ssize(shape));
    return from_last ? from_last : shifted(other, 0);
  }

  [[nodiscard]] std::optional<Shape> shifted(const Shape& other, Index shift) const {
    if (shape.empty()) return std::nullopt;
    Shape parts(other.size(), 1);
    for (Index axis = 0; axis < std::ssize(shape); ++axis) {
      if (grid[axis] == 1) continue;
      const Index at = axis + shift;
      if (at < 0 || at >= std::ssize(other)) return std::nullopt;
      if (std::abs(other[at] - shape[axis]) > std::max<Index>(shape[axis] / 4, 2)) {
        return std::nullopt;
      }
      parts[at] = grid[axis];
    }
    return parts;
  }
};

// What does not depend on the choice of grid.
struct Givens {
  Devices devices;
  std::map<std::uint64_t, Distribution> pinned;  // [serial], on devices
  std::set<std::uint64_t> written;               // by some program
  std::set<std::uint64_t> searched;  // within a loop, at indices that cannot be sent ahead
};

Distribution pinned_on_devices(const Distribution& on_tiles, Index tiles, const Devices& devices) {
  std::vector<OwnedBox> boxes = on_tiles.boxes();
  for (OwnedBox& owned : boxes) {
    if (owned.place != unmapped) owned.place = devices.of_tile(owned.place, tiles);
  }
  return Distribution::listed(on_tiles.shape(), std::move(boxes));
}

Places places_for(const std::shared_ptr<const Givens>& givens, const Pattern& pattern) {
  const Index count = givens->devices.count();
  const auto by_default = [=](const Shape& shape, DType) {
    if (product(shape) <= tiny_variable) return Distribution::replicated(shape, count);
    const std::optional<Shape> grid = pattern.grid_for(shape);
    return givens->devices.split(shape, grid ? *grid : givens->devices.grids(shape).front());
  };
  const auto of_storage = [=](const NodePtr& storage) {
    const Shape& shape = storage->shape;
    if (const auto pinned = givens->pinned.find(storage->serial); pinned != givens->pinned.end()) {
      if (count_unmapped(pinned->second) == 0) return pinned->second;
      const Distribution rest = by_default(shape, storage->dtype);
      return fill_in(pinned->second,
                     rest.is_replicated() ? Distribution::on_one_place(shape, 0) : rest);
    }
    const bool is_small = storage->size() <= small_value && !pattern.grid_for(shape);
    const bool is_table = (is_small || givens->searched.contains(storage->serial)) &&
                          !givens->written.contains(storage->serial);
    return is_table ? Distribution::replicated(shape, count) : by_default(shape, storage->dtype);
  };
  return {count, true, of_storage, by_default};
}

// From other places, over all passes of the steps. `of_calls` has the answer for each subprogram.
double bytes_received(const std::vector<Step>& steps, const Shard& shard, Index place,
                      const std::vector<double>& of_calls) {
  double total = 0;
  for (const Step& step : steps) {
    double bytes = bytes_received(step.body, shard, place, of_calls) +
                   bytes_received(step.otherwise, shard, place, of_calls);
    if (step.callee != nullptr)
      bytes = of_calls[step.callee->number] * static_cast<double>(step.times);
    for (std::size_t at = 0; step.block >= 0 && at < shard.blocks[step.block].size(); ++at) {
      for (const auto& [from, local_buffer, box] : shard.blocks[step.block][at].incoming) {
        if (from == place) continue;
        bytes += static_cast<double>(box.volume() * size_of(shard.arrays[local_buffer].dtype));
      }
    }
    if (step.kind == Step::Kind::repeat) bytes *= static_cast<double>(step.times);
    total += step.kind == Step::Kind::while_loop ? bytes * assumed_while_passes : bytes;
  }
  return std::min(total, most_counted);
}

// The bytes that a few places receive in all. With many places, those of the busiest in a sample,
// which steps by the golden ratio so as not to fall in line with the grid.
double traffic(const Lowered& lowered, const Places& places) {
  constexpr Index samples = 8;
  const Plan plan = partition(lowered, places);
  double bytes = 0;
  for (Index sample = 0; sample < std::min(samples, places.count); ++sample) {
    const Index step = places.count <= samples ? 1 : places.count * 618034 / 1000000;
    const Index place = sample * step % places.count;
    const Shard shard = shard_of(plan, place);
    double its = 0;
    std::vector<double> of_calls;
    for (const Subprogram* called : callees_first(plan.subprograms))
      of_calls.push_back(bytes_received(called->steps, shard, place, of_calls));
    for (const auto& [name, steps] : plan.programs) {
      if (!plan.subprograms.contains(name)) its += bytes_received(steps, shard, place, of_calls);
    }
    bytes = places.count <= samples ? bytes + its : std::max(bytes, its);
  }
  return bytes;
}

}  // namespace

Places device_places(const Graph& graph, const Lowered& lowered,
                     const std::vector<double>& weights) {
  const auto givens = std::make_shared<Givens>(Givens{Devices(weights)});
  for (const auto& [serial, mapping] : state_of(graph).mappings) {
    const Distribution on_tiles = mapping.pins.distribution();
    if (count_unmapped(on_tiles) == mapping.storage->size() || is_in_dram(on_tiles)) continue;
    givens->pinned[serial] = pinned_on_devices(on_tiles, graph.target().tiles(), givens->devices);
  }
  std::size_t stages = 0;
  for (const std::vector<Stage>& block : lowered.blocks) {
    stages += block.size();
    for (const Stage& stage : block) {
      const NodePtr& storage = lowered.buffers[stage.store.buffer].storage;
      if (storage) givens->written.insert(storage->serial);
      OpenLevels open;
      for (int at = 0; at < std::ssize(stage.body); ++at) {
        if (stage.body[at].op != Op::load || open(stage.body, at) == 0) continue;
        if (const NodePtr& table = lowered.buffers[stage.body[at].access.buffer].storage)
          givens->searched.insert(table->serial);
      }
    }
  }

  // A mapped variable's blocks are a candidate too, so that unmapped ones can lie beside it.
  std::vector<Pattern> candidates;
  NodePtr largest;
  for (const NodePtr& variable : state_of(graph).dataflow.variables) {
    const auto pinned = givens->pinned.find(variable->serial);
    if (pinned == givens->pinned.end()) {
      if (!largest || variable->size() > largest->size()) largest = variable;
    } else if (const Grid* grid = pinned->second.grid(); grid != nullptr && candidates.empty()) {
      Pattern pattern{variable->shape};
      for (const GridAxis& axis : grid->axes) pattern.grid.push_back(axis.parts);
      const std::vector<Shape> even = givens->devices.grids(pattern.shape);
      if (std::ranges::count(even, pattern.grid) > 0) candidates.push_back(std::move(pattern));
    }
  }
  if (largest && largest->size() > tiny_variable) {
    for (const Shape& grid : givens->devices.grids(largest->shape)) {
      if (candidates.size() < most_candidates) candidates.push_back({largest->shape, grid});
    }
  }
  if (candidates.empty()) candidates.emplace_back();
  if (candidates.size() == 1 || stages > most_stages_to_search) {
    return places_for(givens, candidates.front());
  }
  std::vector<double> bytes;
  for (const Pattern& each : candidates)
    bytes.push_back(traffic(lowered, places_for(givens, each)));
  return places_for(givens, candidates[std::ranges::min_element(bytes) - bytes.begin()]);
}

}  // namespace tilewright::detail
