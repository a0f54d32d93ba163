#include "mapping/planner/layout_search.hpp"

#include <boost/container_hash/hash.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "mapping/layout/pins.hpp"
#include "mapping/network/chips.hpp"
#include "mapping/network/rough_cost.hpp"
#include "mapping/partition/alignment.hpp"
#include "mapping/partition/lookups.hpp"
#include "mapping/partition/split_reduction.hpp"
#include "mapping/search/group_layouts.hpp"
#include "mapping/search/hot_region.hpp"
#include "mapping/search/mesh_square.hpp"
#include "mapping/search/tilings.hpp"

namespace tilewright::detail {
namespace {

// The search may do this much work, in the SearchBudget's units, after its first plan.
constexpr double least_budget = 3e5, budget_per_stage = 5e4, most_budget = 2e6;
constexpr Index network_products = 16;

struct Candidate {
  Distribution layout;
  std::string why;
};

// A rule that extends what is pinned of an array to all of it, where that is one box.
std::optional<Distribution> extended(const Distribution& pinned) {
  const Shape& shape = pinned.shape();
  const Index mapped = product(shape) - count_unmapped(pinned);
  if (mapped == product(shape)) return pinned;
  if (mapped < product(shape) / 32 || mapped == 0) return std::nullopt;
  Box around{shape, shape};
  for (const auto& [tile, box] : pinned.boxes())
    around = tile == unmapped ? around : hull(around, box);
  if (around.volume() != mapped) return std::nullopt;
  Projection inward = identity_projection(shape.size()), outward = inward;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    outward[axis].offset = -(inward[axis].offset = around.begin[axis]);
  return pinned.pull_back(around.extents(), inward).pull_back(shape, outward);
}

class LayoutSearch {
 public:
  LayoutSearch(TilePlanner& planner, const Layouts& pinned)
      : planner_(planner),
        buffers_(planner.lowered().buffers),
        hardware_(planner.hardware()),
        pinned_(pinned),
        ranking_(planner.lowered(), planner.weights(), hardware_),
        is_free_(buffers_.size()) {
    for (std::size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
      is_free_[buffer] = pinned[buffer] && count_unmapped(pinned[buffer]) > 0;
    }
    for (const std::vector<Stage>& block : planner.lowered().blocks) {
      budget_ =
          std::min(budget_ + budget_per_stage * static_cast<double>(block.size()), most_budget);
      for (const Stage& stage : block) {
        products_ += sums_products(stage) ? 1 : 0;
        has_lookups_ = has_lookups_ || looked_up_table(stage, buffers_) != nullptr;
        if (can_split(stage))
          for_each_access(stage, [&](const Access& access) { reduced_.insert(access.buffer); });
      }
    }
  }

  Found run(Effort effort) && {
    if (std::ranges::count(is_free_, true) == 0) return {pinned_, planner_.plan(pinned_)};
    // A network's layouts follow from its products, and each further plan of it is dear. The other
    // proposals also know nothing of stages with tiles of their own.
    const bool is_placed = has_ranges(planner_.lowered());
    if (!is_placed && products_ > 0 && fits_on_a_square()) return finish();
    if (products_ > 1 || has_lookups_ || is_placed || planner_.is_sliced()) place_by_first_use();
    if (is_placed || (best_ && products_ >= network_products)) return finish();
    start();
    if (effort == Effort::first_plans) best_->is_final = false;
    if (effort == Effort::first_plans || is_hopeless()) return finish();
    spread_hot_regions();
    for (Score before{.overflow = -1}; best_->plan.score != before && !is_spent();) {
      before = best_->plan.score;
      move_groups();
      if (best_->plan.score == before && can_afford_linear()) move_together();
      if (best_->plan.score == before) move_singly();
    }
    return finish();
  }

 private:
  struct Choices {
    AlignmentGroup group;
    std::vector<Candidate> candidates;  // for its leader, the most promising first
    std::optional<Reason::RunnerUp> runner_up;
  };
  struct Proposal {
    Layouts layouts;
    std::vector<std::pair<int, Reason>> reasons = {};  // for what it changes
  };
  struct Trial {
    Layouts layouts;
    Score score;
    double main_cycles;
  };

