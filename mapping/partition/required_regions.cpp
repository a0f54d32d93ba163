#include "mapping/partition/required_regions.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/base/error.hpp"
#include "graph/base/interrupt.hpp"
#include "graph/stage/carried.hpp"
#include "graph/stage/cloner.hpp"
#include "mapping/partition/owner_lookups.hpp"

namespace tilewright::detail {
namespace {

// A halo stays for as long as its buffer, so it is thin: this many elements, or a quarter.
constexpr Index thin_halo = 8;

bool is_thin_halo(const Box& grown, const Box& owned) {
  for (std::size_t axis = 0; axis < owned.rank(); ++axis) {
    const Index reach =
        std::max(owned.begin[axis] - grown.begin[axis], grown.end[axis] - owned.end[axis]);
    if (reach > std::max(thin_halo, (owned.end[axis] - owned.begin[axis]) / 4)) return false;
  }
  return true;
}

class RegionFinder {
 public:
  RegionFinder(const Plan& plan, Index place, const HaloLimit& limit, const BoxSampler& sampler)
      : plan_(plan), place_(place), limit_(limit), sampler_(sampler) {}

  void add(int position, const PlacedStage& placed) {
    check_interrupt();  // every search comes by here, for each plan that it costs
    const Stage& stage = placed.stage;
    const int buffer = stage.store.buffer;
    placed_ = &placed;
    if (placed.is_split) {
      const OwnedBoxes loops(placed.compute_owners, place_);
      for_each_sample(placed.compute_owners, loops, [&](const BoxSample& sample) {
        add_split(position, loops[sample.number], sample);
      });
      return;
    }
    if (place_ == 0 && product(plan_.buffers[buffer].shape) == 0) {
      // Nothing is stored, but a scatter must still report indices that are out of range.
      const Box none = Box::whole(plan_.buffers[buffer].shape);
      regions_.windows.push_back({.buffer = buffer, .box = none});
      add_piece({position, Box::whole(stage.extents), last_window(), none}, 0, {});
    }
    const OwnedBoxes& owned = held(buffer).owned;
    for_each_sample(plan_.distributions[buffer], owned, [&](const BoxSample& sample) {
      const Index k = sample.number;
      std::optional<Box> points = points_storing_in(placed, owned[k]);
      if (points)
        add_piece({position, std::move(*points), owned_window(buffer, k), owned[k]}, k, sample);
    });
  }

  // Whether each sample has windows of its own, or shares them as all that it stands for do.
  [[nodiscard]] bool is_sound() const { return is_sound_; }

  RequiredRegions finish() && {
    for (Window& window : regions_.windows)
      window.missing = merge_adjacent(std::move(window.missing));
    return std::move(regions_);
  }

 private:
  struct Held {
    Held(const Distribution& owners, Index place) : owned(owners, place) {}

    OwnedBoxes owned;
    std::map<Index, int> windows;  // [owned box]
    std::vector<int> copies;
  };

  template <class Visit>
  void for_each_sample(const Distribution& owners, const OwnedBoxes& boxes,
                       const Visit& visit) const {
    if (sampler_ && boxes.is_cyclic()) return sampler_(owners, boxes, visit);
    for (BoxSample one; one.number < boxes.size(); ++one.number) visit(one);
  }

  Held& held(int buffer) {
    return held_.try_emplace(buffer, plan_.distributions[buffer], place_).first->second;
  }

  [[nodiscard]] int last_window() const { return static_cast<int>(regions_.windows.size()) - 1; }

  int owned_window(int buffer, Index k) {
    Held& of = held(buffer);
    const auto [entry, is_new] = of.windows.try_emplace(k, last_window() + 1);
    if (is_new) regions_.windows.push_back({.buffer = buffer, .owned = k, .box = of.owned[k]});
    return entry->second;
  }

  // The partial results' axes are the slots, of which a place has one, and then the parallel loops.
  void add_split(int position, const Box& points, const BoxSample& sample) {
    const Stage& stage = placed_->stage;
    const OwnedBoxes& owned = held(stage.store.buffer).owned;
    invariant(owned.size() > 0);
    if (owned.size() == 1) {
      return add_piece({position, points, owned_window(stage.store.buffer, 0), owned[0]}, 0,
                       sample);
    }
    Box results = owned[0];
    std::copy_n(points.begin.begin(), stage.parallel, results.begin.end() - stage.parallel);
    std::copy_n(points.end.begin(), stage.parallel, results.end.end() - stage.parallel);
    const Index k = owned.containing(results, 0).value_or(-1);
    invariant(k >= 0);
    add_piece({position, points, owned_window(stage.store.buffer, k), owned[k]}, k, sample);
  }

  void add_piece(StagePiece&& piece, Index likely_box, const BoxSample& sample) {
    const Stage& stage = placed_->stage;
    piece.count = sample.count;
    piece.loaded.assign(stage.body.size(), -1);
    for (std::size_t value = 0; value < stage.body.size(); ++value) {
      if (stage.body[value].op != Op::load) continue;
      const Access& load = stage.body[value].access;
      if (rereads(load, stage.store)) {
        piece.loaded[value] = piece.stored;
      } else if (stage.body[value].is_owners_only) {
        if (held(load.buffer).owned.size() > 0) piece.loaded[value] = owned_window(load.buffer, 0);
      } else if (const auto box = reach_of(load, stage, piece.points, plan_)) {
        piece.loaded[value] = window_for(load, *box, likely_box, sample);
      }
    }
    regions_.pieces.push_back(std::move(piece));
  }

