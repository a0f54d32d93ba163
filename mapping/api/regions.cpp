#include "mapping/api/regions.hpp"

#include <algorithm>

namespace tilewright {
namespace detail {
namespace {

void append(Intervals& intervals, Index begin, Index end) {
  if (!intervals.empty() && intervals.back().end == begin) {
    intervals.back().end = end;
  } else {
    intervals.push_back({begin, end});
  }
}

// Visits the view in storage order, in parts with no gaps, and says which of them start a run.
template <class Visit>
void for_each_run_part(const MappedGraph& graph, const NodePtr& view, Visit visit) {
  const Node* last_storage = nullptr;
  Index last_offset = 0, last_tile = unmapped;
  const auto gapless = [&](Index tile, const Stretch& part) {
    const bool continues =
        part.storage == last_storage && tile == last_tile && part.offset <= last_offset + 1;
    visit(tile, part, !continues);
    last_storage = part.storage;
    last_offset = part.offset + (part.length - 1) * part.stride;
    last_tile = tile;
  };
  for (const Stretch& stretch : in_storage_order(strips_of(view))) {
    for_each_tile(graph, stretch, [&](Index tile, const Stretch& part) {
      if (part.stride <= 1 || !is_on_a_tile(tile)) return gapless(tile, part);
      for (Index k = 0; k < part.length; ++k) {
        gapless(tile, {part.storage, part.offset + k * part.stride, 1,
                       part.position + k * part.step, 1, 1});
      }
    });
  }
}

}  // namespace

void for_each_tile(const MappedGraph& graph, Stretch rest,
                   const std::function<void(Index, const Stretch&)>& visit) {
  while (rest.length > 0) {
    const OwnedRun run = graph.run_at(*rest.storage, rest.offset);
    Stretch part = rest;
    if (rest.stride > 0)
      part.length = std::min(rest.length, ceil_div(run.end - rest.offset, rest.stride));
    visit(run.place, part);
    rest.offset += part.length * rest.stride;
    rest.position += part.length * rest.step;
    rest.length -= part.length;
  }
}

Spread spread_of_view(const MappedGraph& graph, const NodePtr& view) {
  if (const auto whole = as_projected(view); whole && whole->storage->size() == view->size()) {
    const Distribution pinned = graph.pinned(*whole->storage);
    if (count_unmapped(pinned) == 0) return pinned.spread();
  }
  Spread spread;
  std::map<Index, Index> held;
  for_each_run_part(graph, view, [&](Index tile, const Stretch& part, bool starts_run) {
    spread.peak = std::max(spread.peak, held[tile] += part.length);
    if (starts_run && is_on_a_tile(tile)) ++spread.runs;
  });
  held.erase(unmapped);
  held.erase(in_dram);
  spread.places = std::ssize(held);
  return spread;
}

}  // namespace detail

using namespace detail;

std::vector<Intervals> Graph::tile_mapping(const Tensor& view) const {
  const MappedGraph& graph = state_of(*this);
  const NodePtr& node = graph.view_of("tile_mapping", view);
  std::vector<Intervals> mapping(graph.target.tiles());
  std::vector<std::pair<Index, Interval>> parts;
  for (const auto& [storage, position, offset, stride, length] : strips_of(node)) {
    // Runs are found from their low ends, so a falling strip is walked backwards.
    const Index lowest = stride < 0 ? length - 1 : 0;
    const Stretch rising{storage.get(),     offset + lowest * stride, std::abs(stride),
                         position + lowest, stride < 0 ? -1 : 1,      length};
    parts.clear();
    for_each_tile(graph, rising, [&](Index tile, const Stretch& part) {
      const Index begin = part.step > 0 ? part.position : part.position - part.length + 1;
      if (is_on_a_tile(tile)) parts.push_back({tile, {begin, begin + part.length}});
    });
    if (stride < 0) std::ranges::reverse(parts);
    for (const auto& [tile, interval] : parts) append(mapping[tile], interval.begin, interval.end);
  }
  return mapping;
}

std::vector<std::vector<Intervals>> Graph::contiguous_regions(const Tensor& view) const {
  const MappedGraph& graph = state_of(*this);
  const NodePtr& node = graph.view_of("contiguous_regions", view);
  std::vector<std::vector<Intervals>> regions(graph.target.tiles());
  for_each_run_part(graph, node, [&](Index tile, const Stretch& part, bool starts_run) {
    if (!is_on_a_tile(tile)) return;
    if (starts_run) regions[tile].emplace_back();
    Intervals& run = regions[tile].back();
    if (part.step == 1) return append(run, part.position, part.position + part.length);
    for (Index k = 0; k < part.length; ++k) {
      append(run, part.position + k * part.step, part.position + k * part.step + 1);
    }
  });
  return regions;
}

}  // namespace tilewright