  // The budget is tripled while no plan fits.
  [[nodiscard]] bool is_spent() const {
    return planner_.spent() - spent_on_first_ > budget_ * (best_->plan.score.overflow > 0 ? 3 : 1);
  }

  [[nodiscard]] bool is_hopeless() const {
    return stored_bytes(buffers_) >
           static_cast<double>(hardware_.core.bytes) * static_cast<double>(hardware_.tiles());
  }

  // No two tiles are alike in row-major pieces, so each is costed by itself.
  [[nodiscard]] bool can_afford_linear() const {
    constexpr double work_per_tile = 40;
    return static_cast<double>(hardware_.tiles()) * work_per_tile < budget_;
  }

  void put(Proposal& proposal, int buffer, const Distribution& layout, std::string why) const {
    if (!is_free_[buffer]) return;
    proposal.layouts[buffer] = fill_in(pinned_[buffer], layout);
    proposal.reasons.push_back({buffer, {std::move(why)}});
  }

  void put(Proposal& proposal, const AlignmentGroup& group, const Candidate& candidate) const {
    const std::string beside =
        "beside '" + buffers_[group.leader()].name + "', in step with which it is used";
    for (const auto& [buffer, to_leader] : group.members) {
      if (!is_free_[buffer]) continue;
      put(proposal, buffer, candidate.layout.pull_back(buffers_[buffer].shape, to_leader),
          buffer == group.leader() ? candidate.why : beside);
    }
  }

  void consider(Proposal proposal) {
    std::size_t hash = 0;
    for (const Distribution& layout : proposal.layouts)
      boost::hash_combine(hash, layout ? layout.hash() : 0);
    if ((best_ && is_spent()) || !tried_.insert(hash).second) return;
    TilePlan plan = planner_.plan(proposal.layouts, !best_ || best_->plan.score.overflow > 0);
    trials_.push_back({proposal.layouts, plan.score, plan.main_cycles});
    if (!best_) spent_on_first_ = planner_.spent();
    if (best_ && !(plan.score < best_->plan.score)) return;
    for (auto& [buffer, reason] : proposal.reasons) reasons_[buffer] = std::move(reason);
    best_ = {std::move(proposal.layouts), std::move(plan)};
  }

  Choices choices_for(AlignmentGroup group) {
    Choices choices{std::move(group)};
    const Shape& shape = buffers_[choices.group.leader()].shape;
    const std::vector<RankedLayout> ranked = ranking_.of(choices.group);
    // Layouts that follow what the user mapped come first, unless they crowd a few tiles.
    std::vector<Candidate> crowded;
    for (const auto& [buffer, to_leader] : choices.group.members) {
      const auto rule = pinned_[buffer] ? extended(pinned_[buffer]) : std::nullopt;
      const auto beside =
          rule ? aligned(*rule, identity_projection(rule->shape().size()), shape, to_leader)
               : std::nullopt;
      if (!beside) continue;
      (beside->spread().peak <= 4 * ranked[0].leader.spread().peak ? choices.candidates : crowded)
          .push_back(
              {*beside, "beside what the program mapped of '" + buffers_[buffer].name + "'"});
    }
    // Arrays that leave tiles free take turns, which evens out memory.
    if (const auto moved = moved_to(ranked[0].leader, next_tile_, hardware_);
        moved && next_tile_ > 0) {
      choices.candidates.push_back({*moved, "small, so it takes its turn on tiles that hold less"});
    } else {
      next_tile_ = 0;
    }
    const auto [low, high] = ranked[0].leader.grid()->place_bounds();
    next_tile_ = (next_tile_ + high - low + 1) % hardware_.tiles_per_device;
    for (const RankedLayout& layout : ranked) {
      choices.candidates.push_back(
          {layout.leader, choices.group.stages.empty()
                              ? "no step walks through it, so it is spread evenly"
                              : "the blocks with the least work and halo traffic on a tile"});
      if (&layout == &ranked.front())
        choices.candidates.insert(choices.candidates.end(), crowded.begin(), crowded.end());
    }
    if (ranked.size() > 1 && std::isfinite(ranked[1].cycles))
      choices.runner_up = {ranked[1].leader.text(), ranked[1].cycles, ranked[0].cycles,
                           "one typical tile's step"};
    return choices;
  }

