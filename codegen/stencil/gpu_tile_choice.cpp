// Picks the GPU form's tile by a model of its time.
#include <algorithm>
#include <cmath>

#include "codegen/stencil/local_exchange.hpp"

namespace tilewright::detail {
namespace {

Index words_of(const Field& field) { return size_of(field.type()) == 8 ? 2 : 1; }

// Loads that do not change from plane to plane stay in registers.
Index fixed_words(const Pipeline& pipeline) {
  std::set<std::pair<int, Indices>> seen;
  Index words = 0;
  for (const Field& field : pipeline.fields) {
    for (const Value& value : field.body.values()) {
      if (value.op != Op::load || field.is_input || value.access.index[0].uses_loop(axis_x))
        continue;
      if (seen.emplace(value.access.buffer, value.access.index).second)
        words += size_of(value.type) == 8 ? 2 : 1;
    }
  }
  return words;
}

// A choice that goes the other way only next to a wall, as a clamped or mirrored shift's does.
struct WallChoice {
  int axis;
  Index depth;  // in points from the wall
};

std::vector<WallChoice> wall_choices(const Pipeline& pipeline) {
  constexpr Index widest_stencil = 4;  // a deeper choice is a layer's
  std::vector<WallChoice> choices;
  for (const Field& field : pipeline.fields) {
    for (const Value& value : field.body.values()) {
      const Guard* test = position_test(field, value);
      if (!test || test->conditions().size() != 1) continue;
      const IndexExpr& condition = test->conditions()[0];
      const Index depth = std::min(-condition.bounds().min, condition.bounds().max + 1);
      for (const int axis : {axis_x, axis_y, axis_z}) {
        if (condition.uses_loop(axis) && depth <= widest_stencil) choices.push_back({axis, depth});
      }
    }
  }
  return choices;
}

// Only the points of a block that can lie next to a wall make its choice, so a large block spares
// most. A light stencil's loop over planes is peeled, and then its middle makes none.
double choices_spared(const Pipeline& pipeline, const StencilTile& block) {
  double spared = 0;
  for (const auto [axis, depth] : wall_choices(pipeline)) {
    const Index points = axis == axis_z ? block.width : block.rows_each;
    if (axis == axis_x) {
      spared += block.unrolled_planes > 0 ? 1 : 0;
    } else if (depth < points) {
      spared += 1 - static_cast<double>(depth) / static_cast<double>(points);
    }
  }
  return spared;
}

// `paced` is for a light 3-D stencil with one group to a compute unit. A plane then takes the time
// of the fullest scheduler, whatever the tile's shape.
enum class Estimate { fitting, spilling, paced };

// The time that a tile shape takes, for one block of points to a work-item.
class GpuTileModel {
 public:
  GpuTileModel(const StencilPart& part, const Context& context, const StencilTile& block)
      : exchange_(part, block, context.arrays),
        load_(workload_of(part.pipeline, context.arrays)),
        device_(context.device),
        extents_(part.region.extents()) {
    Index held = 0;
    for (std::size_t at = 0; at < part.pipeline.fields.size(); ++at) {
      const Field& field = part.pipeline.fields[at];
      held +=
          (exchange_.timing.oldest[at] + (field.is_input || field.total ? 1 : 0)) * words_of(field);
      if (exchange_.is_copied[at]) {
        copied_bytes_ +=
            block.copied_planes * block.rows_each * block.width * size_of(field.type());
        planes_in_flight_ = block.copied_planes;
      }
      point_bytes_ = std::max(point_bytes_, 4 * words_of(field));
    }
    for (const auto& [value, slot] : exchange_.shared) {
      local_bytes_ += exchange_.copies(slot) * 4 * words_of(part.pipeline.fields[value.field]);
    }
    const Index cells = block.rows_each * block.width;
    registers_ = ceil_div(held * cells * 11 / 10 + cells + fixed_words(part.pipeline) + 24, 8) * 8;
    // Without copies a spill is costly, so each division's temporaries count too.
    if (block.copied_planes == 0)
      registers_ += ceil_div(4 * load_.divisions, 8) * 8 + device_.unforeseen_registers;
    // A division or root that may branch to a slow path holds registers, and lets no other point's
    // arithmetic fill its waits.
    if (may_take_slow_paths(load_, device_)) {
      spare_registers_ = 40;
      idle_warps_ = 3;
    }
    constexpr double overhead = 8;  // for each field's guards and addresses
    const auto fields = static_cast<double>(part.pipeline.fields.size());
    instructions_ = load_.ops - choices_spared(part.pipeline, block) + static_cast<double>(held) +
                    (0.75 * static_cast<double>(exchange_.local_accesses * point_bytes_) +
                     overhead * fields / 2 + 20) /
                        static_cast<double>(cells);
  }

  [[nodiscard]] const Reach& halo() const { return exchange_.timing.halo; }

  // Two groups that write parts of one sector of memory make it be read as well.
  [[nodiscard]] Index runs_to_a_sector() const {
    return ceil_div(device_.gpu.sector_bytes, exchange_.width * point_bytes_);
  }

