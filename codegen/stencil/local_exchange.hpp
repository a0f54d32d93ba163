// What the work-items of a GPU's stencil kernel pass to each other through local memory.
#pragma once

#include "codegen/stencil/stencil_forms.hpp"

namespace tilewright::detail {

// One of the points that a work-item holds, of a plane that was computed `age` times ago.
struct HeldPoint {
  int field;
  Index age, cell;
  auto operator<=>(const HeldPoint&) const = default;
};

// Where a tap finds its value.
struct TapSource {
  HeldPoint held;
  Index rows_away, columns_away;  // in work-items
  [[nodiscard]] bool is_own() const { return rows_away == 0 && columns_away == 0; }
};

// A value that neighbours read from local memory. Phases are separated by barriers.
struct SharedSlot {
  int written = 0, last_read = 0;
  int array = -1;
  Index first = 0;  // in that
};

// What passes between work-items, for one block of points to a work-item.
struct LocalExchange {
  LocalExchange(const StencilPart&, const StencilTile&, const std::vector<Buffer>&);

  [[nodiscard]] TapSource source(int field, const Tap& tap, Index cell) const {
    const Index row = cell / width + tap.offset[axis_y];
    const Index lane = cell % width + tap.offset[axis_z];
    return {
        {tap.field, timing.age(field, tap), floor_mod(row, rows) * width + floor_mod(lane, width)},
        floor_div(row, rows),
        floor_div(lane, width)};
  }

  // No barrier lies between the last phase and the next time's first, so these take turns.
  [[nodiscard]] Index copies(const SharedSlot& slot) const {
    return slot.written == 0 && slot.last_read == last_phase ? 2 : 1;
  }
  [[nodiscard]] Index margin(Index columns) const {
    return farthest_row * columns + farthest_column;
  }

  std::vector<bool> is_copied;  // [field]: see input_copies.hpp
  Timing timing;
  Index rows, width;
  std::vector<int> phase;  // [field]
  int last_phase = 0;
  std::map<HeldPoint, SharedSlot> shared;
  Index farthest_row = 0, farthest_column = 0, local_accesses = 0;
};

struct Threads {
  Index rows, columns;
  [[nodiscard]] Index count() const { return rows * columns; }
};

inline Threads threads_of(const StencilTile& shape, const Reach& halo) {
  const Bounds columns = halo_columns(halo, shape.width);
  return {ceil_div(shape.rows + halo.span(axis_y), shape.rows_each),
          shape.columns + columns.max - columns.min};
}

}  // namespace tilewright::detail
