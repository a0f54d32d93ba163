// Which stages of a step are sources and receivers.
#include "codegen/stencil/pipeline/sparse.hpp"

#include <algorithm>

#include "graph/stage/carried.hpp"
#include "graph/stage/cloner.hpp"

namespace tilewright::detail {
namespace {

// A stage beside the pass has at most one point for so many of the grid, or else few.
constexpr Index sparse_share = 32, few_points = 1024;

// Whether the values need a load of any of these arrays.
bool needs_any(const Stage& stage, std::vector<int> values, const std::set<int>& arrays) {
  return std::ranges::any_of(needed_values(stage.body, std::move(values)), [&](int value) {
    return arrays.contains(stage.body[value].access.buffer);
  });
}

bool loads_any(const Stage& stage, const std::set<int>& arrays) {
  return std::ranges::any_of(loads_of(stage),
                             [&](const Access* load) { return arrays.contains(load->buffer); });
}

bool adds_to_element(const Stage& stage, int result) {
  const Value& sum = stage.body[result];
  return sum.op == Op::add && stage.body[sum.operands[0]].access == stage.store;
}

}  // namespace

SparseStep::SparseStep(std::span<const Stage> stages, std::set<int> results)
    : stages_(stages), results_(std::move(results)) {}

std::variant<SparseStep, Obstacle> SparseStep::of(std::span<const Stage> stages,
                                                  const std::set<int>& results,
                                                  const std::vector<Buffer>& arrays) {
  SparseStep step(stages, results);
  step.find_fixed();
  step.assign_roles(arrays);
  step.gather_dense();
  if (const std::optional<Obstacle> obstacle = step.find_sites()) return *obstacle;
  if (step.dense_.empty() || step.dense_.size() == stages.size()) return Obstacle{-1};
  return step;
}

// An array varies if it is read before its last write, or is computed from one that varies.
void SparseStep::find_fixed() {
  std::set<int> read;
  for (const Stage& stage : stages_) {
    for (const Access* load : loads_of(stage)) read.insert(load->buffer);
    if (stage.accumulates || read.contains(stage.store.buffer)) varying_.insert(stage.store.buffer);
  }
  for (const Stage& stage : stages_) {
    if (loads_any(stage, varying_)) varying_.insert(stage.store.buffer);
  }
}

void SparseStep::assign_roles(const std::vector<Buffer>& arrays) {
  const auto points_swept = [&](const Stage& stage) {
    const bool gathers = std::ranges::any_of(loads_of(stage), [&](const Access* load) {
      return has_data(*load) && varying_.contains(load->buffer) &&
             product(arrays[load->buffer].shape) > 1;
    });
    const bool sweeps =
        !stage.combiner && !gathers && !has_data(stage.store) && walked_loops(stage) > 1;
    return sweeps ? product(stage.extents) : 0;
  };
  Index most = 1;
  for (const Stage& stage : stages_) most = std::max(most, points_swept(stage));

  std::set<int> from_grid;
  for (const Stage& stage : stages_) {
    if (points_swept(stage) * 8 >= most) from_grid.insert(stage.store.buffer);
  }
  std::set<int> for_grid = from_grid;
  for (std::size_t known = 0; known < from_grid.size() + for_grid.size();) {
    known = from_grid.size() + for_grid.size();
    for (const Stage& stage : stages_) {
      if (loads_any(stage, from_grid)) from_grid.insert(stage.store.buffer);
      if (!for_grid.contains(stage.store.buffer)) continue;
      for (const Access* load : loads_of(stage)) for_grid.insert(load->buffer);
    }
  }
  varying_.insert(from_grid.begin(), from_grid.end());

  for (const Stage& stage : stages_) {
    const int array = stage.store.buffer;
    Role role = varying_.contains(array) ? Role::behind : Role::fixed;
    if (role != Role::fixed && for_grid.contains(array)) role = Role::ahead;
    if (role == Role::ahead && from_grid.contains(array)) {
      role = has_data(stage.store) ? Role::source : Role::dense;
      fields_.insert(array);
    }
    roles_.push_back(role);
  }
}

// The pass computes for itself the counters that the grid reads.
void SparseStep::gather_dense() {
  std::set<int> needed = fields_;
  const auto is_in_pass = [&](std::size_t at) {
    return roles_[at] == Role::dense ||
           (roles_[at] == Role::ahead && needed.contains(stages_[at].store.buffer));
  };
  for (std::size_t known = 0; known < needed.size();) {
    known = needed.size();
    for (std::size_t at = 0; at < stages_.size(); ++at) {
      if (!is_in_pass(at)) continue;
      for (const Access* load : loads_of(stages_[at])) needed.insert(load->buffer);
    }
  }
  for (std::size_t at = 0; at < stages_.size(); ++at) {
    if (!is_in_pass(at)) continue;
    dense_.push_back(stages_[at]);
    origins_.push_back(static_cast<int>(at));
  }
  std::ranges::set_intersection(results_, fields_,
                                std::inserter(dense_results_, dense_results_.end()));
}

bool SparseStep::is_fixed(const Stage& stage, const Access& access) const {
  std::vector<int> data;
  for_each_input(access, [&](int value) { data.push_back(value); });
  return !needs_any(stage, std::move(data), varying_);
}

std::set<int> SparseStep::fields_read(const Stage& stage) const {
  std::set<int> read;
  for (const Access* load : loads_of(stage)) {
    if (fields_.contains(load->buffer)) read.insert(load->buffer);
  }
  return read;
}

std::optional<Obstacle> SparseStep::find_sites() {
  for (int at = 0; at < std::ssize(stages_); ++at) {
    const Stage& stage = stages_[at];
    if (roles_[at] != Role::source && roles_[at] != Role::behind) continue;
    const std::set<int> read = fields_read(stage);
    if (roles_[at] == Role::behind && read.empty()) continue;
    if (has_loops(stage.body)) return Obstacle{at, Cause::loop};
    bool moves = false;
    for_each_access(stage, [&](const Access& access) {
      moves = moves || (fields_.contains(access.buffer) && !is_fixed(stage, access));
    });
    if (moves) return Obstacle{at, Cause::moving_points};

    Site site{.array = stage.store.buffer,
              .stages_before =
                  static_cast<int>(std::ranges::lower_bound(origins_, at) - origins_.begin()),
              .points = product(stage.extents)};
    if (roles_[at] == Role::source) {
      const bool adds = std::ranges::all_of(
          stage.results, [&](int result) { return adds_to_element(stage, result); });
      std::vector<int> values = stage.results;
      for (int& value : values) value = adds ? stage.body[value].operands[1] : value;
      if (stage.combiner || needs_any(stage, values, fields_)) return Obstacle{at, Cause::feedback};
      site.kind = adds ? Site::Kind::adds : Site::Kind::sets;
      sites_.push_back(site);
      site_origins_.push_back(at);
      continue;
    }
    for (const int array : read) {
      site.array = array;
      site.is_at_end = results_.contains(array) &&
                       std::ranges::none_of(stages_.subspan(at), [&](const Stage& later) {
                         return later.store.buffer == array;
                       });
      sites_.push_back(site);
      site_origins_.push_back(at);
    }
  }
  return std::nullopt;
}

std::optional<Obstacle> SparseStep::add_sites(StencilGrid& stencil) const {
  for (int at = 0; at < std::ssize(stages_); ++at) {
    const Stage& stage = stages_[at];
    if (roles_[at] != Role::dense &&
        product(stage.extents) > std::max(product(stencil.grid) / sparse_share, few_points))
      return Obstacle{at, stage.combiner ? Cause::reduction : Cause::many_points};
  }
  for (std::size_t at = 0; at < sites_.size(); ++at) {
    const int array = sites_[at].array;
    if (!stencil.placements.contains(array) || !stencil.written.contains(array))
      return Obstacle{site_origins_[at], Cause::off_grid};
  }
  stencil.sites = sites_;
  return std::nullopt;
}

}  // namespace tilewright::detail
