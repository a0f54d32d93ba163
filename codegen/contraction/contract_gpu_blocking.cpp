// Picks the GPU form's tile and splits by a model of their time.
#include <algorithm>
#include <bit>
#include <limits>
#include <span>

#include "codegen/contraction/k_tile_loader.hpp"

namespace tilewright::detail {
namespace {

// No sum is one chain of more products than this.
constexpr Index longest_product_chain = 8192;
constexpr std::size_t most_offers = 6;

struct Shaped {
  Pair tile, item;
  Index k;
  double speed;  // as a share of the best one's, on a full device
};

// As measured on an H100.
constexpr Shaped portable_shapes[] = {
    {{128, 128}, {16, 8}, 16, 1.0}, {{128, 64}, {8, 8}, 16, 0.97}, {{64, 128}, {8, 8}, 16, 0.965},
    {{64, 64}, {8, 8}, 16, 0.96},   {{32, 128}, {8, 8}, 8, 0.8},   {{128, 32}, {8, 8}, 8, 0.8},
    {{32, 32}, {4, 4}, 16, 0.5},    {{16, 128}, {4, 4}, 8, 0.45},  {{128, 16}, {4, 4}, 8, 0.45},
    {{8, 256}, {8, 4}, 8, 0.35},    {{256, 8}, {4, 8}, 8, 0.35},   {{4, 256}, {4, 4}, 8, 0.2},
    {{256, 4}, {4, 4}, 8, 0.2},     {{16, 16}, {4, 4}, 16, 0.2}};

constexpr Shaped tensor_core_shapes[] = {
    {{128, 256}, {8, 16}, 64, 1.0}, {{128, 128}, {8, 16}, 32, 0.9}, {{64, 128}, {4, 16}, 32, 0.7},
    {{128, 64}, {8, 8}, 32, 0.7},   {{64, 64}, {4, 8}, 32, 0.5},    {{32, 32}, {2, 4}, 32, 0.2},
    {{16, 128}, {2, 8}, 32, 0.2}};

// Estimates. The sums of the first fill half of the registers.
constexpr Shaped f64_tensor_core_shapes[] = {{{128, 128}, {8, 8}, 16, 1.0},
                                             {{128, 64}, {8, 8}, 16, 0.9},
                                             {{64, 64}, {4, 8}, 16, 0.7},
                                             {{32, 32}, {2, 4}, 16, 0.3}};

std::span<const Shaped> shapes_for(std::optional<DType> tensor_type) {
  if (!tensor_type) return portable_shapes;
  if (tensor_type == f64) return f64_tensor_core_shapes;
  return tensor_core_shapes;
}

class GpuBlocker {
 public:
  GpuBlocker(const Contraction& contraction, std::optional<DType> tensor_type,
             const Context& context)
      : contraction_(contraction), tensor_type_(tensor_type), device_(context.device) {
    for (const int side : {0, 1}) {
      transposes_[side] = !tensor_type && runs_along_k(contraction, side, context.arrays);
    }
  }

  // Best first.
  [[nodiscard]] std::vector<Blocking> candidates(bool copies_async) const {
    std::multimap<double, Blocking> by_time;
    for (const Shaped& shape : shapes_for(tensor_type_)) {
      Blocking blocking{.tile = shape.tile,
                        .item = shape.item,
                        .k = shape.k * (has_bytes() ? 2 : 1),
                        .stages = copies_async ? 3 : 2,
                        .copies_async = copies_async,
                        .tensor_type = tensor_type_};
      // Deep k-tiles take too many registers, or too many addresses.
      if (!tensor_type_ && blocking.item[0] > 4 &&
          (!copies_async || (transposes_[0] && transposes_[1]))) {
        blocking.k = 8;
      }
      if (!fault_of(blocking).empty()) continue;
      blocking.splits = best_splits(blocking, shape.speed);
      by_time.emplace(time_of(blocking, shape.speed), blocking);
    }
    std::vector<Blocking> best;
    for (const auto& [time, blocking] : by_time) best.push_back(blocking);
    return best;
  }

  // Empty when the blocking can run.
  [[nodiscard]] std::string_view fault_of(const Blocking& blocking) const {
    const auto& [tile, item] = std::tie(blocking.tile, blocking.item);
    const DType stored = tensor_type_.value_or(contraction_.type());
    const Index element = has_bytes() ? size_of(i32) : size_of(contraction_.type());
    if (tensor_type_ &&
        (tile[0] < item[0] * 8 || tile[1] < item[1] * 4 || blocking.k * size_of(stored) < 64)) {
      return "tensor cores need a depth of 64 bytes, and 8 x 4 work-items in a tile";
    }
    if (item[0] < (tensor_type_ ? 2 : 4) || item[1] < 4)
      return "a work-item takes at least 4 x 4 sums";
    if (item[0] > tile[0] || item[1] > tile[1]) return "a work-item's sums exceed the tile";
    if (item[0] * item[1] * element > 512) return "a work-item's sums exceed its registers";
    if (blocking.group_size() > std::min<Index>(device_.max_group, 256)) {
      return "the tile needs too many work-items";
    }
    if ((tile[0] + tile[1]) * blocking.k > (has_bytes() ? 256 : 128) * blocking.group_size()) {
      return "the k-tiles are too large for so few work-items";
    }
    const Index room = device_.usable_local_bytes();
    if (local_bytes_of(blocking, stored) > room) {
      return "the k-tiles exceed local memory";
    }
    return "";
  }

  [[nodiscard]] Index k_tiles_of(const Blocking& blocking) const {
    return ceil_div(contraction_.k.size(), blocking.k);
  }

