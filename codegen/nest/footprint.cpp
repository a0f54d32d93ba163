#include "codegen/nest/footprint.hpp"

#include <algorithm>

#include "codegen/kernel/device_traits.hpp"

namespace tilewright::detail {
namespace {

constexpr auto sector = static_cast<double>(GpuTraits().sector_bytes);
constexpr double stretch_waste = 48;  // bytes

Index step_along(const IndexExpr& index, int loop) {
  const auto at = [&](Index position) {
    return index
        .rewrite([&](const Atom& leaf) {
          return leaf.kind == Atom::Kind::loop && leaf.id == loop ? position : 0;
        })
        .constant();
  };
  if (!divides_loop(index, loop)) return std::abs(index.coefficient(loop));
  return std::max<Index>(std::abs(at(1) - at(0)), 1);
}

Footprint footprint_of(const Nest& nest, const Access& access, int load, const Buffer& array) {
  Footprint footprint{access, load, size_of(part_of(array.dtype)), {}, {}};
  footprint.repeats = nest.volume(true) == 1;
  footprint.has_data = has_data(access);
  footprint.is_rare = load >= 0 && is_rare(access, nest);
  for (int loop = nest.loops(); loop-- > 0;) {
    if (!uses_loop(access, loop)) continue;
    footprint.loops.push_back(loop);
    footprint.repeats = footprint.repeats || nest.is_reduced[loop];
  }
  for (int loop = 0; loop < nest.loops(); ++loop) {
    footprint.strides.push_back(step_along(access.index[0], loop) * footprint.element_bytes);
  }
  std::ranges::stable_sort(footprint.loops, {}, [&](int loop) { return footprint.strides[loop]; });
  return footprint;
}

}  // namespace

Index Footprint::elements(const Shape& box) const {
  Index count = 1;
  for (const int loop : loops) count *= box[loop];
  return count;
}

double Footprint::stretches(const std::vector<double>& box, const Shape& extents) const {
  double count = 1;
  auto length = static_cast<double>(element_bytes);
  bool continues = true;
  for (const int loop : loops) {
    const auto stride = static_cast<double>(strides[loop]);
    if (continues && stride < length + sector) {
      length += stride * (box[loop] - 1);
      continues = box[loop] >= static_cast<double>(extents[loop]);
    } else {
      count *= box[loop];
      continues = false;
    }
  }
  return count;
}

bool is_rare(const Access& load, const Nest& nest) {
  constexpr Index one_in = 8;
  if (load.guard.always()) return false;
  const std::optional<Box> where = load.guard.narrow(Box::whole(nest.extents));
  return !where || where->volume() * one_in < product(nest.extents);
}

std::vector<Footprint> footprints_of(const Nest& nest, const std::vector<Buffer>& arrays) {
  std::vector<Footprint> footprints;
  for (const Store& store : nest.stores) {
    if (store.access.buffer < 0) continue;
    footprints.push_back(footprint_of(nest, store.access, -1, arrays[store.access.buffer]));
  }
  for (const int value : nest.live_values()) {
    const Access& access = nest.body[value].access;
    if (nest.body[value].op != Op::load) continue;
    footprints.push_back(footprint_of(nest, access, value, arrays[access.buffer]));
  }
  return footprints;
}

double cost_of_box(const Shape& box, const Nest& nest, const std::vector<Footprint>& footprints) {
  std::vector<double> average;
  double boxes = 1;
  double parallel_boxes = 1;
  for (int loop = 0; loop < nest.loops(); ++loop) {
    const auto count = static_cast<double>(ceil_div(nest.extents[loop], box[loop]));
    average.push_back(static_cast<double>(nest.extents[loop]) / count);
    boxes *= count;
    if (!nest.is_reduced[loop]) parallel_boxes *= count;
  }
  double bytes = 0;
  for (const Footprint& footprint : footprints) {
    bytes += static_cast<double>(footprint.bytes(nest.extents));
    if (footprint.has_data || footprint.is_rare) continue;
    bytes += stretch_waste * footprint.stretches(average, nest.extents) *
             (footprint.repeats ? boxes : parallel_boxes);
  }
  return bytes / static_cast<double>(product(nest.extents));
}

Index aligned_run(const Nest& nest, int loop, Index most, const std::vector<Buffer>& arrays) {
  const std::vector<Footprint> footprints = footprints_of(nest, arrays);
  const auto is_aligned = [&](Index width) {
    if (nest.extents[loop] % width != 0) return false;
    Index balance = 0;
    for (const Footprint& footprint : footprints) {
      const IndexExpr& index = footprint.access.index[0];
      const Index parts = parts_of(arrays[footprint.access.buffer]);
      if (std::abs(index.coefficient(loop)) != parts || footprint.is_rare) continue;
      const bool rows_align = std::ranges::all_of(index.terms(), [&](const auto& term) {
        return (term.atom->kind == Atom::Kind::loop && term.atom->id == loop) ||
               term.coefficient % (width * parts) == 0;
      });
      const Index first = index.constant() / parts + (index.coefficient(loop) < 0 ? 1 : 0);
      balance += !rows_align ? -1 : first % width == 0 ? 1 : 0;
    }
    return balance > 0;
  };
  while (most > 1 && !is_aligned(most)) most /= 2;
  return most;
}

bool transposes(const Nest& nest, const std::vector<Buffer>& arrays) {
  constexpr Index cached_bytes = 1 << 17;  // a smaller array may be read in any order
  std::vector<Footprint> large = footprints_of(nest, arrays);
  std::erase_if(large, [&](const Footprint& footprint) {
    return footprint.has_data || footprint.is_rare || footprint.bytes(nest.extents) <= cached_bytes;
  });
  if (large.empty()) return false;
  const auto bytes = [&](const Footprint& footprint) { return footprint.bytes(nest.extents); };
  const int along = std::ranges::max(large, {}, bytes).loops[0];
  return std::ranges::any_of(large, [&](const Footprint& footprint) {
    return footprint.loops[0] != along && footprint.strides[along] != 0;
  });
}

Index compulsory_bytes(const Nest& nest, const std::vector<Buffer>& arrays) {
  std::map<std::pair<int, bool>, Index> touched;
  for (const Footprint& footprint : footprints_of(nest, arrays)) {
    Index bytes = footprint.bytes(nest.extents);
    if (footprint.has_data) bytes = product(nest.extents) * footprint.element_bytes;
    touched[{footprint.access.buffer, footprint.load < 0}] += bytes;
  }
  Index total = 0;
  for (const auto& [use, bytes] : touched) {
    total += std::min(bytes, product(arrays[use.first].shape) * size_of(arrays[use.first].dtype));
  }
  return total;
}

}  // namespace tilewright::detail