  // Chooses the planes, unless they are given. Nothing if the estimate does not serve the shape.
  [[nodiscard]] std::optional<CostedTile> cost(StencilTile shape, std::optional<Index> planes,
                                               Estimate estimate) const {
    const bool is_paced = estimate == Estimate::paced;
    const Threads threads = threads_of(shape, halo());
    const Index local = local_bytes_ * (threads.count() + 2 * exchange_.margin(threads.columns)) +
                        copied_bytes_ * threads.count();
    const GpuTraits& gpu = device_.gpu;
    const Index warps = ceil_div(threads.count(), gpu.warp);
    const auto groups_with = [&](Index registers) {
      return gpu.registers_per_lane / registers * gpu.schedulers / warps;
    };
    // The assembler gives up spare registers only for a group that would not fit otherwise.
    const Index with_registers = registers_ > gpu.most_registers
                                     ? 0
                                     : std::max(groups_with(registers_ + spare_registers_),
                                                std::min<Index>(groups_with(registers_), 1));
    const Index resident =
        std::min({with_registers, gpu.most_warps / warps,
                  device_.usable_local_bytes() / std::max<Index>(local, 1), gpu.most_groups});
    if (threads.count() > device_.max_group || local > device_.usable_local_bytes() ||
        (resident == 0 && estimate != Estimate::spilling) || (is_paced && resident > 1)) {
      return std::nullopt;
    }
    const Index together = std::max<Index>(resident, 1);
    const Index tiles = ceil_div(extents_[axis_y], shape.rows) *
                        ceil_div(extents_[axis_z], shape.columns * shape.width) * extents_[axis_w];
    const auto real = [](Index value) { return static_cast<double>(value); };
    const double area = real(extents_[axis_y] * extents_[axis_z] * extents_[axis_w]);
    const Index busy = is_paced ? ceil_div(warps, gpu.schedulers) * gpu.schedulers : warps;
    const double computed = real(tiles * busy * gpu.warp * shape.rows_each * shape.width) / area;
    const double loaded =
        real(threads.count() * shape.rows_each) / real(shape.rows * shape.columns);

    // Halos mostly hit the cache. Short rows waste sectors, the more so if they split cache lines,
    // though less for a light stencil that copies ahead. Few loads in flight waste time.
    const Index row_bytes = shape.columns * shape.width * point_bytes_;
    const bool splits_lines =
        row_bytes % gpu.line_bytes != 0 && row_bytes < extents_[axis_z] * point_bytes_;
    const double wasted = (!splits_lines               ? 16
                           : shape.unrolled_planes > 0 ? 28
                                                       : 40) /
                          real(row_bytes);
    const double in_flight =
        load_.read_bytes *
        real(planes_in_flight_ * together * threads.count() * shape.rows_each * shape.width);
    const double memory =
        std::max((load_.read_bytes * (1 + 0.25 * (loaded - 1)) +
                  0.25 * load_.shared_bytes * loaded + load_.written_bytes) *
                     (1 + wasted),
                 load_.read_bytes * computed * gpu.bytes_in_flight / std::max(in_flight, 1.0));
    const double arithmetic =
        instructions_ * computed /
        (is_paced ? gpu.paced_instructions_per_byte : gpu.instructions_per_byte) *
        (1 + real(idle_warps_ * gpu.schedulers) / real(together * busy)) *
        (resident == 0 ? real(warps * registers_) / real(gpu.most_registers + 1) : 1);
    const double power = is_paced ? 8 : 3;  // how well the two overlap
    const double each = std::pow(std::pow(memory, power) + std::pow(arithmetic, power), 1 / power);

    std::optional<CostedTile> best;
    const Index slots = together * device_.compute_units;
    for (Index waves = 1; waves <= (planes ? 1 : 8); ++waves) {
      const Index chunks = std::clamp<Index>(waves * slots / tiles, 1, extents_[axis_x]);
      shape.planes = planes.value_or(ceil_div(extents_[axis_x], chunks));
      const Index groups = tiles * ceil_div(extents_[axis_x], shape.planes);
      // Only paced groups end together. Another last wave costs about its share, plus a tail.
      const double whole = real(ceil_div(groups, slots));
      const double rounds = is_paced ? whole : (whole + real(groups) / real(slots)) / 2 + 0.1;
      const double cost = each * rounds * real(slots) / real(tiles) *
                          real(shape.planes + exchange_.timing.warm_up) * area;
      if (!best || cost < best->cost) best = {shape, cost};
    }
    return best;
  }

