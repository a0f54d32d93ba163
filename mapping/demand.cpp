#include "mapping/demand.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/error.hpp"

namespace tilewright::detail {
namespace {

// A halo stays for as long as its buffer, so it is thin: this many elements, or a quarter.
constexpr Index thin_halo = 8;
// A fragmented place has thousands of boxes. A load looks for room in no more than this many.
constexpr int most_tried = 16;

bool is_thin_halo(const Box& grown, const Box& owned) {
  for (std::size_t axis = 0; axis < owned.rank(); ++axis) {
    const Index reach =
        std::max(owned.begin[axis] - grown.begin[axis], grown.end[axis] - owned.end[axis]);
    if (reach > std::max(thin_halo, (owned.end[axis] - owned.begin[axis]) / 4)) return false;
  }
  return true;
}

class DemandFinder {
 public:
  DemandFinder(const Plan& plan, Index place, const HaloLimit& limit)
      : plan_(plan), place_(place), limit_(limit) {}

  void add(int position, const PlacedStage& placed) {
    const Stage& stage = placed.stage;
    const int buffer = stage.store.buffer;
    if (placed.is_split) {
      for (const Box& points : placed.lead.owned(place_)) add_split(position, stage, points);
      return;
    }
    if (place_ == 0 && product(plan_.buffers[buffer].shape) == 0) {
      // Nothing is stored, but a scatter's indices are still at fault.
      const Box none = Box::whole(plan_.buffers[buffer].shape);
      demand_.windows.push_back({.buffer = buffer, .box = none});
      add_run(stage, {position, Box::whole(stage.extents), last_window(), none}, 0);
    }
    const std::vector<Box>& owned = held(buffer).owned;
    for (int k = 0; std::cmp_less(k, owned.size()); ++k) {
      const std::optional<Box> points = points_storing_in(placed, owned[k]);
      if (points) add_run(stage, {position, *points, owned_window(buffer, k), owned[k]}, k);
    }
  }

  Demand finish() && {
    for (Window& window : demand_.windows)
      window.missing = merge_adjacent(std::move(window.missing));
    return std::move(demand_);
  }

 private:
  struct Held {
    std::vector<Box> owned;
    std::vector<int> windows;  // [owned box], or -1
    std::vector<int> copies;
  };

  Held& held(int buffer) {
    const auto [entry, is_new] = held_.try_emplace(buffer);
    if (is_new) {
      entry->second.owned = plan_.distributions[buffer].owned(place_);
      entry->second.windows.assign(entry->second.owned.size(), -1);
    }
    return entry->second;
  }

  [[nodiscard]] int last_window() const { return static_cast<int>(demand_.windows.size()) - 1; }

  int owned_window(int buffer, int k) {
    Held& of = held(buffer);
    if (of.windows[k] < 0) {
      demand_.windows.push_back({.buffer = buffer, .owned = k, .box = of.owned[k]});
      of.windows[k] = last_window();
    }
    return of.windows[k];
  }

  // The partial results' axes are the slots, of which a place has one, and then the parallel loops.
  void add_split(int position, const Stage& stage, const Box& points) {
    const std::vector<Box>& owned = held(stage.store.buffer).owned;
    const auto holds_results = [&](Box box) {
      const Box all = box;
      std::copy_n(points.begin.begin(), stage.parallel, box.begin.end() - stage.parallel);
      std::copy_n(points.end.begin(), stage.parallel, box.end.end() - stage.parallel);
      return all.contains(box);
    };
    const auto box = std::ranges::find_if(owned, holds_results);
    invariant(box != owned.end());
    const int k = static_cast<int>(box - owned.begin());
    add_run(stage, {position, points, owned_window(stage.store.buffer, k), *box}, k);
  }

  void add_run(const Stage& stage, Run run, int likely_box) {
    run.loaded.assign(stage.body.size(), -1);
    for (std::size_t value = 0; value < stage.body.size(); ++value) {
      if (stage.body[value].op != Op::load) continue;
      const Access& load = stage.body[value].access;
      if (rereads(load, stage.store)) {
        run.loaded[value] = run.stored;
      } else if (const auto box = footprint(load, plan_.buffers[load.buffer].shape, run.points)) {
        run.loaded[value] = window_for(load.buffer, *box, likely_box);
      }
    }
    demand_.runs.push_back(std::move(run));
  }

