// Multiplies the k-tiles in local memory into sums in registers.
#pragma once

#include "codegen/contraction/tile_grid.hpp"

namespace tilewright::detail {

// A k-tile takes an even number of steps. Two sets of registers take turns, so that one step's
// factors are loaded while those of the step before are multiplied.
class Multiplier {
 public:
  virtual ~Multiplier() = default;
  [[nodiscard]] virtual Index steps() const = 0;
  virtual void load(Index step, const IndexExpr& stage) = 0;
  virtual void multiply(Index step) = 0;
  // The work-item's finished sums in one of its rows.
  virtual std::vector<TileSum> row(Index number) = 0;

 protected:
  // One work-item's arrays, for so many factors of each side and so many sums.
  void declare_registers(KernelBuilder&, ir::Type factor, Pair factors, ir::Type sum, Index sums);

  int sums_ = -1;
  std::array<int, 2> factors_ = {};
};

// Each declares its registers.
std::unique_ptr<Multiplier> portable_multiplier(KernelBuilder&, Loaders&, const Blocking&, DType,
                                                Index columns, const IndexExpr& thread);
std::unique_ptr<Multiplier> tensor_core_multiplier(KernelBuilder&, Loaders&, const Blocking&,
                                                   const IndexExpr& thread);

// Opens a loop that the driver's compiler must unroll, so that it may index registers.
IndexExpr open_unrolled(KernelBuilder&, std::string counter, Index extent);

}  // namespace tilewright::detail