 private:
  LocalExchange exchange_;
  Workload load_;
  DeviceTraits device_;
  Shape extents_;
  Index registers_ = 0, local_bytes_ = 0, point_bytes_ = 4;
  Index copied_bytes_ = 0, planes_in_flight_ = 1;  // of a work-item
  Index spare_registers_ = 0;
  Index idle_warps_ = 1;  // of a scheduler, that halve its rate
  double instructions_ = 0;
};

// The multiples of `unit` that cut `extent` into about equal parts, up to `most`.
Shape even_cuts(Index extent, Index most, Index unit, std::optional<Index> wish) {
  if (wish) return {std::min(*wish, extent)};
  const Index units = ceil_div(extent, unit);
  Shape sizes;
  for (Index size = 1; size <= std::min(units, most / unit); ++size) {
    if (ceil_div(units, ceil_div(units, size)) == size)
      sizes.push_back(std::min(size * unit, extent));
  }
  return sizes;
}

bool runs_fit(const StencilPart& part, Index width, bool may_overhang) {
  const Index length = part.region.extents()[axis_z];
  return (length % width == 0 && part.pipeline.window.end[axis_z] % width == 0) ||
         (may_overhang && width <= length && runs_may_overhang(part.pipeline, part.region));
}

// Copies leave registers free, so in a light stencil two planes to a turn can halve the moves among
// them.
std::optional<CostedTile> best_tile(const StencilPart& part, const TileWishes& wishes,
                                    Index copied_planes, bool is_light, const Context& context) {
  const Shape extents = part.region.extents();
  const bool may_overhang = wishes.width || (has_padded_rows(part.pipeline, context.arrays) &&
                                             (copied_planes > 0 || !part.pipeline.wraps[axis_z]));
  // A wall is at the same row of every block only if tiles hold whole blocks.
  const bool has_wall_rows =
      std::ranges::count(wall_choices(part.pipeline), axis_y, &WallChoice::axis) > 0;
  const auto search = [&](StencilTile shape, Estimate estimate, std::optional<CostedTile>& best) {
    const GpuTileModel model(part, context, shape);
    for (const Index rows :
         even_cuts(extents[axis_y], 128, has_wall_rows ? shape.rows_each : 1, wishes.rows)) {
      for (const Index columns : even_cuts(ceil_div(extents[axis_z], shape.width), 512,
                                           model.runs_to_a_sector(), wishes.columns)) {
        shape.rows = rows;
        shape.columns = columns;
        const auto tile = model.cost(shape, wishes.planes, estimate);
        if (tile && (!best || tile->cost < best->cost)) best = tile;
      }
    }
  };
  std::optional<CostedTile> best;
  for (const Estimate estimate : {Estimate::fitting, Estimate::spilling}) {
    for (const Index width : {4, 2, 1}) {
      if (width > wishes.width.value_or(width) || !runs_fit(part, width, may_overhang)) continue;
      for (const Index rows_each : wishes.rows_each ? Shape{*wishes.rows_each} : Shape{1, 2, 4}) {
        StencilTile shape{.width = width,
                          .rows_each = extents[axis_y] == 1 ? 1 : rows_each,
                          .copied_planes = copied_planes};
        shape.unrolled_planes = is_light && copied_planes > 0 ? 2 : 0;
        search(shape, estimate, best);
      }
      if (wishes.width) break;
    }
    if (best) break;
  }
  // The finer estimate only cuts the grid again, since its costs compare with no other's.
  if (best && best->shape.unrolled_planes > 0 && extents[axis_y] > 1) {
    std::optional<CostedTile> paced =
        GpuTileModel(part, context, best->shape).cost(best->shape, wishes.planes, Estimate::paced);
    if (paced) {
      search(best->shape, Estimate::paced, paced);
      best->shape = paced->shape;
    }
  }
  return best;
}

}  // namespace

std::optional<CostedTile> cost_of_gpu_tile(const StencilPart& part, const StencilTile& shape,
                                           const Context& context) {
  if (!runs_fit(part, shape.width, true)) return std::nullopt;
  return GpuTileModel(part, context, shape).cost(shape, {}, Estimate::spilling);
}

std::optional<CostedTile> choose_gpu_tile(const StencilPart& part, const TileWishes& wishes,
                                          const Context& context) {
  constexpr Index most_light_inputs = 4, thin = 32;
  constexpr double most_light_ops = 1000;
  const bool is_light =
      std::ranges::count_if(part.pipeline.fields, &Field::is_input) <= most_light_inputs &&
      workload_of(part.pipeline, context.arrays).ops <= most_light_ops;
  const auto copying = [&](Index planes) {
    return best_tile(part, wishes, planes, is_light, context);
  };
  if (!context.device.has_async_copies()) return copying(0);
  if (wishes.copied_planes) return copying(*wishes.copied_planes);

  // The copies of many inputs would fill local memory, but a thin layer cannot hide its loads
  // otherwise. A 2-D grid has no halo rows, so it may have the room.
  const Shape extents = part.region.extents();
  const Shape& grid = part.pipeline.grid;
  const bool is_thin = extents[axis_x] < thin || extents[axis_y] < std::min(thin, grid[axis_y]) ||
                       extents[axis_z] < std::min(thin, grid[axis_z]);
  if (is_light || is_thin) return copying(2);
  const std::optional<CostedTile> plain = copying(0);
  const std::optional<CostedTile> copied = grid[axis_y] == 1 ? copying(2) : std::nullopt;
  return copied && (!plain || copied->cost < plain->cost) ? copied : plain;
}

}  // namespace tilewright::detail
