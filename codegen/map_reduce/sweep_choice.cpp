// Picks the nests that are swept, and their runs.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "codegen/map_reduce/sweep.hpp"
#include "codegen/map_reduce/tiling.hpp"
#include "codegen/nest/neighbourhoods.hpp"
#include "codegen/nest/run_work.hpp"

namespace tilewright::detail {
namespace {

constexpr double cached_ops = 2400;  // a longer kernel waits for its instructions

bool suits_sweep(const Nest& nest, const std::vector<int>& live) {
  return nest.loops() > 0 && std::ranges::count(nest.is_reduced, true) == 0 &&
         !has_loops(nest.body.values()) &&
         std::ranges::none_of(nest.stores,
                              [](const Store& store) {
                                return store.adds || store.once || has_data(store.access);
                              }) &&
         std::ranges::none_of(live, [&](int at) {
           const Value& value = nest.body[at];
           return value.op == Op::checked || value.op == Op::reduce || has_data(value.access);
         });
}

Index span_along(const std::vector<Neighbourhood>& around, int loop) {
  Index most = 0;
  for (const Neighbourhood& one : around) {
    const auto [low, high] = std::ranges::minmax(
        one.offsets | std::views::transform([&](const Shape& offset) { return offset[loop]; }));
    most = std::max(most, high - low);
  }
  return most;
}

bool asks_for_another_form(const Tunables& tunables) {
  constexpr std::array of_others{"register_blocks", "blocks_in_turn", "vector_width", "sort_loops",
                                 "inner_loop",      "parallel_loops", "box_points"};
  return std::ranges::any_of(of_others,
                             [&](const char* name) { return tunables.given(name).has_value(); });
}

struct Direction {
  int loop;
  double ops;  // for each point
};

// Along the last loop, loads are vectors. Another must spare some arithmetic to make up for that.
Direction best_direction(const Nest& nest, const std::vector<int>& live,
                         const std::vector<Neighbourhood>& around) {
  const auto along = [&](int loop) {
    return Direction{loop, std::max(ops_in_run(nest.body.values(), live, nest.extents, loop), 1.0)};
  };
  const Direction last = along(nest.loops() - 1);
  const int widest = std::ranges::max(std::views::iota(0, nest.loops()), {},
                                      [&](int loop) { return span_along(around, loop); });
  if (span_along(around, widest) <= span_along(around, last.loop)) return last;
  const Direction outer = along(widest);
  return outer.ops < 0.95 * last.ops && 4 * outer.ops <= cached_ops ? outer : last;
}

}  // namespace

std::optional<Sweep> choose_sweep(const Nest& nest, const Context& context, Tunables& tunables) {
  const DeviceTraits& device = context.device;
  if (device.kind != DeviceKind::gpu) return std::nullopt;
  const std::vector<int> live = nest.live_values();
  const Index points = product(nest.extents);
  const bool is_long = points >= fewest_swept_points && is_long_formula(nest.body.values(), live);
  if ((!is_long && !tunables.given("sweep")) || !suits_sweep(nest, live)) return std::nullopt;

  const std::vector<Neighbourhood> around = neighbourhoods_of(nest, context.arrays);
  const auto [loop, ops] = best_direction(nest, live, around);
  const bool is_last = loop == nest.loops() - 1;
  const bool divides =
      std::ranges::any_of(live, [&](int at) { return is_long_division(nest.body, at); });
  const auto bytes = static_cast<double>(compulsory_bytes(nest, context.arrays));
  const bool pays =
      is_long && span_along(around, loop) > 0 && (divides || !is_last) &&
      ops * static_cast<double>(points) > device.gpu.instructions_per_byte / 4 * bytes &&
      !transposes(nest, context.arrays) && !asks_for_another_form(tunables);
  if (tunables.choose("sweep", pays ? 1 : 0, {0}) == 0) return std::nullopt;

  const Index extent = nest.extents[loop], cached = floor_power(std::llround(cached_ops / ops));
  // A run that moves back along the last loop has no vectors.
  const Index usual = std::min<Index>(cached, is_last && extent % 8 != 0 ? 4 : 8);
  const Index run = tunables.choose_within("unroll", usual, {usual / 2}, 1,
                                           std::min(floor_power(extent), 2 * cached),
                                           "the loop is shorter, or the kernel would be too long");
  return Sweep{loop, run, choose_group_size(device, tunables, 4 * device.gpu.warp),
               divides && context.is_exact && device.has_ptx() && device.compute_capability >= 80};
}

}  // namespace tilewright::detail