  int window_for(int buffer, const Box& box, int likely_box) {
    Held& of = held(buffer);
    const int count = static_cast<int>(of.owned.size());
    const bool may_own = count <= most_tried || owns_corner(buffer, box);
    for (int step = 0; may_own && step < count; ++step) {
      const int k = (likely_box + step) % count;
      if (of.owned[k].contains(box)) return owned_window(buffer, k);
    }
    for (int step = 0; step < std::min(count, most_tried); ++step) {
      const int k = (likely_box + step) % count;
      if (!fits_halo(buffer, k, box)) continue;
      const int window = owned_window(buffer, k);
      extend(window, box, subtract(box, of.owned[k]));
      return window;
    }
    for (const int window :
         std::span(of.copies).last(std::min<std::size_t>(of.copies.size(), most_tried))) {
      const Box& copied = demand_.windows[window].box;
      if (hull(copied, box).volume() > copied.volume() + box.volume()) continue;
      extend(window, box, {box});
      return window;
    }
    demand_.windows.push_back({.buffer = buffer, .box = box, .missing = {box}});
    of.copies.push_back(last_window());
    return last_window();
  }

  [[nodiscard]] bool owns_corner(int buffer, const Box& box) const {
    const Distribution& owners = plan_.distributions[buffer];
    return owners.run_at(offset_of(owners.shape(), box.begin)).place == place_;
  }

  bool fits_halo(int buffer, int k, const Box& box) {
    if (const Box* limit = limit_ ? limit_(buffer, k) : nullptr) return limit->contains(box);
    const Held& of = held(buffer);
    if (!is_thin_halo(box, of.owned[k])) return false;
    const Box& now = of.windows[k] < 0 ? of.owned[k] : demand_.windows[of.windows[k]].box;
    return hull(now, box).volume() - now.volume() <= box.volume();
  }

  void extend(int index, const Box& box, std::vector<Box> lacking) {
    Window& window = demand_.windows[index];
    window.box = hull(window.box, box);
    lacking = subtract_all(std::move(lacking), window.missing);
    window.missing.insert(window.missing.end(), lacking.begin(), lacking.end());
  }

  const Plan& plan_;
  Index place_;
  const HaloLimit& limit_;
  std::unordered_map<int, Held> held_;
  Demand demand_;
};

}  // namespace

std::optional<Box> footprint(const Access& access, const Shape& buffer, const Box& points) {
  const std::optional<Box> loading = access.guard.always() ? points : access.guard.narrow(points);
  if (!loading) return std::nullopt;
  Box box = Box::whole(buffer);
  for (std::size_t axis = 0; axis < buffer.size(); ++axis) {
    const Bounds bounds = access.guard.bounds_in_narrowed(access.index[axis], *loading);
    box.begin[axis] = std::max<Index>(bounds.min, 0);
    box.end[axis] = std::min(bounds.max + 1, buffer[axis]);
  }
  return box.empty() ? std::nullopt : std::optional(std::move(box));
}

std::optional<Box> points_storing_in(const PlacedStage& placed, const Box& kept) {
  const Access& store = placed.stage.store;
  std::optional<Box> points = Box::whole(placed.stage.extents);
  if (placed.projection) {
    points = preimage(kept, *placed.projection, *points);
  } else {
    Guard guard = store.guard;
    for (std::size_t axis = 0; axis < kept.rank(); ++axis) {
      guard.require_within(store.index[axis], kept.begin[axis], kept.end[axis]);
    }
    points = guard.narrow(*points);
  }
  return points && !store.guard.always() ? store.guard.narrow(*points) : points;
}

std::optional<Box> overwritten_by(const PlacedStage& placed, const Plan& plan) {
  const Stage& stage = placed.stage;
  const Shape& shape = plan.buffers[stage.store.buffer].shape;
  if (placed.is_split) return Box::whole(shape);
  return footprint(stage.store, shape, Box::whole(stage.extents));
}

std::vector<Box> subtract_all(std::vector<Box> boxes, const std::vector<Box>& holes) {
  for (const Box& hole : holes) {
    if (std::ranges::none_of(boxes, [&](const Box& box) { return intersects(box, hole); }))
      continue;
    std::vector<Box> rest;
    for (const Box& box : boxes) {
      for (Box& part : subtract(box, hole)) rest.push_back(std::move(part));
    }
    boxes = std::move(rest);
  }
  return boxes;
}

Demand demand_of(const Plan& plan, const Phase& phase, Index place, const HaloLimit& limit) {
  DemandFinder finder(plan, place, limit);
  for (int position = 0; std::cmp_less(position, phase.size()); ++position) {
    finder.add(position, phase[position]);
  }
  return std::move(finder).finish();
}

}  // namespace tilewright::detail
