// A contraction in f32 on one tile, multiplied in blocks that stay in the host's registers. A
// factor is read where it lies if it can be, and is otherwise evaluated once into a dense panel.
#pragma once

#include <array>
#include <memory>

#include "sim/exec/panel_product.hpp"
#include "sim/exec/routine.hpp"

namespace tilewright::detail {

class ProductCode {
 public:
  // Null for any other stage, and for one too small to gain.
  static std::shared_ptr<const ProductCode> of(const Stage&, std::span<const LocalArray>);

  void run(Batch& scratch) const;

 private:
  // Over [batch, row, term] and [batch, term, column].
  struct Factor {
    Panel panel;  // without `first`, the routine makes it
    Routine routine;
  };

  std::array<Factor, 2> factors_;
  Routine store_;  // over [batch, row, column]
  ProductSize size_;
};

}  // namespace tilewright::detail
