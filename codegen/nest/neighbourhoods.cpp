#include "codegen/nest/neighbourhoods.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "codegen/nest/footprint.hpp"

namespace tilewright::detail {
namespace {

constexpr Index farthest_neighbour = 16;

// The few steps along each loop that cover the distance, if there are such.
std::optional<Shape> steps_over(Index distance, const Shape& strides) {
  std::vector<int> loops(strides.size());
  std::iota(loops.begin(), loops.end(), 0);
  std::ranges::sort(loops, std::greater{}, [&](int loop) { return std::abs(strides[loop]); });
  Shape steps(strides.size());
  for (const int loop : loops) {
    const Index stride = std::abs(strides[loop]);
    if (stride == 0) break;
    const Index count = floor_div(distance + stride / 2, stride);
    if (std::abs(count) > farthest_neighbour) return std::nullopt;
    distance -= count * stride;
    steps[loop] = strides[loop] < 0 ? -count : count;
  }
  return distance == 0 ? std::optional(steps) : std::nullopt;
}

}  // namespace

int Neighbourhood::leader() const {
  return loads[std::ranges::max_element(offsets) - offsets.begin()];
}

bool Neighbourhood::spreads_along(int loop) const {
  return std::ranges::any_of(offsets, [&](const Shape& offset) { return offset[loop] != 0; });
}

Index Neighbourhood::elements(const Shape& box, Index unit) const {
  Shape rows(box.begin(), box.end() - 1);
  for (std::size_t loop = 0; loop < rows.size(); ++loop)
    rows[loop] = strides[loop] == 0 ? 1 : rows[loop];
  const Index length = strides.back() == 0 ? 1 : box.back();
  std::map<Index, Bounds> stretches;  // [the address of a row]
  for (const Shape& offset : offsets) {
    for (Index number = 0; number < product(rows); ++number) {
      Index row = 0;
      for (Index loop = std::ssize(rows), rest = number; loop-- > 0; rest /= rows[loop])
        row += (offset[loop] + rest % rows[loop]) * strides[loop];
      const Bounds own{offset.back(), offset.back() + length - 1};
      Bounds& all = stretches.try_emplace(row, own).first->second;
      all = {std::min(all.min, own.min), std::max(all.max, own.max)};
    }
  }
  Index count = 0;
  for (const auto& [row, stretch] : stretches)
    count += ceil_div(stretch.max - stretch.min + 1, unit) * unit;
  return count;
}

std::vector<Neighbourhood> neighbourhoods_of(const Nest& nest, const std::vector<Buffer>& arrays) {
  std::vector<Neighbourhood> all;
  for (const int at : nest.live_values()) {
    const Access& load = nest.body[at].access;
    if (nest.body[at].op != Op::load || !load.index[0].is_affine() || is_rare(load, nest)) continue;
    Shape strides;
    for (int loop = 0; loop < nest.loops(); ++loop)
      strides.push_back(load.index[0].coefficient(loop));
    const auto offset_in = [&](const Neighbourhood& known) -> std::optional<Shape> {
      const Access& first = nest.body[known.loads[0]].access;
      if (first.buffer != load.buffer || known.strides != strides) return std::nullopt;
      return steps_over(load.index[0].constant() - first.index[0].constant(), strides);
    };
    const auto known = std::ranges::find_if(
        all, [&](const Neighbourhood& one) { return offset_in(one).has_value(); });
    if (known == all.end()) {
      all.push_back(
          {{at}, {Shape(strides.size())}, strides, size_of(part_of(arrays[load.buffer].dtype))});
    } else {
      known->offsets.push_back(offset_in(*known).value());
      known->loads.push_back(at);
    }
  }
  return all;
}

}  // namespace tilewright::detail
