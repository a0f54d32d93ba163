// A stage, ready to run on one tile's memory.
#pragma once

#include "sim/exec/routine.hpp"

namespace tilewright::detail {

class LineCode;
class ProductCode;

class StageCode {
 public:
  StageCode(const Stage&, std::span<const LocalArray>);

  // `scratch` holds the registers, and tells of an index fault afterwards.
  void run(Index workers, Batch& scratch) const;

 private:
  void run_outputs(Index begin, Index end, Batch&) const;
  void reduce_by_rows(Index begin, Index end, Batch&) const;
  void reduce_by_columns(Index begin, Index end, Batch&) const;
  void reduce_as_tree(Index begin, Index end, Batch&, std::byte* result) const;

  Index outputs_;                               // points of the parallel loops
  Index depth_;                                 // points of the others
  std::shared_ptr<LineCode> lines_;             // in place of all the rest
  std::shared_ptr<const ProductCode> product_;  // likewise
  Routine body_;
  // With a combiner.
  Routine store_;
  Fold fold_ = nullptr;
  ColumnFold column_fold_ = nullptr;  // in its place, with the reduced loops outermost
  Index value_bytes_ = 0;
};

}  // namespace tilewright::detail
