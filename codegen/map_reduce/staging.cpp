#include "codegen/map_reduce/staging.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

// Odd pitches spread a walk along any loop over all the banks of local memory.
IndexExpr slot_of(const Footprint& load, const Shape& box, const Indices& offset) {
  IndexExpr slot;
  Index pitch = 1;
  for (const int loop : load.loops) {
    slot = slot + offset[loop] * pitch;
    pitch = pitch * box[loop] | 1;
  }
  return slot;
}

// How many neighbours one aligned access of a work-item can fetch.
Index run_length(const Footprint& load, const Shape& box, const Shape& extents) {
  const int loop = load.loops[0];
  const IndexExpr& index = load.access.index[0];
  const Index step = index.coefficient(loop);
  const IndexExpr rest = index - IndexExpr::loop(loop, extents[loop]) * step + (step < 0 ? 1 : 0);
  Index length = std::abs(step) == 1 ? std::min(widest_access / load.element_bytes, box[loop]) : 1;
  while (extents[loop] % length != 0 || rest % length != 0) length /= 2;
  return length;
}

}  // namespace

Index staged_elements(const Footprint& load, const Shape& box) {
  return slot_of(load, box, loop_indices(box)).bounds().max + 1;
}

int Staging::array_of(const Footprint& load) {
  return builder_.array({fmt::format("box{}", load.load),
                         ir::Space::local,
                         {nest_.body[load.load].type},
                         staged_elements(load, box_)});
}

void Staging::fill(const IndexExpr& thread, const Indices& origin, const Guard& guard,
                   std::vector<int> others) {
  struct Fetch {
    const Footprint* load;
    int value;
    IndexExpr slot;
    Guard guard;
  };
  std::vector<Fetch> fetches;
  std::vector<int> values;
  for (const Footprint& load : loads_) {
    const Index elements = load.elements(box_);
    const Index length = run_length(load, box_, nest_.extents);
    for (Index at = 0; at < ceil_div(elements, length * group_size_) * length; ++at) {
      IndexExpr number = (thread + at / length * group_size_) * length + at % length;
      Guard has_slot;
      has_slot.require_within(number / length, 0, elements / length);
      Guard exists = guard;
      exists.require(has_slot);
      Indices offset(origin.size());
      Indices point = origin;
      for (const int loop : load.loops) {
        offset[loop] = number % box_[loop];
        number = number / box_[loop];
        point[loop] = point[loop] + offset[loop];
        if (nest_.extents[loop] % box_[loop] != 0 || origin[loop].bounds().min < 0) {
          exists.require_within(point[loop], 0, nest_.extents[loop]);
        }
      }
      values.push_back(Cloner(nest_.body.values(), builder_.body, point, exists)(load.load));
      fetches.push_back({&load, values.back(), slot_of(load, box_, offset), has_slot});
    }
  }
  builder_.emit(std::move(values));
  builder_.emit(std::move(others));
  for (const auto& [load, value, slot, has_slot] : fetches) {
    builder_.store(array_of(*load), slot, builder_.expr(value), has_slot);
  }
  builder_.barrier();
  read_.clear();
}

void Staging::supply(Cloner& move, const Indices& offset) {
  for (const Footprint& load : loads_) {
    const IndexExpr slot = slot_of(load, box_, offset);
    const auto [entry, is_new] = read_.try_emplace({load.load, slot});
    if (is_new) entry->second = builder_.constant(builder_.element(array_of(load), slot));
    move.pin(load.load, entry->second);
  }
}

}  // namespace tilewright::detail
