// From a layout for every storage to a plan for a tile machine, and what that plan costs.
#pragma once

#include "mapping/cost/memory_use.hpp"
#include "mapping/planner/tile_partitioner.hpp"

namespace tilewright::detail {

struct Score {
  Index overflow = 0;  // of the fullest tile
  double cycles = 0;   // of all programs, by block_weights
  Index peak_bytes = 0;

  auto operator<=>(const Score&) const = default;  // lower is better
};

// Whether an attempt has left much to save and gained little, so that more of its kind are in vain.
bool is_far_from_fitting(const Score& now, const Score& before, const Core&);

struct TilePlan {
  Plan plan;
  PlanCost cost;
  Score score;
  double main_cycles = 0;  // as estimate counts them; of all programs if none is "main"
  Fullness fullest;
  std::map<int, Reason> reasons;  // [buffer], for some
  double work = 0;                // of the search, in the SearchBudget's units
};

// One way to write a graph's programs as stages.
struct TileProgram {
  Lowered lowered;
  SlicedAxes sliced = {};
};

// Its plans depend on the layouts alone, and not on what it was asked before.
class TilePlanner {
 public:
  TilePlanner(const TileProgram&, TilePartitioner&);

  [[nodiscard]] const Lowered& lowered() const { return lowered_; }
  [[nodiscard]] const Hardware& hardware() const { return partitioner_.hardware(); }
  [[nodiscard]] const std::vector<double>& weights() const { return weights_; }
  [[nodiscard]] bool is_sliced() const { return !sliced_.empty(); }
  [[nodiscard]] double spent() const { return partitioner_.spent(); }

  // Only with `must_fit` does it strip-mine where a tile would overflow, which is slow to cost.
  TilePlan plan(const Layouts&, bool must_fit = true);
  TilePlan with_remaps(const Layouts&, TilePlan plain);
  // Fills the placeholders of storages, each to suit the first step of the heaviest block to use
  // it.
  std::map<int, Reason> place_on_first_use(Layouts&);

 private:
  struct Measured {
    TilePlan result;
    MemoryUse memory;
  };

  Plan partitioned(Lowered, const Layouts&, Index taken);
  Measured measured(Plan);
  TilePlan fitted(const Lowered&, const Layouts&, bool must_fit);
  TilePlan with_sliced_maps(Measured);
  [[nodiscard]] Index resident_bytes(const Lowered&, const Layouts&) const;

  const Lowered& lowered_;
  const SlicedAxes& sliced_;
  TilePartitioner& partitioner_;
  std::vector<double> weights_;
};

}  // namespace tilewright::detail
