// What one phase costs: a sync and an exchange if anything travels, then copies and stages.
#pragma once

#include "mapping/cost/fabric_traffic.hpp"
#include "mapping/cost/phase_context.hpp"

namespace tilewright::detail {

// Whole numbers, held as reals so that no count of repeats overflows them.
struct Cycles {
  double sync = 0, on_chip = 0, between_chips = 0;
  double copies = 0, stages = 0;  // on the tile that takes longest over both
  double dram = 0;                // the part of `on_chip` that waits for off-chip memory
  double matrix = 0;              // the part of `stages` on the matrix unit

  [[nodiscard]] double exchange() const { return on_chip + between_chips; }
  [[nodiscard]] double compute() const { return copies + stages; }
  [[nodiscard]] double total() const { return sync + exchange() + compute(); }
  void add(const Cycles&, double times = 1);
};

// One tile's part. Buffers are positions in PhaseContext::buffers().
struct TileCost {
  struct Halo {
    int buffer;
    Index owned;
    std::shared_ptr<const Box> cells;  // of OwnedBoxes, if others have the same halo
    Box reach;                         // from the corner of each of those boxes
  };
  struct Copy {
    int buffer;
    Index bytes;
  };

  double copy_cycles = 0, stage_cycles = 0;
  double matrix_cycles = 0;  // among the latter
  std::vector<Halo> halos;
  std::vector<Copy> copies;
  Index copy_bytes = 0;  // their sum

  [[nodiscard]] double cycles() const { return copy_cycles + stage_cycles; }
  void add_copy(int buffer, Index bytes);
};

struct PhaseCost {
  Cycles cycles;
  Index exchange_bytes = 0;
  TileClasses classes;
  std::vector<TileCost> of_class;  // [class]
  std::vector<int> haloed;         // the buffers that have a halo on some tile
  FabricLoad load;                 // empty unless it was asked for and something travels

  [[nodiscard]] const TileCost& of_tile(Index tile) const {
    return of_class[classes.of_tile[tile]];
  }
  void take_slowest_tile();  // rounds each class's cycles, and makes the largest the phase's
};

enum class Detail { totals, fabric_load };
PhaseCost cost_of(const PhaseContext&, const Hardware&, Detail);

Index aligned_bytes(const Box&, DType, const Core&);

}  // namespace tilewright::detail
