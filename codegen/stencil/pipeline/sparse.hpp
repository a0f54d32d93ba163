// Sources and receivers at positions that are data. They stay out of the pass over the grid:
//
//   before it   each step's sources are listed, and the chunks that hold any point are marked
//   within it   a marked chunk takes its sources, in order, or is stored to a snapshot
//   after it    each step's receivers read that step's snapshot
#pragma once

#include "codegen/kernel/context.hpp"
#include "codegen/stencil/pipeline/pipeline.hpp"

namespace tilewright::detail {

struct SideStages {
  std::vector<Stage> before, after;
  std::vector<SiteArrays> arrays;  // [site]
};

// One step of a loop, divided into its work on the grid and the small stages around that.
class SparseStep {
 public:
  // An obstacle of -1 means that nothing in the step is sparse.
  static std::variant<SparseStep, Obstacle> of(std::span<const Stage>, const std::set<int>& results,
                                               const std::vector<Buffer>&);

  [[nodiscard]] const std::vector<Stage>& dense() const { return dense_; }
  [[nodiscard]] int origin_of(int dense) const { return origins_[dense]; }
  [[nodiscard]] const std::set<int>& dense_results() const { return dense_results_; }

  // Adds the sites to the grid of the dense stages, unless one is an obstacle.
  [[nodiscard]] std::optional<Obstacle> add_sites(StencilGrid&) const;
  [[nodiscard]] SideStages side_stages(const StencilGrid&, Index steps, Context&) const;

 private:
  friend class SideStageBuilder;
  enum class Role : std::uint8_t {
    fixed,   // gives the same in every step
    ahead,   // the grid needs it, and it needs nothing from the grid
    dense,   // on the grid
    source,  // scatters to the grid
    behind   // the grid does not need it
  };

  SparseStep(std::span<const Stage>, std::set<int> results);
  void find_fixed();
  void assign_roles(const std::vector<Buffer>&);
  void gather_dense();
  [[nodiscard]] std::optional<Obstacle> find_sites();
  [[nodiscard]] bool is_fixed(const Stage&, const Access&) const;
  [[nodiscard]] std::set<int> fields_read(const Stage&) const;

  std::span<const Stage> stages_;
  std::set<int> results_, varying_, fields_;  // arrays
  std::vector<Role> roles_;                   // [stage]
  std::vector<Stage> dense_;
  std::vector<int> origins_;  // [dense stage]
  std::set<int> dense_results_;
  std::vector<Site> sites_;
  std::vector<int> site_origins_;
};

}  // namespace tilewright::detail
