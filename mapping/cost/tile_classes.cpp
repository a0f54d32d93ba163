// Sorts tiles into classes by looking along each axis of a grid once, not at each tile.
//
//     a b b b c     The largest grid of a phase is the frame. Parts of one of its axes are alike
//     d e e e f     when every stage touches the same things there, counted from the part's own
//     d e e X f     start. A class is one kind of part on each axis. A tile that owns anything laid
//     g h h h i     out another way, like X, is a class by itself.
#include <algorithm>
#include <numeric>
#include <string_view>
#include <unordered_map>

#include "mapping/cost/phase_context.hpp"
#include "mapping/partition/required_regions.hpp"
#include "mapping/partition/streams.hpp"

namespace tilewright::detail {
namespace {

constexpr Index most_neighbours = 32;  // along an axis; a part that reads from more is unique

// A grid's axis, seen from the axis of the frame that it follows.
struct Follower {
  std::size_t axis = 0;
  const Shape* cuts = nullptr;
  Index first_part = 0;  // of the frame

  [[nodiscard]] Index cut(Index part) const {
    return (*cuts)[std::clamp<Index>(part - first_part, 0, std::ssize(*cuts) - 1)];
  }
};
using Following = std::vector<Follower>;  // [axis of the frame]; empty for any other layout

struct FollowingStage {
  const PlacedStage* placed;
  Following following;
  std::vector<int> loops;  // [axis of the frame]
};

Index parts_of(const Distribution& distribution) {
  if (distribution.grid() == nullptr) return 0;
  Index parts = 1;
  for (const GridAxis& axis : distribution.grid()->axes) parts *= axis.block > 0 ? 0 : axis.parts;
  return parts;
}

// Whether no two of the loops meet in an index or a condition, even through other loops.
bool are_independent(const Stage& stage, const std::vector<int>& loops) {
  std::vector<int> group(stage.extents.size());
  std::iota(group.begin(), group.end(), 0);
  const auto join = [&](const IndexExpr& index) {
    int first = -1;
    index.for_each_leaf([&](const Atom& leaf) {
      if (leaf.kind != Atom::Kind::loop) return;
      if (first < 0) first = group[leaf.id];
      std::ranges::replace(group, int{group[leaf.id]}, first);
    });
  };
  const auto join_access = [&](const Access& access) {
    std::ranges::for_each(access.index, join);
    std::ranges::for_each(access.guard.conditions(), join);
  };
  join_access(stage.store);
  for (const Value& value : stage.body) {
    if (value.op == Op::load) join_access(value.access);
  }
  std::vector<int> groups;
  for (const int loop : loops) {
    if (loop >= 0) groups.push_back(group[loop]);
  }
  std::ranges::sort(groups);
  return std::ranges::adjacent_find(groups) == groups.end();
}

// A loop that moves along this axis of the stage's compute owners, or -1.
int loop_along(const PlacedStage& placed, std::size_t axis) {
  if (placed.projection) return (*placed.projection)[axis].source;
  const IndexExpr& index = placed.stage.store.index[axis];
  return index.is_constant() ? -1 : index.terms().front().atom->id;
}

class Classifier {
 public:
  Classifier(const std::vector<const Distribution*>& distributions, Index tiles)
      : in_frame_(tiles, -1), is_alone_(tiles) {
    const auto largest = std::ranges::max_element(
        distributions, {}, [](const Distribution* one) { return parts_of(*one); });
    if (largest != distributions.end() && parts_of(**largest) > 1) set_frame(*(*largest)->grid());
  }

  // Returns whether it follows the frame.
  bool add_buffer(int buffer, const Distribution& distribution) {
    const Following& following = buffers_[buffer] = follow(distribution);
    if (following.empty()) set_apart(distribution);
    return !following.empty();
  }

  void add_stages(const PhaseContext& context, const Phase& phase) {
    context_ = &context;
    is_stream_ = is_streamed(context.phase, context.plan);
    for (const PlacedStage& placed : phase) {
      const bool is_regular =
          placed.projection ||
          (!is_stream_ && std::ranges::all_of(placed.stage.store.index, &IndexExpr::is_affine));
      Following following = is_regular ? follow(placed.compute_owners) : Following();
      std::vector<int> loops;
      for (const Follower& axis : following) loops.push_back(loop_along(placed, axis.axis));
      if (!following.empty() && are_independent(placed.stage, loops)) {
        stages_.push_back({&placed, std::move(following), std::move(loops)});
      } else {
        set_apart(placed.compute_owners);
      }
      if (!placed.projection) is_alone_[0] = true;  // it runs the stages that store nothing
    }
  }

