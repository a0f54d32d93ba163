#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "sim/exec/chains.hpp"

namespace tilewright::detail {
namespace {

// A link's operand within one panel.
struct Operand {
  Action action;
  float* first;
  Index row_step, column_step;  // the second is 0 or 1
};

[[gnu::always_inline]] inline void spread(float value, float& to) { to = value; }
[[gnu::always_inline]] inline void spread(float value, FloatVector& to) {
  to = FloatVector{value, value, value, value, value, value, value, value};
}

// Works on blocks of vectors, which share the choice of each action and hide each other's latency.
// The last block along each axis overlaps the one before.
template <class Vector, Index rows, Index vectors>
[[gnu::always_inline]] inline void run_in_blocks(std::span<const Operand> operands,
                                                 Batch::Panel panel) {
  constexpr Index lanes = sizeof(Vector) / sizeof(float), width = vectors * lanes;
  const auto each = [](auto action) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (Index v = 0; v < rows * vectors; ++v) action(v);
  };
  for (Index below = 0; below < panel.rows; below += rows) {
    for (Index beside = 0; beside < panel.length; beside += width) {
      const Index row = std::min(below, panel.rows - rows);
      const Index column = std::min(beside, panel.length - width);
      Vector held[rows * vectors] = {}, given[rows * vectors] = {};
      for (const Operand& operand : operands) {
        float* corner = operand.first + row * operand.row_step + column * operand.column_step;
        const auto row_of = [&](Index v) { return corner + v / vectors * operand.row_step; };
        const auto at = [&](Index v) { return row_of(v) + v % vectors * lanes; };
        if (operand.action == Action::store) {
          each([&](Index v) { std::memcpy(at(v), &held[v], sizeof(Vector)); });
          break;
        }
        if (operand.column_step == 1) {
          each([&](Index v) { std::memcpy(&given[v], at(v), sizeof(Vector)); });
        } else {
          each([&](Index v) { spread(*row_of(v), given[v]); });
        }
        // clang-format off
        switch (operand.action) {
          case Action::add: each([&](Index v) { held[v] += given[v]; }); break;
          case Action::multiply: each([&](Index v) { held[v] *= given[v]; }); break;
          case Action::subtract: each([&](Index v) { held[v] -= given[v]; }); break;
          case Action::divide: each([&](Index v) { held[v] /= given[v]; }); break;
          case Action::subtract_from: each([&](Index v) { held[v] = given[v] - held[v]; }); break;
          case Action::divide_into: each([&](Index v) { held[v] = given[v] / held[v]; }); break;
          default: each([&](Index v) { held[v] = given[v]; });
        }
        // clang-format on
      }
    }
  }
}

TILEWRIGHT_WIDE_VECTORS
void run_on_panel(std::span<const Operand> operands, Batch::Panel panel) {
  if (panel.length < float_lanes) return run_in_blocks<float, 1, 1>(operands, panel);
  if (panel.length >= 6 * float_lanes) return run_in_blocks<FloatVector, 1, 6>(operands, panel);
  if (panel.rows >= 4) return run_in_blocks<FloatVector, 4, 1>(operands, panel);
  run_in_blocks<FloatVector, 1, 1>(operands, panel);
}

}  // namespace

void run_chain(const Instruction& chain, Batch& batch) {
  std::array<Operand, most_links + 1> operands;  // NOLINT(*-member-init): set as far as used
  const std::size_t loops = batch.corners.size() / (batch.panels.size() + 1);
  const Index* corner = batch.corners.data();
  Index lane = 0;
  for (const Batch::Panel panel : batch.panels) {
    const auto in_register = [&](Action action, int number) {
      return Operand{action, batch.lanes<float>(number) + lane, panel.length, 1};
    };
    auto* next = operands.data();
    for (const Link& link : chain.links) {
      if (link.slot >= 0) {
        *next++ = in_register(link.action, chain.in[link.slot]);
      } else if (link.first == nullptr) {
        *next++ = {link.action, const_cast<float*>(&link.constant), 0, 0};
      } else {
        float* first = link.first;
        for (std::size_t loop = 0; loop < loops; ++loop) first += link.strides[loop] * corner[loop];
        *next++ = {link.action, first, link.strides[loops - 2], link.strides[loops - 1]};
      }
    }
    if (chain.out >= 0) *next++ = in_register(Action::store, chain.out);
    run_on_panel({operands.data(), next}, panel);
    lane += panel.rows * panel.length;
    corner += loops;
  }
}

}  // namespace tilewright::detail
