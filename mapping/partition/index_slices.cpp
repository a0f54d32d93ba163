#include "mapping/partition/index_slices.hpp"

#include <algorithm>

#include "graph/stage/local_stage.hpp"
#include "mapping/partition/required_regions.hpp"
#include "mapping/partition/streams.hpp"

namespace tilewright::detail {
namespace {

// Of the indices and values that a place needs for one element of the parallel loops.
Index bytes_along_serial_loops(const Stage& stage, const std::vector<Buffer>& buffers) {
  Box points = Box::whole(stage.extents);
  std::fill_n(points.end.begin(), stage.parallel, 1);
  Index bytes = 0;
  for (const Value& value : stage.body) {
    if (value.op != Op::load || has_data(value.access)) continue;
    const Buffer& array = buffers[value.access.buffer];
    if (const std::optional<Box> box = touched_box(value.access, array.shape, points))
      bytes += box->volume() * size_of(part_of(array.dtype));
  }
  return bytes;
}

}  // namespace

Index bytes_in_reach(const Value& value, const Stage& stage, const std::vector<Buffer>& buffers) {
  if (value.op != Op::load || value.is_owners_only || rereads(value.access, stage.store)) return 0;
  const Access unguarded{.index = value.access.index};
  if (!has_data(unguarded)) return 0;
  const Buffer& table = buffers[value.access.buffer];
  const std::optional<Box> box =
      touched_box(unguarded, table.shape, Box::whole(Shape(stage.extents.size(), 1)));
  return box && !table.is_off_chip() ? box->volume() * size_of(table.dtype) : 0;
}

Index slices_to_fetch(Index bytes, const Places& places) {
  constexpr Index most_slices = 256, most_phases_of_places = 1 << 20;
  if (bytes <= places.room) return 1;
  const Index slices = ceil_div(bytes, std::max<Index>(places.room / 2, 1));
  return slices <= std::min(most_slices, most_phases_of_places / places.count) ? slices : 1;
}

std::vector<Stage> scatter_in_slices(const Stage& stage, const std::vector<Buffer>& buffers,
                                     const Places& places) {
  if (!has_data(stage.store) || touches_dram(stage, buffers)) return {};
  const Index slices = slices_to_fetch(bytes_along_serial_loops(stage, buffers), places);
  int loop = stage.parallel;
  while (loop < std::ssize(stage.extents) && stage.extents[loop] == 1) ++loop;
  if (slices == 1 || loop == std::ssize(stage.extents)) return {};
  const Index extent = stage.extents[loop], length = ceil_div(extent, slices);
  std::vector<Stage> parts;
  for (Index begin = 0; begin < extent; begin += length)
    split_loop(parts.emplace_back(stage), loop, 1, std::min(length, extent - begin), 1, begin);
  // What every slice needs whole would be cut again and again.
  if (length > 1 && bytes_along_serial_loops(parts.front(), buffers) > places.room) return {};
  return parts;
}

}  // namespace tilewright::detail