  TileClasses finish() {
    // The number of each place of the frame, in a radix of the kinds of parts on each axis.
    Shape kind_of_place = {0};
    Index kinds = 1;
    if (std::ranges::count(is_alone_, true) == std::ssize(is_alone_)) axes_.clear();
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
      std::unordered_map<std::size_t, Index> known;
      Shape of_part, next;
      for (Index part = 0; part < axes_[axis]->parts; ++part) {
        of_part.push_back(known.try_emplace(look_at(axis, part), std::ssize(known)).first->second);
      }
      for (const Index outer : kind_of_place) {
        for (const Index kind : of_part) next.push_back(outer * std::ssize(known) + kind);
      }
      kind_of_place = std::move(next);
      kinds *= std::ssize(known);
    }
    TileClasses classes{std::vector<std::int32_t>(in_frame_.size())};
    std::vector<std::int32_t> class_of_kind(kinds + 1, -1);  // the last is for idle tiles
    for (Index tile = 0; tile < std::ssize(in_frame_); ++tile) {
      if (is_alone_[tile]) {
        classes.add_class(tile);
        continue;
      }
      auto& known = class_of_kind[in_frame_[tile] < 0 ? kinds : kind_of_place[in_frame_[tile]]];
      if (known < 0) known = classes.add_class(tile);
      classes.of_tile[tile] = known;
    }
    return classes;
  }

 private:
  void set_frame(const Grid& grid) {
    Shape places = {grid.first_place};
    for (const GridAxis& axis : grid.axes) {
      if (axis.parts == 1) continue;
      axes_.push_back(&axis);
      Shape next;
      next.reserve(places.size() * axis.parts);
      for (const Index outer : places) {
        for (Index part = 0; part < axis.parts; ++part) {
          next.push_back(outer + axis.place_of(part));
        }
      }
      places = std::move(next);
    }
    for (std::int32_t at = 0; at < std::ssize(places); ++at) {
      if (is_tile(places[at])) in_frame_[places[at]] = at;
    }
  }

  [[nodiscard]] bool is_tile(Index place) const {
    return place >= 0 && place < std::ssize(in_frame_);
  }

  [[nodiscard]] Following follow(const Distribution& distribution) const {
    const Grid* grid = distribution.grid();
    if (grid == nullptr || !is_tile(grid->first_place)) return {};
    Index corner = in_frame_[grid->first_place], parts = 1;
    if (corner < 0) return {};
    Following following(axes_.size());
    for (std::size_t at = axes_.size(); at-- > 0; corner /= axes_[at]->parts) {
      const auto axis = std::ranges::find_if(grid->axes, [&](const GridAxis& other) {
        return other.parts > 1 && other.place_stride == axes_[at]->place_stride &&
               other.group == axes_[at]->group && other.group_stride == axes_[at]->group_stride;
      });
      const Index first = corner % axes_[at]->parts;
      if (axis == grid->axes.end() || first + axis->parts > axes_[at]->parts) return {};
      if (axis->group > 0 && first > 0) return {};
      following[at] = {static_cast<std::size_t>(axis - grid->axes.begin()), &axis->cuts, first};
      parts *= axis->parts;
    }
    return parts == parts_of(distribution) ? following : Following();
  }

  void set_apart(const Distribution& distribution) {
    if (last_apart_ != nullptr && *last_apart_ == distribution) return;
    last_apart_ = &distribution;
    for (const Index tile : distribution.places()) is_alone_[tile] = true;
  }

