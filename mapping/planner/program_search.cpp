#include "mapping/planner/program_search.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "mapping/network/chips.hpp"
#include "mapping/network/rough_cost.hpp"
#include "mapping/network/spill.hpp"
#include "mapping/planner/layout_search.hpp"

namespace tilewright::detail {
namespace {

// Once a form fits, others are tried until this much work is done, in the SearchBudget's units.
constexpr double budget_for_forms = 1.5e6;
// The shares of free memory that temporaries may take. Copies of operands need the rest.
constexpr std::array temporary_shares = {0.55, 0.3, 0.12};
// And of all memory, for what is not spilled. Layouts are never quite even, and windows need room.
constexpr std::array resident_shares = {0.7, 0.45, 0.2, 0.0};

bool have_same_buffers(const Lowered& a, const Lowered& b) {
  return std::ranges::equal(a.buffers, b.buffers, {}, &Buffer::shape, &Buffer::shape);
}

class ProgramSearch {
 public:
  ProgramSearch(const MappedGraph& graph, const Hardware& hardware)
      : graph_(graph),
        hardware_(hardware),
        quick_(lowered_to_save(Saving::cycles)),
        partitioner_(quick_, hardware),
        free_bytes_(static_cast<double>(hardware.core.bytes) -
                    stored_bytes(quick_.buffers) / static_cast<double>(hardware.tiles())) {}

  TilePlan run() && {
    std::vector<TileProgram> forms = on_chips(quick_);
    if (const Lowered lean = lowered_to_save(Saving::memory); !have_same_buffers(lean, quick_)) {
      forms.push_back(on_chips(lean).front());
    }
    for (bool has_tried = false; const TileProgram& form : forms) {
      if (hardware_.has_dram() && (free_bytes_ <= 0 || (has_tried && !fits_whole()))) break;
      has_tried = true;
      if (!best_ || (free_bytes_ > 0 && wants_more())) try_in_slices(form, forms.size() == 1);
    }
    try_with_spills(forms.front());
    TilePlanner planner(best_->program, partitioner_);
    if (!best_->found.is_final)
      best_->found = search_layouts(planner, pinned_in(best_->program), Effort::whole_budget);
    return finished(planner, std::move(best_->found));
  }

 private:
  struct Best {
    TileProgram program;
    Found found;
    bool is_sliced_to_fit = false;
  };

  [[nodiscard]] bool fits() const { return best_->found.plan.score.overflow == 0; }
  [[nodiscard]] bool fits_whole() const { return best_ && fits() && !best_->is_sliced_to_fit; }
  [[nodiscard]] bool wants_more() const {
    return !fits() || partitioner_.spent() < budget_for_forms;
  }
  [[nodiscard]] Layouts pins_of(const Lowered& lowered) const {
    return pinned_layouts(graph_, lowered.buffers, hardware_);
  }
  [[nodiscard]] Layouts pinned_in(const TileProgram& program) const {
    return without_dram(pins_of(program.lowered), program.lowered.buffers);
  }

  [[nodiscard]] Lowered lowered_to_save(Saving saving) const {
    Lowered lowered = lower_for_tiles(graph_.dataflow, hardware_, saving);
    honour_dram_pins(lowered, pins_of(lowered), hardware_);
    return lowered;
  }

  // The most promising first.
  [[nodiscard]] std::vector<TileProgram> on_chips(const Lowered& lowered) const {
    std::vector<TileProgram> forms = {{lowered}};
    const Layouts pinned = pinned_in(forms.front());
    const auto is_placed = [](const Distribution& one) { return tiles_under(one).has_value(); };
    const bool is_free = !has_ranges(lowered) && std::ranges::none_of(pinned, is_placed);
    if (!has_ranges(lowered) && keep_to_part_of_wafer(forms.front().lowered, pinned, hardware_))
      return forms;
    if (hardware_.devices == 1) return forms;
    TileProgram other = forms.front();
    const double confined = keep_near_operands(other.lowered, pinned, hardware_);
    constexpr double most = 0.75, some = 0.1;
    if (confined > some) {
      forms.insert(confined > most ? forms.begin() : forms.end(), std::move(other));
    } else if (other = forms.front(); is_free && cut_into_chips(other.lowered, hardware_)) {
      forms.insert(forms.begin(), std::move(other));
    }
    for (TileProgram& form : forms)
      slice_into_micro_batches(form.lowered, temporary_shares.front() * free_bytes_, hardware_,
                               form.sliced);
    return forms;
  }

