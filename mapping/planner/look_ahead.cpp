#include "mapping/planner/look_ahead.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <span>

#include "mapping/layout/block_shapes.hpp"
#include "mapping/network/chain.hpp"
#include "mapping/network/rough_cost.hpp"
#include "mapping/partition/alignment.hpp"
#include "mapping/partition/lookups.hpp"
#include "mapping/search/reduction_estimate.hpp"
#include "mapping/search/sub_plan.hpp"
#include "mapping/search/tilings.hpp"

namespace tilewright::detail {
namespace {

// The cost model's time grows with the tiles. All layers share this many, once for each layout.
constexpr Index tiles_to_cost = 200'000, most_result_layouts = 8;

// Each product, with the stages up to the next. Those before the first come first.
std::vector<std::span<const Stage>> windows_of(const std::vector<Stage>& block) {
  std::vector<std::span<const Stage>> windows;
  for (auto begin = block.begin(); begin != block.end();) {
    const auto end = std::find_if(begin + 1, block.end(), sums_products);
    windows.emplace_back(std::exchange(begin, end), end);
  }
  return windows;
}

PhaseKey key_of_stages(const SubPlan& part) {
  Phase phase;
  for (const Stage& stage : part.stages) phase.push_back({stage});
  PhaseKey key = key_of({part.plan, phase}, [](const Distribution& one) {
    return one ? static_cast<Index>(one.hash()) : 0;
  });
  for (const Buffer& buffer : part.plan.buffers)
    key.insert(key.end(), buffer.shape.begin(), buffer.shape.end());
  return key;
}

Index different_products(const Lowered& lowered) {
  std::set<PhaseKey> keys;
  Index products = 0;
  for (const std::vector<Stage>& block : lowered.blocks) {
    for (const std::span<const Stage> window : windows_of(block)) {
      if (!sums_products(window.front())) continue;
      ++products;
      keys.insert(key_of_stages({{window.begin(), window.end()}, lowered.buffers, 1}));
    }
  }
  return products > 1 ? std::ssize(keys) : 0;
}

}  // namespace

struct LookAhead::Window {
  SubPlan part;
  Index taken;

  [[nodiscard]] const Stage& product() const { return part.stages.front(); }
  [[nodiscard]] int result() const { return product().store.buffer; }

  [[nodiscard]] Plan partitioned(const Partition& partition, const Distribution& results) const {
    Layouts given = part.plan.distributions;
    if (results) given[result()] = results;
    return partition({part.plan.buffers, {part.stages}}, std::move(given), taken);
  }

  // Layouts for weights are found without looking ahead, since they hardly depend on it.
  [[nodiscard]] bool is_worth_a_look() const {
    const auto is_free = [&](int buffer) {
      return part.plan.buffers[buffer].storage && !part.plan.distributions[buffer];
    };
    const auto loads_free = [&](const Value& v) {
      return v.op == Op::load && is_free(v.access.buffer);
    };
    const auto stores_free = [&](const Stage& stage) { return is_free(stage.store.buffer); };
    return sums_products(product()) && !part.plan.distributions[result()] &&
           !part.plan.buffers[result()].is_off_chip() &&
           (std::ranges::none_of(product().body, loads_free) ||
            std::ranges::any_of(part.stages, stores_free));
  }