  [[nodiscard]] Index best_splits(Blocking blocking, double speed) const {
    const Index fewest = ceil_div(contraction_.k.size(), longest_product_chain);
    const Index most = std::min(k_tiles_of(blocking) / 4, fewest + 8 * device_.compute_units);
    std::pair<double, Index> best{1e300, fewest};
    for (blocking.splits = fewest; blocking.splits <= std::max(most, fewest); ++blocking.splits) {
      best = std::min(best, {time_of(blocking, speed), blocking.splits});
    }
    return best.second;
  }

 private:
  [[nodiscard]] bool has_bytes() const { return tensor_type_ && size_of(*tensor_type_) == 1; }

  // In the time that one compute unit takes for one product at its best.
  [[nodiscard]] double time_of(const Blocking& blocking, double speed) const {
    const auto real = [](Index value) { return static_cast<double>(value); };
    const Index tiles = ceil_div(contraction_.size(0), blocking.tile[0]) *
                        ceil_div(contraction_.size(1), blocking.tile[1]) *
                        contraction_.batch.size();
    const Index groups = ceil_div(tiles * blocking.splits, device_.compute_units);
    // Registers limit the groups that a unit runs at once, and a last wave is seldom spread evenly.
    const GpuTraits& gpu = device_.gpu;
    const Index registers = blocking.item[0] * blocking.item[1] > 64 ? 256 : 128;
    const Index items = gpu.registers_per_lane / registers * gpu.schedulers * gpu.warp;
    const Index at_once = std::max<Index>(items / blocking.group_size(), 1);
    const Index idle = groups > at_once ? floor_mod(-groups, at_once) : 0;
    const double turns = real(groups) + std::min(real(idle), real(at_once) / 2) * 0.7;
    const double warps_per_scheduler =
        real(groups * blocking.group_size()) / real(gpu.warp * gpu.schedulers);
    const double busy = std::min(1.0, 0.6 + warps_per_scheduler / 5);
    double cost = 1 / speed;
    for (const int side : {0, 1}) cost += transposes_[side] ? 6 / real(blocking.tile[1 - side]) : 0;
    const double rate = tensor_type_ ? gpu.tensor_core_speedup : 1;
    const double k = real(ceil_div(k_tiles_of(blocking), blocking.splits) * blocking.k) +
                     rate * real(blocking.item[0] * blocking.item[1]) / 8;
    const double time = turns * real(blocking.tile[0] * blocking.tile[1]) * k * cost / busy;
    if (blocking.splits == 1) return time;
    const Index partials = contraction_.nest.volume(false) * blocking.splits;
    return time + rate * (gpu.launch_products + gpu.products_per_partial_sum * real(partials) /
                                                    real(device_.compute_units));
  }

  const Contraction& contraction_;
  std::optional<DType> tensor_type_;
  const DeviceTraits& device_;
  std::array<bool, 2> transposes_{};  // whether a factor is turned on its way to local memory
};

// The parameters that make up a blocking's shape.
std::array<std::pair<const char*, Index*>, 6> parameters_of(Blocking& blocking) {
  return {{{"tile_rows", &blocking.tile[0]},
           {"tile_columns", &blocking.tile[1]},
           {"item_rows", &blocking.item[0]},
           {"item_columns", &blocking.item[1]},
           {"tile_depth", &blocking.k},
           {"stages", &blocking.stages}}};
}

}  // namespace

Index choose_splits(const Contraction& contraction, const Blocking& blocking, Index by_default,
                    Tunables& tunables) {
  const Index k_tiles = ceil_div(contraction.k.size(), blocking.k);
  const Index fewest = blocking.tensor_type && size_of(*blocking.tensor_type) == 1
                           ? ceil_div(k_tiles, longest_tensor_chain / blocking.k)
                           : 1;
  const Index wanted = tunables.choose_within(
      "depth_split", by_default, {ceil_div(by_default, 2), 2 * by_default}, fewest,
      std::numeric_limits<Index>::max(), "a longer sum of bytes could overflow");
  return ceil_div(k_tiles, ceil_div(k_tiles, wanted));
}

std::optional<Blocking> choose_gpu_blocking(const Contraction& contraction,
                                            std::optional<DType> tensor_type,
                                            const Context& context, Tunables& tunables) {
  const GpuBlocker blocker(contraction, tensor_type, context);
  const bool copies_async =
      context.device.has_async_copies() && tunables.choose("async_copies", 1, {0}) != 0;
  std::vector<Blocking> candidates = blocker.candidates(copies_async);
  if (candidates.empty()) return std::nullopt;
  candidates.resize(std::min(candidates.size(), most_offers));
  for (Blocking& candidate : candidates) {
    Choices choices{{"depth_split", candidate.splits}};
    for (const auto& [name, value] : parameters_of(candidate)) choices[name] = *value;
    tunables.offer(std::move(choices));
  }

  Blocking blocking = candidates.front();
  std::string_view fault;
  for (const auto& [name, value] : parameters_of(blocking)) {
    *value = tunables.choose(name, *value);
    if (value != &blocking.stages && !std::has_single_bit(static_cast<std::uint64_t>(*value))) {
      fault = "the GPU form's sizes are powers of two";
    }
  }
  if (fault.empty()) fault = blocker.fault_of(blocking);
  if (!fault.empty()) {
    blocking = candidates.front();
    for (const auto& [name, value] : parameters_of(blocking)) {
      if (tunables.given(name) != *value) tunables.refuse(name, fault, *value);
    }
  }
  tunables.offer({{"tile_depth", blocking.k * 2}});
  tunables.offer({{"stages", blocking.stages + 1}});
  const bool is_default = blocking.tile == candidates.front().tile;
  blocking.splits =
      choose_splits(contraction, blocking,
                    is_default ? blocking.splits : blocker.best_splits(blocking, 1), tunables);
  return blocking;
}

}  // namespace tilewright::detail
