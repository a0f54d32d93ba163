// How a box of a nest's points lies in memory, access by access.
#pragma once

#include "codegen/kernel/device_traits.hpp"
#include "codegen/nest/nest.hpp"

namespace tilewright::detail {

// One access's way through memory. A loop inside a division counts by its first step.
struct Footprint {
  Access access;
  int load = -1;            // its value; -1 for a store
  Index element_bytes = 4;  // of what one access moves
  Shape strides;            // [loop], in bytes
  std::vector<int> loops;   // that it depends on, shortest stride first
  bool has_data = false;    // in its address, so that the strides do not tell all
  bool is_rare = false;     // few points make it, as at the far side of a periodic grid
  bool repeats = true;      // at each point of the reduced loops, if there are any

  [[nodiscard]] Index elements(const Shape& box) const;
  [[nodiscard]] Index bytes(const Shape& box) const { return elements(box) * element_bytes; }
  // How many separate stretches of memory hold them. `box` may have fractions, as averages do.
  [[nodiscard]] double stretches(const std::vector<double>& box, const Shape& extents) const;
};

bool is_rare(const Access& load, const Nest&);
std::vector<Footprint> footprints_of(const Nest&, const std::vector<Buffer>&);

// The bytes that a point costs when groups take boxes of this shape: its own, and what the ends of
// its stretches waste.
double cost_of_box(const Shape& box, const Nest&, const std::vector<Footprint>&);

// The longest run of a loop, up to `most`, in which most accesses can become aligned vector ones.
Index aligned_run(const Nest&, int loop, Index most, const std::vector<Buffer>&);

// Whether large accesses disagree on the loop along which they are contiguous.
bool transposes(const Nest&, const std::vector<Buffer>&);

// Each array's elements that the nest touches, once if it loads them and once if it stores them.
Index compulsory_bytes(const Nest&, const std::vector<Buffer>&);

}  // namespace tilewright::detail
