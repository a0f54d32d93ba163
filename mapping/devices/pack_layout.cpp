#include "mapping/devices/pack_layout.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "graph/base/error.hpp"
#include "graph/base/torus.hpp"
#include "graph/stage/local_stage.hpp"

namespace tilewright::detail {
namespace {

Access in_array(int array, const Box& box, const Shard& shard) {
  Access access{array, loop_indices(box.extents())};
  for (std::size_t axis = 0; axis < box.rank(); ++axis) {
    access.index[axis] =
        access.index[axis] + (box.begin[axis] - shard.local_buffers[array].box.begin[axis]);
  }
  return access;
}

}  // namespace

PackLayout::PackLayout(std::map<int, std::vector<Box>> boxes_of_array,
                       const std::map<int, Message>& whole, const Shard& shard) {
  std::map<DType, Index> elements;
  const auto add = [&](int array, const Box& box) {
    Index& taken = elements[shard.arrays[array].dtype];
    regions_[array].push_back({box, std::exchange(taken, taken + box.volume())});
  };
  for (auto& [array, boxes] : boxes_of_array) {
    std::ranges::sort(boxes, {}, [](const Box& box) { return std::tie(box.begin, box.end); });
    boxes.erase(std::unique(boxes.begin(), boxes.end()), boxes.end());
    for (const Box& box : merge_adjacent(std::move(boxes))) add(array, box);
  }
  for (const auto& [rank, message] : whole) {
    const DType dtype = shard.arrays[message.parts[0].array].dtype;
    whole_[rank] = {message.parts[0].shard, dtype, elements[dtype]};
    for (const MessagePart& part : message.parts) add(part.array, part.box);
  }
  for (const auto& [dtype, count] : elements) {
    sections_.push_back({dtype, bytes_, count * size_of(dtype)});
    bytes_ += sections_.back().bytes;
  }
}

Index PackLayout::regions() const {
  Index count = 0;
  for (const auto& [array, regions] : regions_) count += std::ssize(regions);
  return count;
}

std::optional<PackLayout::Span> PackLayout::whole_message(int rank) const {
  const auto found = whole_.find(rank);
  return found == whole_.end() ? std::nullopt : std::optional(found->second);
}

const PackLayout::Region& PackLayout::region_holding(int array, const Box& box) const {
  for (const Region& region : regions_.at(array)) {
    if (region.box.contains(box)) return region;
  }
  broken();
}

std::vector<Stage> PackLayout::packing(const Shard& shard,
                                       const std::map<DType, int>& arrays) const {
  std::vector<Stage> stages;
  for (const auto& [array, regions] : regions_) {
    const DType dtype = shard.arrays[array].dtype;
    for (const auto& [box, first] : regions) {
      const IndexExpr position = flatten(loop_indices(box.extents()), box.extents()) + first;
      stages.push_back(copy_stage(box.extents(), dtype, in_array(array, box, shard),
                                  {arrays.at(dtype), {position}}));
    }
  }
  return stages;
}

std::vector<Stage> PackLayout::unpacking(const Shard& shard,
                                         const std::map<DType, int>& arrays) const {
  std::vector<Stage> stages = packing(shard, arrays);
  for (Stage& stage : stages) {
    const Access packed = std::exchange(stage.store, stage.body.front().access);
    for (Value& load : stage.body) load.access = packed;
  }
  return stages;
}

Stage copying(const Transfer& transfer, const Shard& shard, const Shape& whole) {
  const Box source = wrapped(transfer.box, whole);
  const int owner = shard.array_owning(shard.local_buffers[transfer.array].buffer, source);
  return copy_stage(source.extents(), shard.arrays[owner].dtype, in_array(owner, source, shard),
                    in_array(transfer.array, transfer.box, shard));
}

}  // namespace tilewright::detail
