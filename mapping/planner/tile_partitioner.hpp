// Partitions for a tile machine. A run of stages with tiles of their own is partitioned as if those
// were a whole machine, and then moved into place, so that a layer on the third chip is planned
// like one on the first, and only once.
#pragma once

#include <map>
#include <memory>

#include "mapping/network/slice_chains.hpp"
#include "mapping/network/tile_lowering.hpp"
#include "mapping/planner/look_ahead.hpp"
#include "mapping/search/reduction_search.hpp"

namespace tilewright::detail {

// It remembers its choices and costs, for all forms of one program.
class TilePartitioner {
 public:
  TilePartitioner(const Lowered&, const Hardware&);

  [[nodiscard]] const Hardware& hardware() const { return whole_.hardware; }
  [[nodiscard]] bool has_choices() const { return whole_.reductions.has_choices(); }
  [[nodiscard]] double spent() const;
  PlanCost cost(const Plan& plan) { return whole_.budget.cost(plan); }

  // `taken` bytes of every tile hold variables and constants.
  Plan partition(Lowered, Layouts, const SlicedAxes&, Index taken);
  std::map<int, Reason> reasons;  // [buffer], for some that the last call placed

 private:
  struct Machine {
    Machine(const Lowered&, Hardware);

    Plan partition(Lowered, Layouts, const SlicedAxes&, Index taken);
    Plan by_rules(Lowered, Layouts, Index taken);

    Hardware hardware;
    SearchBudget budget;
    ReductionSearch reductions;
    LookAhead look_ahead;
  };

  Machine& machine_for(const TileRange&);
  std::vector<Phase> add_run(std::vector<Stage>, const SlicedAxes&, Index taken, Plan&);

  const Lowered& lowered_;
  Machine whole_;
  std::map<std::pair<Index, bool>, std::unique_ptr<Machine>> parts_;  // [tiles, keeps its fabric]
};

}  // namespace tilewright::detail
