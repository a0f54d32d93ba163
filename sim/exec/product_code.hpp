// A contraction in f32 on one tile. Each factor is evaluated once for each of its own points, into
// a dense panel, and the panels are multiplied in blocks that stay in the host's registers.
#pragma once

#include <array>
#include <memory>

#include "sim/exec/routine.hpp"

namespace tilewright::detail {

class ProductCode {
 public:
  // Null for any other stage, and for one too small to gain.
  static std::shared_ptr<const ProductCode> of(const Stage&, std::span<const LocalArray>);

  void run(Batch& scratch) const;

 private:
  std::array<Routine, 2> factors_;  // over [batch, row, term] and [batch, term, column]
  Routine store_;                   // over [batch, row, column]
  Index batches_ = 1, rows_ = 1, columns_ = 1, terms_ = 1;
};

}  // namespace tilewright::detail