  void try_in_slices(const TileProgram& whole, bool is_only_form) {
    std::size_t buffers = 0;  // of the last one tried; slicing adds some
    for (const double share : temporary_shares) {
      TileProgram program = whole;
      if (free_bytes_ > 0)
        slice_to_fit(program.lowered, share * free_bytes_, hardware_, program.sliced);
      if (std::exchange(buffers, program.lowered.buffers.size()) == program.lowered.buffers.size())
        continue;
      const bool is_whole = buffers == whole.lowered.buffers.size();
      // Streaming through DRAM beats many small slices.
      constexpr std::size_t many_times = 2, some_buffers = 100;
      if (hardware_.has_dram() &&
          buffers > many_times * whole.lowered.buffers.size() + some_buffers)
        return;
      const bool is_first = !best_;
      const Score before = is_first ? Score() : best_->found.plan.score;
      const bool has_room = attempt(std::move(program), is_only_form && is_whole, !is_whole);
      if (has_room && !is_whole && share == temporary_shares.front() && wants_more())
        attempt(whole, false);
      if (has_room || !wants_more() || hardware_.has_dram()) return;
      if (!is_first && is_far_from_fitting(best_->found.plan.score, before, hardware_.core)) return;
    }
  }

  void try_with_spills(TileProgram program) {
    if (fits_whole() || (best_ && !hardware_.has_dram())) return;
    for (const double share : resident_shares) {
      const bool is_new = spill(program.lowered, pins_of(program.lowered), share, hardware_);
      if ((is_new || !best_) && attempt(program, false)) return;
    }
  }

  // Returns whether it fits.
  bool attempt(TileProgram program, bool is_likely_best, bool is_sliced_to_fit = false) {
    TilePlanner planner(program, partitioner_);
    Found found = search_layouts(planner, pinned_in(program),
                                 is_likely_best ? Effort::whole_budget : Effort::first_plans);
    const Score score = found.plan.score;
    if (!best_ || score < best_->found.plan.score)
      best_ = {std::move(program), std::move(found), is_sliced_to_fit};
    return score.overflow == 0;
  }

  [[nodiscard]] TilePlan finished(TilePlanner& planner, Found found) const {
    const std::vector<Buffer>& buffers = planner.lowered().buffers;
    std::map<int, Reason> reasons = std::move(found.plan.reasons);
    TilePlan plan = planner.with_remaps(found.layouts, std::move(found.plan));
    const bool is_remapped = !plan.reasons.empty();
    for (auto& [buffer, reason] : reasons) {
      if (!is_remapped || (buffer < std::ssize(buffers) && buffers[buffer].storage))
        plan.reasons[buffer] = std::move(reason);
    }
    for (int buffer = 0; buffer < std::ssize(buffers); ++buffer) {
      if (buffers[buffer].annotation.layout) plan.reasons[buffer] = {"given by with_layout"};
      const NodePtr& storage = buffers[buffer].storage;
      if (!storage) continue;
      const auto mapping = graph_.mappings.find(storage->serial);
      const bool was_searched = mapping != graph_.mappings.end() && mapping->second.reason;
      plan.reasons.try_emplace(
          buffer, was_searched ? *mapping->second.reason : Reason{"mapped by the program"});
    }
    explain_dram(plan.plan, pins_of(planner.lowered()), plan.reasons);
    plan.work = partitioner_.spent();
    return plan;
  }

  const MappedGraph& graph_;
  const Hardware& hardware_;
  Lowered quick_;
  TilePartitioner partitioner_;
  double free_bytes_;  // on the average tile
  std::optional<Best> best_;
};

}  // namespace

TilePlan search_plan(const MappedGraph& graph, const Hardware& hardware) {
  return ProgramSearch(graph, hardware).run();
}

}  // namespace tilewright::detail
