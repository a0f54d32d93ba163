// Chooses, by the cost model, where each reduction and contraction runs on a tile machine.
#pragma once

#include "mapping/api/reason.hpp"
#include "mapping/search/reduction_estimate.hpp"
#include "mapping/search/search_budget.hpp"

namespace tilewright::detail {

// It remembers its choices, so a layer that is like an earlier one costs nothing.
class ReductionSearch final : public ReductionPlacer {
 public:
  ReductionSearch(const Lowered&, SearchBudget&);

  // Before each partition. `taken` bytes of every tile hold variables and constants.
  void start(Index taken);
  void start_block(const std::vector<Stage>&, const Plan&) override;
  void place(std::size_t position, Stage, Plan&, std::vector<PlacedStage>&) override;

  [[nodiscard]] bool has_choices() const { return distinct_ > 0; }
  std::map<int, Reason> reasons;  // [buffer], for those that it has placed since start()

 private:
  struct Choice {
    ReductionSplit split;
    Reason reason;
  };
  // A buffer that the first user of a temporary walks in step with it.
  struct Companion {
    int buffer;
    Projection projection, of_temporary;
  };

  const Choice& choose(const Stage&, const Plan&, Index room);
  [[nodiscard]] Index room_at(std::size_t position) const;
  void place_result_by_its_use(const Stage&, Plan&);
  void emit(Stage, const ReductionSplit&, Index room, Plan&, std::vector<PlacedStage>&) const;

  SearchBudget& budget_;
  Index distinct_ = 0, taken_ = 0;
  std::vector<double> live_bytes_;  // [stage of the block]: of temporaries, over all tiles
  double most_live_bytes_ = 0;
  std::map<int, std::vector<Companion>> companions_;
  std::map<int, Stage> epilogues_;  // [buffer that passes to it]
  std::map<PhaseKey, Choice> known_;
};

}  // namespace tilewright::detail