  [[nodiscard]] std::vector<Distribution> layouts(const Hardware& hardware) const {
    const Buffer& array = part.plan.buffers[result()];
    const std::optional<Projection> store = as_projection(product().store.index);
    const Index results = detail::product(array.shape);
    if (!store || results != detail::product({product().extents.begin(),
                                              product().extents.begin() + product().parallel}))
      return {};
    std::vector<Distribution> found;
    const auto add = [&](const Distribution& layout) {
      const Index fair = std::max(2 * ceil_div(results, hardware.tiles()),
                                  hardware.core.bytes / 32 / size_of(array.dtype));
      const auto is_same = [&](const Distribution& other) { return are_same(layout, other); };
      if (layout && layout.spread().peak <= fair && std::ranges::none_of(found, is_same))
        found.push_back(layout);
    };
    const Index room = std::max(hardware.core.bytes - taken, hardware.core.bytes / 32);
    for (const ReductionSplit& split :
         estimate_splits({&product(), 1}, part.plan, hardware, room)) {
      if (!split.loops || std::ssize(found) >= most_result_layouts) continue;
      add(shared_among(split.loops, array.shape, *store).value_or(Distribution()));
      if (found.size() != 1) continue;
      add(even_blocks(array.shape, hardware.tiles()));
      const auto reduces = [](const Stage& stage) { return stage.combiner.has_value(); };
      std::vector<bool> is_last(array.shape.size());
      is_last.back() = true;
      if (std::ranges::any_of(std::span(part.stages).subspan(1), reduces))
        add(blocks_along_others(array.shape, is_last, hardware.tiles()));
    }
    return found;
  }
};

Distribution LookAhead::best_layout(const Window& window, Index candidates) {
  PhaseKey key = key_of_stages(window.part);
  key.insert(key.end(), {candidates, window.taken});
  const auto [entry, is_new] = known_.try_emplace(std::move(key));
  if (!is_new) return entry->second;
  const Plan plain = window.partitioned(partition_, {});
  double least = budget_.cost(plain).of_block(0).total();
  for (const Distribution& layout : window.layouts(budget_.hardware())) {
    if (are_same(layout, plain.distributions[window.result()])) continue;
    if (candidates-- == 0) break;
    const double cycles = budget_.cost(window.partitioned(partition_, layout)).of_block(0).total();
    if (cycles < least) std::tie(least, entry->second) = std::pair(cycles, layout);
  }
  return entry->second;
}

void LookAhead::place_results(const Lowered& lowered, Layouts& layouts, Index taken) {
  const Hardware& hardware = budget_.hardware();
  const Index products = different_products(lowered);
  // Routing makes each tile dearer, and even a few tiles have many messages.
  constexpr Index for_routes = 4, fewest_tiles = 256;
  const Index tiles =
      std::max(hardware.tiles(), fewest_tiles) * (hardware.fabric.has_routes() ? for_routes : 1);
  if (products == 0 || tiles_to_cost < 2 * products * tiles) return;
  const Index candidates = std::min(tiles_to_cost / (products * tiles) - 1, most_result_layouts);
  const std::vector<bool> is_shared = shared_buffers(lowered);
  Layouts so_far = layouts;
  for (const std::vector<Stage>& block : lowered.blocks) {
    const BlockUses uses(block, is_shared);
    std::vector<double> live(block.size() + 1);  // [position]: the bytes of temporaries on a tile
    for (const auto& [buffer, used] : uses.of_buffer) {
      if (lowered.buffers[buffer].is_off_chip()) continue;
      const double bytes =
          bytes_of(lowered.buffers[buffer]) / static_cast<double>(hardware.tiles());
      live[used.first()] += bytes;
      live[used.last() + 1] -= bytes;
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    if (std::ranges::max(live) > static_cast<double>(hardware.core.bytes)) continue;  // cannot fit
    for (const std::span<const Stage> stages : windows_of(block)) {
      Window window{{{stages.begin(), stages.end()}, lowered.buffers, hardware.tiles()}, taken};
      const std::vector<int>& originals = window.part.originals;
      for (std::size_t at = 0; at < originals.size(); ++at)
        window.part.plan.distributions[at] = so_far[originals[at]];
      // The partitioner counts what the product touches. Coarse steps keep layers alike.
      double others = live[stages.data() - block.data()];
      for_each_access(stages.front(), [&](const Access& access) {
        if (uses.of_buffer.contains(access.buffer) && !lowered.buffers[access.buffer].is_off_chip())
          others -=
              bytes_of(lowered.buffers[access.buffer]) / static_cast<double>(hardware.tiles());
      });
      const Index step = std::max<Index>(hardware.core.bytes / 32, 1);
      window.taken += std::max<Index>(static_cast<Index>(others), 0) / step * step;
      const Distribution best =
          window.is_worth_a_look() ? best_layout(window, candidates) : Distribution();
      if (best) layouts[originals[window.result()]] = best;
      const Plan plan = window.partitioned(partition_, best);
      for (std::size_t at = 0; at < originals.size(); ++at)
        so_far[originals[at]] = plan.distributions[at];
    }
  }
}

}  // namespace tilewright::detail
