// Where the elements of one storage have been mapped so far.
#pragma once

#include "mapping/layout/distribution.hpp"

namespace tilewright::detail {

constexpr Index unmapped = -1;  // the place of an element that has none yet
constexpr Index in_dram = -2;   // and of one that lies off chip

inline bool is_on_a_tile(Index place) { return place >= 0; }

// Rules over boxes, each overriding the last, and above them an interval map of stray stretches.
class Pins {
 public:
  explicit Pins(Shape);
  Pins(Pins&&) noexcept;
  Pins& operator=(Pins&&) noexcept;
  ~Pins();

  void set(const Box&, Distribution of_its_extents);
  void set(Index begin, Index end, Index tile);  // row-major offsets
  void set_all(Distribution);                    // which may leave elements unmapped

  [[nodiscard]] OwnedRun run_at(Index offset) const;
  [[nodiscard]] Distribution distribution() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

Index count_unmapped(const Distribution&);
bool is_in_dram(const Distribution& pinned);  // whether any element is
// The pinned elements where they are, and the others as in `rest`.
Distribution fill_in(const Distribution& pinned, const Distribution& rest);

}  // namespace tilewright::detail