  // An operand or result of reductions that no elementwise step ties to anything else.
  [[nodiscard]] bool stands_alone(const AlignmentGroup& group) const {
    const auto is_stored = [&](const Member& member) {
      return buffers_[member.buffer].storage != nullptr;
    };
    const auto is_reduced = [&](const Member& member) { return reduced_.contains(member.buffer); };
    const auto has_own_work = [&](const GroupStage& walk) {
      return std::ranges::any_of(walk.stage->body, [&](const Value& value) {
        return value.op == Op::load && value.access.buffer == group.leader();
      });
    };
    return count_unmapped(pinned_[group.leader()]) == product(buffers_[group.leader()].shape) &&
           std::ranges::count_if(group.members, is_stored) == 1 &&
           std::ranges::any_of(group.members, is_reduced) &&
           std::ranges::none_of(group.stages, has_own_work);
  }

  bool fits_on_a_square() {
    const std::map<int, Distribution> square = layouts_on_a_square(planner_.lowered(), hardware_);
    const auto is_unmapped = [&](const auto& entry) {
      return count_unmapped(pinned_[entry.first]) == product(buffers_[entry.first].shape);
    };
    if (square.empty() || !std::ranges::all_of(square, is_unmapped)) return false;
    place_by_first_use(square);
    return best_->plan.score.overflow == 0;
  }

  void place_by_first_use(const std::map<int, Distribution>& on_square = {}) {
    Proposal proposal{pinned_};
    std::vector<int> deferred;
    for (int buffer = 0; buffer < std::ssize(buffers_); ++buffer) {
      if (!is_free_[buffer]) continue;
      if (on_square.contains(buffer)) {
        put(proposal, buffer, on_square.at(buffer),
            "on a square of the mesh, along whose lines a product's operands travel");
        continue;
      }
      const Buffer& array = buffers_[buffer];
      if (count_unmapped(pinned_[buffer]) == product(array.shape)) {
        deferred.push_back(buffer);
        continue;
      }
      put(proposal, buffer, compact_blocks(array.shape, array.dtype, hardware_),
          "spread evenly, where the program has not mapped it");
    }
    consider_by_first_use(std::move(proposal), deferred, "where the first step to use it runs");
  }

  void consider_by_first_use(Proposal proposal, const std::vector<int>& deferred,
                             const std::string& by_default) {
    for (const int buffer : deferred) proposal.layouts[buffer] = {};
    std::map<int, Reason> reasons = planner_.place_on_first_use(proposal.layouts);
    for (const int buffer : deferred)
      proposal.reasons.emplace_back(buffer, reasons.try_emplace(buffer, by_default).first->second);
    consider(std::move(proposal));
  }

  void start() {
    Proposal ranked{pinned_};
    for (AlignmentGroup& group : alignment_groups_of(planner_.lowered(), planner_.weights())) {
      if (std::ranges::none_of(group.members,
                               [&](const Member& member) { return is_free_[member.buffer]; }))
        continue;
      const Choices& choices = groups_.emplace_back(choices_for(std::move(group)));
      put(ranked, choices.group, choices.candidates.front());
    }
    std::vector<int> deferred;
    for (const Choices& choices : groups_) {
      if (stands_alone(choices.group)) deferred.push_back(choices.group.leader());
    }
    if (!deferred.empty())
      consider_by_first_use(ranked, deferred, "beside the values that are assigned to it");
    consider(std::move(ranked));
  }