  int window_for(const Access& load, const Box& box, Index likely_box, const BoxSample& sample) {
    const int buffer = load.buffer;
    Held& of = held(buffer);
    if (const auto k = of.owned.containing(box, likely_box)) return owned_window(buffer, *k);
    for (Index step = 0; step < std::min<Index>(of.owned.size(), most_windows_tried); ++step) {
      const Index k = (likely_box + step) % of.owned.size();
      if (!fits_halo(buffer, k, box)) continue;
      const int window = owned_window(buffer, k);
      count_halo(regions_.windows[window], sample);
      extend(window, box, subtract(box, of.owned[k]));
      return window;
    }
    for (const int window :
         std::span(of.copies).last(std::min<std::size_t>(of.copies.size(), most_windows_tried))) {
      const Box& copied = regions_.windows[window].box;
      if (hull(copied, box).volume() > copied.volume() + box.volume()) continue;
      is_sound_ = is_sound_ && shares_alike(window, load, box, sample);
      extend(window, box, {box});
      return window;
    }
    regions_.windows.push_back(
        {.buffer = buffer, .box = box, .missing = {box}, .count = sample.count});
    if (sample.count > 1) makers_[last_window()] = {&placed_->compute_owners, sample};
    of.copies.push_back(last_window());
    return last_window();
  }

  // A sample's halo is that of all its boxes only if it lies on the sample's own box.
  void count_halo(Window& window, const BoxSample& sample) {
    if (sample.count == 1) {
      is_sound_ = is_sound_ && window.count == 1;
      return;
    }
    is_sound_ = is_sound_ && window.owned == sample.number &&
                sample.cells.volume() == sample.count &&
                plan_.distributions[window.buffer] == placed_->compute_owners;
    window.count = sample.count;
    window.cells = std::make_shared<const Box>(sample.cells);
  }

  // Whether every box that the sample stands for would reuse a copy just as the sample reuses this
  // one.
  [[nodiscard]] bool shares_alike(int window, const Access& load, const Box& box,
                                  const BoxSample& sample) const {
    const auto found = makers_.find(window);
    if (sample.count == 1 && found == makers_.end()) return true;
    const BoxSample* maker = found != makers_.end() ? &found->second.second : nullptr;
    if (maker != nullptr && *found->second.first != placed_->compute_owners) return false;
    if (maker != nullptr && maker->number == sample.number) return true;
    Index count = 1;
    for (std::size_t axis = 0; axis < sample.counts.size(); ++axis) {
      if (sample.counts[axis] == 1 || !uses_loop(load, placed_->projection.value()[axis].source))
        continue;
      if (maker == nullptr || maker->cells.begin[axis] != sample.cells.begin[axis]) return false;
      count *= sample.counts[axis];
    }
    return regions_.windows[window].count == count && regions_.windows[window].box.contains(box);
  }

  bool fits_halo(int buffer, Index k, const Box& box) {
    if (const Box* limit = limit_ ? limit_(buffer, static_cast<int>(k)) : nullptr)
      return limit->contains(box);
    const Held& of = held(buffer);
    const Box& owned = of.owned[k];
    if (!is_thin_halo(box, owned)) return false;
    const auto window = of.windows.find(k);
    const Box& now = window == of.windows.end() ? owned : regions_.windows[window->second].box;
    return hull(now, box).volume() - now.volume() <= box.volume();
  }

  void extend(int index, const Box& box, std::vector<Box> lacking) {
    Window& window = regions_.windows[index];
    window.box = hull(window.box, box);
    lacking = subtract_all(std::move(lacking), window.missing);
    window.missing.insert(window.missing.end(), lacking.begin(), lacking.end());
  }

  const Plan& plan_;
  Index place_;
  const HaloLimit& limit_;
  const BoxSampler& sampler_;
  const PlacedStage* placed_ = nullptr;  // that is being added
  std::unordered_map<int, Held> held_;
  std::map<int, std::pair<const Distribution*, BoxSample>> makers_;  // [copy that stands for many]
  bool is_sound_ = true;
  RequiredRegions regions_;
};

}  // namespace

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
  if (points && !store.guard.always()) points = store.guard.narrow(*points);
  if (points && placed.stage.has_serial_loops() && !placed.stage.combiner &&
      line_op_of(placed.stage.body) >= 0) {
    points->begin.back() = 0;  // whatever is stored needs the whole line
    points->end.back() = placed.stage.extents.back();
  }
  return points;
}

std::optional<Box> overwritten_by(const PlacedStage& placed, const Plan& plan) {
  const Stage& stage = placed.stage;
  const Shape& shape = plan.buffers[stage.store.buffer].shape;
  if (placed.is_split) return Box::whole(shape);
  return touched_box(stage.store, shape, Box::whole(stage.extents));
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

RequiredRegions required_regions_of(const Plan& plan, const Phase& phase, Index place,
                                    const HaloLimit& limit) {
  const BoxSampler none;
  RegionFinder finder(plan, place, limit, none);
  for (int position = 0; std::cmp_less(position, phase.size()); ++position) {
    finder.add(position, phase[position]);
  }
  return std::move(finder).finish();
}

std::optional<RequiredRegions> sampled_regions_of(const Plan& plan, const Phase& phase, Index place,
                                                  const BoxSampler& sampler) {
  const HaloLimit none;
  RegionFinder finder(plan, place, none, sampler);
  for (int position = 0; std::cmp_less(position, phase.size()); ++position) {
    finder.add(position, phase[position]);
    if (!finder.is_sound()) return std::nullopt;
  }
  return std::move(finder).finish();
}

}  // namespace tilewright::detail
