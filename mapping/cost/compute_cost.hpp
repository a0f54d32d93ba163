// The cycles that one tile spends on a stage or a copy.
#pragma once

#include "graph/stage/sum_of_products.hpp"
#include "mapping/partition/required_regions.hpp"
#include "mapping/target/hardware.hpp"

namespace tilewright::detail {

struct StageCycles {
  double total = 0, on_matrix_unit = 0;
};

// What a stage asks of a core, worked out once for all tiles.
class StageCost {
 public:
  StageCost(const Stage&, const std::vector<Buffer>&, const Core&);

  // Without the cycles to start the stage, which its runs on a tile share.
  [[nodiscard]] StageCycles cycles_by_unit(const StagePiece&, const std::vector<Window>&) const;
  [[nodiscard]] double cycles(const StagePiece& piece, const std::vector<Window>& windows) const {
    return cycles_by_unit(piece, windows).total;
  }
  // Where each access has a window that is just large enough.
  [[nodiscard]] StageCycles cycles_by_unit(const Box& points) const;
  [[nodiscard]] double cycles(const Box& points) const { return cycles_by_unit(points).total; }

  [[nodiscard]] double least_on_vector_unit(const Shape& extents) const {
    return term_cycles_ * static_cast<double>(product(extents)) / core_.efficiency;
  }

  [[nodiscard]] bool contracts() const { return contraction_.has_value(); }
  [[nodiscard]] bool has_matrix_unit() const { return step_cycles_ > 0; }
  [[nodiscard]] StageCycles on_matrix_unit(const Shape& extents) const;
  // Whether it only rounds what the other's matrix unit makes, which that does as it stores.
  [[nodiscard]] bool rounds_results_of(const StageCost&) const;

 private:
  struct Operation {
    LoopSet loops;  // that its value depends on
    double cycles;
  };
  struct Touch {
    int value;  // -1 for the store
    LoopSet loops;
    Index bytes;
    std::vector<Shape> steps;  // [loop][axis]
  };

  void add_touch(int value, const Access&, LoopSet, DType);
  [[nodiscard]] double on_vector_unit(const Shape& extents, const std::vector<Shape>& strides,
                                      int inner) const;
  void use_matrix_unit(DType factors);

  const Stage& stage_;
  const std::vector<Buffer>& buffers_;
  const Core& core_;
  std::vector<Operation> operations_;
  std::vector<Touch> touches_;
  double term_cycles_ = 0;  // of the combiner, or of a contraction's multiply and add
  std::optional<ContractionLoops> contraction_;
  double step_cycles_ = 0;  // of the matrix unit; 0 if the stage cannot run there
  Index step_depth_ = 1;    // the terms that such a step sums
};

// The contiguous runs that `part` makes in a row-major array that holds `whole`.
Index runs_in(const Box& part, const Box& whole);
double copy_cycles(const Box& part, const Box& whole, Index element_bytes, const Core&);

}  // namespace tilewright::detail
