// Where a product's results lie decides more than the product's own cycles: its bias, activation,
// softmax or normalisation run there too. So a few layouts for the results are costed together
// with the stages up to the next product. A layer that is like an earlier one is not costed again.
#pragma once

#include <functional>
#include <map>

#include "mapping/network/tile_lowering.hpp"
#include "mapping/search/search_budget.hpp"

namespace tilewright::detail {

class LookAhead {
 public:
  // Partitions some stages, with `taken` bytes of every tile in other use.
  using Partition = std::function<Plan(Lowered, Layouts, Index taken)>;

  LookAhead(SearchBudget& budget, Partition partition)
      : budget_(budget), partition_(std::move(partition)) {}

  // Adds layouts for those results that are better off than where the partitioner puts them.
  void place_results(const Lowered&, Layouts&, Index taken);

 private:
  struct Window;

  Distribution best_layout(const Window&, Index candidates);

  SearchBudget& budget_;
  Partition partition_;
  std::map<PhaseKey, Distribution> known_;
};

}  // namespace tilewright::detail