  // All arrays change in one proposal. If only one of two that are used together became cyclic, the
  // traffic between them would hide the gain.
  void spread_hot_regions() {
    std::vector<Proposal> proposals;
    for (int buffer = 0; buffer < std::ssize(buffers_); ++buffer) {
      if (!is_free_[buffer]) continue;
      const std::vector<Distribution> layouts =
          layouts_for_hot_region(buffer, planner_.lowered(), planner_.weights(), hardware_);
      for (std::size_t rank = 0; rank < layouts.size(); ++rank) {
        if (rank == proposals.size()) proposals.push_back({best_->layouts});
        put(proposals[rank], buffer, layouts[rank],
            "cyclic, which spreads the part of it that is used most");
      }
    }
    for (Proposal& proposal : proposals) consider(std::move(proposal));
  }

  void move_groups() {
    for (std::size_t rank = 0, more = 1; more > 0; ++rank) {
      more = 0;
      for (const Choices& choices : groups_) {
        if (rank >= choices.candidates.size() || is_spent()) continue;
        ++more;
        Proposal proposal{best_->layouts};
        put(proposal, choices.group, choices.candidates[rank]);
        consider(std::move(proposal));
      }
    }
  }

  // Layouts that line up across reshapes and groups, but only if everything takes them.
  void move_together() {
    for (Index tiles = hardware_.tiles(); !is_spent(); tiles = ceil_div(tiles, 2)) {
      Proposal proposal{best_->layouts};
      for (int buffer = 0; buffer < std::ssize(buffers_); ++buffer) {
        if (is_free_[buffer])
          put(proposal, buffer, Distribution::linear(buffers_[buffer].shape, 1, tiles),
              "every array is in row-major pieces, which then line up");
      }
      consider(std::move(proposal));
      if (tiles == 1 ||
          best_->plan.score.cycles > 1e4 * static_cast<double>(floor_div(hardware_.tiles(), tiles)))
        break;
    }
  }

  // One storage at a time tries layouts apart from its alignment group, while the budget lasts.
  void move_singly() {
    for (int buffer = 0; buffer < std::ssize(buffers_) && !is_spent(); ++buffer) {
      if (!is_free_[buffer]) continue;
      const Shape& shape = buffers_[buffer].shape;
      std::vector<Distribution> layouts = even_tilings(shape, hardware_);
      if (can_afford_linear()) layouts.push_back(Distribution::linear(shape, 1, hardware_.tiles()));
      for (const Distribution& layout : layouts) {
        Proposal proposal{best_->layouts};
        put(proposal, buffer, layout, "the cheapest of the layouts tried for it alone");
        consider(std::move(proposal));
      }
    }
  }

  Found finish() {
    for (const Choices& choices : groups_) {
      for (const Member& member : choices.group.members) {
        if (is_free_[member.buffer] && !reasons_[member.buffer].runner_up)
          reasons_[member.buffer].runner_up = choices.runner_up;
      }
    }
    std::ranges::stable_sort(trials_, {}, &Trial::score);
    for (auto& [buffer, reason] : reasons_) {
      const auto differs = [&, at = buffer](const Trial& trial) {
        return !are_same(trial.layouts[at], best_->layouts[at]);
      };
      if (const auto other = std::ranges::find_if(trials_, differs); other != trials_.end()) {
        reason.runner_up = {
            other->layouts[buffer].text(), other->main_cycles, best_->plan.main_cycles,
            other->score.overflow > 0 ? "the program, which then does not fit" : "the program"};
      }
      best_->plan.reasons[buffer] = std::move(reason);
    }
    return std::move(*best_);
  }

  TilePlanner& planner_;
  const std::vector<Buffer>& buffers_;
  const Hardware& hardware_;
  const Layouts& pinned_;
  GroupLayouts ranking_;
  std::vector<bool> is_free_;  // [buffer]: a storage with elements that are not mapped
  std::set<int> reduced_;      // the buffers that reductions touch
  std::vector<Choices> groups_;
  Index next_tile_ = 0, products_ = 0;
  bool has_lookups_ = false;
  double budget_ = least_budget, spent_on_first_ = 0;
  std::set<std::size_t> tried_;
  std::vector<Trial> trials_;
  std::optional<Found> best_;
  std::map<int, Reason> reasons_;
};

}  // namespace

Found search_layouts(TilePlanner& planner, const Layouts& pinned, Effort effort) {
  return LayoutSearch(planner, pinned).run(effort);
}

}  // namespace tilewright::detail
