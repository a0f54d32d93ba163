#include "mapping/layout/pins.hpp"

#include <boost/icl/interval_map.hpp>

#include <mutex>

#include "mapping/layout/box_list.hpp"

namespace tilewright::detail {
namespace {

using Offsets = boost::icl::right_open_interval<Index>;
// Boost.ICL's default, an absorber, drops intervals whose value is 0, which here is a tile.
using Strays =
    boost::icl::interval_map<Index, Index, boost::icl::partial_enricher, std::less,
                             boost::icl::inplace_plus, boost::icl::inter_section, Offsets>;

struct Layer {
  Box box;
  Distribution rule;
};

Offsets span_of(const Shape& shape, const Box& box) {
  Corner last = box.end;
  for (Index& index : last) --index;
  return {offset_of(shape, box.begin), offset_of(shape, last) + 1};
}

// Halves the box until a part is contiguous or has no strays near it.
void erase_box(Strays& strays, const Shape& shape, const Box& whole) {
  std::vector<Box> pending = {whole};
  while (!pending.empty()) {
    Box box = std::move(pending.back());
    pending.pop_back();
    const Offsets span = span_of(shape, box);
    if (strays.find(span) == strays.end()) continue;
    if (boost::icl::length(span) == box.volume()) {
      strays.erase(span);
      continue;
    }
    std::size_t axis = 0;
    while (box.end[axis] - box.begin[axis] == 1) ++axis;
    pending.push_back(box);
    pending.back().end[axis] = box.begin[axis] = (box.begin[axis] + box.end[axis]) / 2;
    pending.push_back(std::move(box));
  }
}

}  // namespace

struct Pins::State {
  Shape shape;
  std::vector<Layer> layers;  // the first covers the shape
  Strays strays;
  std::mutex mutex;  // queries are const, and may run side by side

  // Paints the layers into one, which answers for them until the next is added.
  const Distribution& rules() {
    const std::lock_guard lock(mutex);
    if (layers.size() > 1) {
      std::vector<OwnedBox> boxes = {{unmapped, Box::whole(shape)}};
      for (const Layer& layer : layers) {
        for (OwnedBox& owned : layer.rule.boxes()) {
          owned.box = moved(std::move(owned.box), layer.box.begin);
          boxes.push_back(std::move(owned));
        }
      }
      layers = {{Box::whole(shape), Distribution::listed(shape, paint(boxes))}};
    }
    return layers.front().rule;
  }
};

Pins::Pins(Shape shape) : state_(std::make_unique<State>()) {
  state_->shape = shape;
  set_all(Distribution::on_one_place(std::move(shape), unmapped));
}
Pins::Pins(Pins&&) noexcept = default;
Pins& Pins::operator=(Pins&&) noexcept = default;
Pins::~Pins() = default;

void Pins::set_all(Distribution rule) {
  state_->layers = {{Box::whole(state_->shape), std::move(rule)}};
  state_->strays.clear();
}

void Pins::set(const Box& box, Distribution rule) {
  const Index volume = box.volume();
  if (volume == product(state_->shape)) return set_all(std::move(rule));
  if (volume == 0) return;
  const Offsets span = span_of(state_->shape, box);
  if (const OwnedRun run = rule.run_at(0);
      run.end == volume && span.upper() - span.lower() == volume) {
    return set(span.lower(), span.upper(), run.place);
  }
  erase_box(state_->strays, state_->shape, box);
  state_->layers.push_back({box, std::move(rule)});
}

void Pins::set(Index begin, Index end, Index tile) {
  state_->strays.set({Offsets(begin, end), tile});
}

OwnedRun Pins::run_at(Index offset) const {
  const auto stray = state_->strays.lower_bound(Offsets(offset, offset + 1));
  const bool has_stray = stray != state_->strays.end();
  if (has_stray && stray->first.lower() <= offset) return {stray->second, stray->first.upper()};
  OwnedRun run = state_->rules().run_at(offset);
  if (has_stray) run.end = std::min(run.end, stray->first.lower());
  return run;
}

Distribution Pins::distribution() const {
  const Shape& shape = state_->shape;
  if (state_->strays.empty()) return state_->rules();
  std::vector<OwnedBox> boxes;
  const bool hides_rules = std::cmp_equal(boost::icl::length(state_->strays), product(shape));
  if (!hides_rules) {
    boxes = state_->rules().boxes();
    boxes.insert(boxes.begin(), {unmapped, Box::whole(shape)});
  }
  for (const auto& [offsets, tile] : state_->strays) {
    for (Box& box : boxes_of_interval(shape, offsets.lower(), offsets.upper())) {
      boxes.push_back({tile, std::move(box)});
    }
  }
  return Distribution::listed(shape, hides_rules ? std::move(boxes) : paint(boxes));
}

Index count_unmapped(const Distribution& pinned) {
  Index count = 0;
  for (const Box& box : pinned.owned(unmapped)) count += box.volume();
  return count;
}

bool is_in_dram(const Distribution& pinned) { return !pinned.owned(in_dram).empty(); }

Distribution fill_in(const Distribution& pinned, const Distribution& rest) {
  const Index missing = count_unmapped(pinned);
  if (missing == product(pinned.shape())) return rest;
  if (missing == 0) return pinned;
  std::vector<OwnedBox> boxes;
  for (OwnedBox& owned : pinned.boxes()) {
    if (owned.place == unmapped) {
      rest.for_each_owner(owned.box,
                          [&](Index place, const Box& box) { boxes.push_back({place, box}); });
    } else {
      boxes.push_back(std::move(owned));
    }
  }
  return Distribution::listed(pinned.shape(), std::move(boxes));
}

}  // namespace tilewright::detail