  // A hash of what is owned and touched in one part of one axis.
  std::size_t look_at(std::size_t axis, Index part) {
    seen_.clear();
    for (const auto& [buffer, following] : buffers_) {
      if (following.empty()) continue;
      seen_.push_back(following[axis].cut(part + 1) - following[axis].cut(part));
    }
    for (const auto& [placed, following, loops] : stages_) {
      const Stage& stage = placed->stage;
      Box slab = Box::whole(placed->compute_owners.shape());
      slab.begin[following[axis].axis] = following[axis].cut(part);
      slab.end[following[axis].axis] = following[axis].cut(part + 1);
      const auto points = slab.empty() ? std::nullopt : points_storing_in(*placed, slab);
      seen_.push_back(points ? 1 : 0);
      if (!points) continue;
      for (const Index extent : points->extents()) seen_.push_back(extent);
      for (const Value& value : stage.body) {
        if (value.op == Op::load) look_at_load(value.access, *points, loops, axis, part);
      }
    }
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(seen_.data()), seen_.size() * sizeof(Index)});
  }

  void look_at_load(const Access& load, const Box& points, const std::vector<int>& loops,
                    std::size_t axis, Index part) {
    std::optional<Box> box = touched_box(load, context_->plan.buffers[load.buffer].shape, points);
    seen_.push_back(box ? 1 : 0);
    if (!box) return;
    const Following& following = buffers_.at(load.buffer);
    if (following.empty() && is_stream_) {
      box = Box::whole(box->extents());
    } else if (!following.empty()) {
      const Follower& owners = following[axis];
      const Index origin = owners.cut(part);
      Index &begin = box->begin[owners.axis], &end = box->end[owners.axis];
      const auto first = std::ranges::upper_bound(*owners.cuts, begin);
      const auto last = std::ranges::lower_bound(*owners.cuts, end);

      seen_.push_back(last - first);
      const auto moves_it = [&](int loop) {
        return loop >= 0 && load.index[owners.axis].coefficient(loop) != 0;
      };
      if (is_stream_ && last - first > most_neighbours && load.index[owners.axis].is_affine() &&
          std::ranges::none_of(loops, moves_it)) {
        // A stream routes its messages apart from the classes, so only the tile's own share counts.
        seen_.push_back(end - begin);
        begin = std::clamp(begin, origin, owners.cut(part + 1));
        end = std::clamp(end, origin, owners.cut(part + 1));
      } else if (last - first > most_neighbours) {
        seen_.push_back(part);
      } else {
        for (auto cut = first - 1; cut < last; ++cut) {
          const Index owner = owners.first_part + (cut - owners.cuts->begin());
          seen_.push_back(axes_[axis]->place_of(owner) - axes_[axis]->place_of(part));
          seen_.push_back(std::max(*cut, begin) - origin);
        }
      }
      for (const EarlierFetch& fetch : context_->earlier) {
        if (fetch.buffer != load.buffer) continue;
        for (const Box& intact : fetch.intact) {
          seen_.push_back(std::clamp(intact.begin[owners.axis], begin, end) - origin);
          seen_.push_back(std::clamp(intact.end[owners.axis], begin, end) - origin);
        }
      }
      begin -= origin;
      end -= origin;
    }
    seen_.insert(seen_.end(), box->begin.begin(), box->begin.end());
    seen_.insert(seen_.end(), box->end.begin(), box->end.end());
  }

  std::vector<const GridAxis*> axes_;   // of the frame
  std::vector<std::int32_t> in_frame_;  // [tile]: its row-major position there, or -1
  std::vector<bool> is_alone_;          // [tile]
  std::map<int, Following> buffers_;
  std::vector<FollowingStage> stages_;
  bool is_stream_ = false;
  const PhaseContext* context_ = nullptr;
  const Distribution* last_apart_ = nullptr;
  Shape seen_;
};

}  // namespace

std::int32_t TileClasses::add_class(Index tile) {
  representatives.push_back(tile);
  return of_tile[tile] = static_cast<std::int32_t>(representatives.size() - 1);
}

Classification classify(const PhaseContext& context) {
  const Plan& plan = context.plan;
  std::vector<const Distribution*> layouts;
  for (const PlacedStage& placed : context.phase) layouts.push_back(&placed.compute_owners);
  const std::vector<int> buffers = context.buffers();
  for (const int buffer : buffers) layouts.push_back(&plan.distributions[buffer]);

  Classifier classifier(layouts, plan.places);
  Classification result;
  for (const int buffer : buffers) {
    if (classifier.add_buffer(buffer, plan.distributions[buffer])) {
      result.moving_buffers.push_back(buffer);
    }
  }
  classifier.add_stages(context, context.phase);
  for (const EarlierFetch& fetch : context.earlier) {
    classifier.add_stages(context, *fetch.phase);
  }
  result.classes = classifier.finish();
  return result;
}

TileClasses classify(const Distribution& distribution, Index tiles) {
  Classifier classifier({&distribution}, tiles);
  classifier.add_buffer(0, distribution);
  return classifier.finish();
}

}  // namespace tilewright::detail
