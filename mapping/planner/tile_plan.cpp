#include "mapping/planner/tile_plan.hpp"

#include <fmt/format.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "graph/base/error.hpp"
#include "mapping/layout/block_shapes.hpp"
#include "mapping/network/rough_cost.hpp"
#include "mapping/network/spill.hpp"
#include "mapping/planner/program_search.hpp"

namespace tilewright {
namespace detail {
namespace {

// The caller holds the cache's lock. While a thread waits for the search's tasks, TBB may give it
// others, and one of the user's could ask for this plan and deadlock. Isolation prevents that.
TilePlan plan_on(const MappedGraph& graph, const Hardware& hardware) {
  ++graph.compiled->searches;
  return tbb::this_task_arena::isolate([&] { return search_plan(graph, hardware); });
}

std::string step_text(const Plan& plan, const Fullness& at) {
  if (at.block < 0) return "before any step, for variables and constants alone";
  const std::string where = fmt::format("at block {}, phase {} of the plan", at.block, at.phase);
  for (const Phase& phase : std::span(plan.blocks[at.block]).subspan(at.phase)) {
    for (const PlacedStage& placed : phase) {
      const Buffer& stored = plan.buffers[placed.stage.store.buffer];
      if (stored.storage) return fmt::format("{}, on the way to '{}'", where, stored.name);
    }
  }
  return where;
}

std::string peak_tensors_text(const TilePlan& found) {
  constexpr std::size_t most = 3;
  std::vector<std::string> largest;
  for (const Holding& held : holdings(found.cost, lifetimes_of(found.plan), found.fullest)) {
    if (largest.size() == most) break;
    largest.push_back(fmt::format("{}'{}' ({} bytes)", held.owned_bytes == 0 ? "a copy of " : "",
                                  label_of(found.plan.buffers[held.buffer]), held.bytes()));
  }
  return fmt::format("{}", fmt::join(largest, ", "));
}

// Whether the fullest tile overflows with a copy of all of one tensor, as it would among more
// tiles.
bool copies_too_much_whole(const TilePlan& found, Index capacity) {
  return std::ranges::any_of(holdings(found.cost, lifetimes_of(found.plan), found.fullest),
                             [&](const Holding& held) {
                               const Buffer& array = found.plan.buffers[held.buffer];
                               return held.exchange_bytes > capacity &&
                                      held.bytes() >= product(array.shape) * size_of(array.dtype);
                             });
}

// It says that a count of devices "would do" only after it has found a plan that fits them.
std::string remedy_text(const MappedGraph& graph, const TilePlan& found) {
  constexpr int attempts = 4;
  constexpr double most_tiles = 4e6, most_work = 1e7;  // more would take minutes
  Index needed = found.fullest.bytes;
  Hardware larger = hardware_of(graph.target);
  constexpr std::string_view cut_it =
      "One tile holds all of a line that is sorted or transformed, and a slice of a scatter's "
      "indices or of what it looks up in; cut that step into shorter ones";
  if (graph.mappings.empty() && copies_too_much_whole(found, larger.core.bytes))
    return std::string(cut_it);
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const double devices =
        std::ceil(static_cast<double>(larger.devices) * static_cast<double>(needed) /
                  static_cast<double>(larger.core.bytes));
    if (devices * static_cast<double>(larger.tiles_per_device) > most_tiles)
      return fmt::format("It would take about {:.0f} devices", devices);
    // With room for the variables, the search would also slice all that is too large.
    if (found.work * devices > most_work * static_cast<double>(larger.devices)) {
      const double with_slices =
          std::ceil(2 * stored_bytes(found.plan.buffers) /
                    static_cast<double>(larger.core.bytes * larger.tiles_per_device));
      return fmt::format("Make it smaller, as by its batch, or try {:.0f} devices or more",
                         with_slices > static_cast<double>(larger.devices)
                             ? std::min(with_slices, devices)
                             : devices);
    }
    larger.devices = static_cast<Index>(devices);
    const Index before = std::exchange(needed, plan_on(graph, larger).fullest.bytes);
    if (needed <= larger.core.bytes) return fmt::format("{} devices would do", larger.devices);
    if (needed > before - before / 100) break;
  }
  if (graph.mappings.empty())
    return fmt::format("It does not fit {} devices either. {}", larger.devices, cut_it);
  return fmt::format(
      "It does not fit {} devices either; map less to the fullest tiles, or leave more unmapped",
      larger.devices);
}

}  // namespace

std::shared_ptr<const TilePlan> plan_on_tiles(const Graph& graph) {
  const MappedGraph& state = state_of(graph);
  PlanCache& cache = *state.compiled;
  const std::lock_guard lock(cache.mutex);
  if (!cache.plan) {
    cache.plan = std::make_shared<const TilePlan>(plan_on(state, hardware_of(state.target)));
  }
  return cache.plan;
}

Places places_of(const Plan& plan) {
  std::map<std::uint64_t, Distribution> stored;
  for (std::size_t buffer = 0; buffer < plan.buffers.size(); ++buffer) {
    if (const NodePtr& storage = plan.buffers[buffer].storage)
      stored[storage->serial] = plan.distributions[buffer];
  }
  const auto by_default = [tiles = plan.places](const Shape& shape, DType) {
    return even_blocks(shape, tiles);
  };
  const auto of_storage = [stored = std::move(stored), by_default](const NodePtr& storage) {
    const auto found = stored.find(storage->serial);
    return found != stored.end() ? found->second : by_default(storage->shape, storage->dtype);
  };
  return {.count = plan.places, .of_storage = of_storage, .by_default = by_default};
}

std::string shortfall_text(const Graph& graph) {
  const std::shared_ptr<const TilePlan> found = plan_on_tiles(graph);
  const MappedGraph& state = state_of(graph);
  PlanCache& cache = *state.compiled;
  const std::lock_guard lock(cache.mutex);
  if (cache.shortfall.empty()) {
    cache.shortfall =
        fmt::format("It is {} bytes over, {}. {}", found->score.overflow,
                    step_text(found->plan, found->fullest), remedy_text(state, *found));
  }
  return cache.shortfall;
}

}  // namespace detail

void auto_map(Graph& graph) {
  using namespace detail;
  const std::shared_ptr<const TilePlan> found = plan_on_tiles(graph);
  if (found->score.overflow > 0) {
    fail(
        "auto_map: nothing fits '{}': in the best plan tile {} needs {} bytes and has {}; the "
        "largest tensors there are {}. {}",
        hardware_of(graph.target()).name, found->fullest.tile, found->fullest.bytes,
        graph.target().bytes_per_tile(), peak_tensors_text(*found), shortfall_text(graph));
  }
  MappedGraph& state = state_of(graph);
  for (int buffer = 0; buffer < std::ssize(found->plan.buffers); ++buffer) {
    const NodePtr& storage = found->plan.buffers[buffer].storage;
    if (!storage) continue;
    state.edit(storage).set_all(placement_of(found->plan, buffer));
    state.mappings.at(storage->serial).reason = found->reasons.at(buffer);
  }
}

}  // namespace tilewright
