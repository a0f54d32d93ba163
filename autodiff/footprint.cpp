#include "autodiff/footprint.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace tilewright::detail {
namespace {

// The boxes may overlap. Two become one where that adds no element, and all if they are many.
void include_box(std::vector<Box>& boxes, const Box& more) {
  constexpr std::size_t most_boxes = 8;
  if (more.empty()) return;
  const auto partner = std::ranges::find_if(boxes, [&](const Box& box) {
    return hull(box, more).volume() - box.volume() == more.volume() - intersect(box, more).volume();
  });
  if (partner != boxes.end()) {
    const Box both = hull(*partner, more);
    boxes.erase(partner);
    include_box(boxes, both);
  } else if (boxes.size() < most_boxes) {
    boxes.push_back(more);
  } else {
    boxes = {std::accumulate(boxes.begin(), boxes.end(), more, hull)};
  }
}

Box bounds_through(const Restride& map, const Box& box) {
  Box bounds{map.offset, map.offset};
  for (std::size_t axis = 0; axis < bounds.rank(); ++axis) {
    for (std::size_t source = 0; source < box.rank(); ++source) {
      const Index first = map.matrix[axis][source] * box.begin[source],
                  last = map.matrix[axis][source] * (box.end[source] - 1);
      bounds.begin[axis] += std::min(first, last);
      bounds.end[axis] += std::max(first, last);
    }
    ++bounds.end[axis];
  }
  return bounds;
}

// What one box of a node needs of an input.
Box needed_of(const Node& node, std::size_t input, Box box) {
  const Box whole = Box::whole(node.inputs[input]->shape);
  if (const auto* map = node.as<Restride>()) return bounds_through(*map, box);
  if (const auto* concat = node.as<Concat>()) {
    for (const NodePtr& before : node.inputs | std::views::take(input)) {
      box.begin[concat->axis] -= before->shape[concat->axis];
      box.end[concat->axis] -= before->shape[concat->axis];
    }
    return intersect(box, whole);
  }
  return node.as<Elementwise>() || node.as<Annotation>() ? box : whole;
}

std::vector<Box> without_overlaps(const std::vector<Box>& boxes) {
  std::vector<Box> disjoint;
  for (const Box& box : boxes) {
    std::vector<Box> rests;
    for (const Box& earlier : disjoint)
      std::ranges::move(subtract(earlier, box), std::back_inserter(rests));
    disjoint = std::move(rests);
    disjoint.push_back(box);
  }
  return disjoint;
}

}  // namespace

std::map<NodePtr, std::vector<Box>, ByAge> footprints_of(const std::vector<NodePtr>& formulas) {
  std::map<NodePtr, std::vector<Box>, ByAge> pending, footprints;
  for (const NodePtr& formula : formulas) include_box(pending[formula], Box::whole(formula->shape));
  while (!pending.empty()) {
    auto last = pending.extract(std::prev(pending.end()));
    const Node& node = *last.key();
    std::vector<Box>& boxes = last.mapped();
    if (node.as<Variable>()) {
      // Those with the longest rows come last, and so stay whole.
      std::ranges::sort(boxes, {}, [](const Box& box) {
        const Shape extents = box.extents();
        return Shape(extents.rbegin(), extents.rend());
      });
      footprints.emplace(last.key(), without_overlaps(boxes));
    }
    for (std::size_t at = 0; at < node.inputs.size(); ++at) {
      if (!passes_derivative(node, at)) continue;
      for (const Box& box : boxes) include_box(pending[node.inputs[at]], needed_of(node, at, box));
    }
  }
  return footprints;
}

}  // namespace tilewright::detail
