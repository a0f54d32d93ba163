#include "sim/report/layers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "graph/base/error.hpp"
#include "graph/stage/op_costs.hpp"
#include "mapping/cost/compute_cost.hpp"
#include "mapping/network/rough_cost.hpp"

namespace tilewright {
namespace detail {
namespace {

// How a phase's compute and its exchange fall to its stages, by what its slowest tile does.
struct StageShares {
  std::vector<double> compute, exchange;  // [stage], each summing to 1
};

StageShares shares_in(const Phase& phase, const PhaseCost& cost, const CostedPlan& costed) {
  const auto slowest = std::ranges::max_element(cost.of_class, {}, &TileCost::cycles);
  const Index tile = cost.classes.representatives[slowest - cost.of_class.begin()];
  const std::vector<Buffer>& buffers = costed.plan.buffers;
  const Core& core = costed.hardware().core;
  RequiredRegions regions = required_regions_of(costed.plan, phase, tile);
  StageShares shares{std::vector<double>(phase.size()), std::vector<double>(phase.size())};
  for (const StagePiece& piece : regions.pieces) {
    shares.compute[piece.stage] +=
        core.stage_cycles +
        StageCost(phase[piece.stage].stage, buffers, core).cycles(piece, regions.windows);
    for (const int loaded : piece.loaded) {
      if (loaded < 0) continue;
      Window& window = regions.windows[loaded];
      for (const Box& box : std::exchange(window.missing, {})) {
        shares.exchange[piece.stage] +=
            static_cast<double>(box.volume() * size_of(buffers[window.buffer].dtype));
      }
    }
  }
  for (std::vector<double>* parts : {&shares.compute, &shares.exchange}) {
    if (std::ranges::max(*parts) == 0) parts->front() = 1;
    const double all = std::accumulate(parts->begin(), parts->end(), 0.0);
    for (double& part : *parts) part /= all;
  }
  return shares;
}

// A stage's arithmetic, and the cycles that this or reading its weights once would take at best.
struct IdealWork {
  double operations = 0, cycles = 0;
  bool uses_matrix_unit = false;
};

IdealWork ideal_work(const Stage& stage, const CostedPlan& costed) {
  const Core& core = costed.hardware().core;
  const std::vector<LoopSet> loops = loops_of_values(stage.body, stage.extents.size());
  LoopSet is_reduced(stage.parallel, false);
  is_reduced.resize(stage.extents.size(), true);
  const bool contracts =
      stage.combiner &&
      match_contraction(*stage.combiner, stage.body[stage.results.front()], loops, is_reduced);
  IdealWork work;
  double rate = 0, stored_bytes = 0, dram_bytes = 0;
  bool only_combines = true;
  for (std::size_t at = 0; at < stage.body.size(); ++at) {
    const Value& value = stage.body[at];
    double times = 1;
    for (std::size_t loop = 0; loop < stage.extents.size(); ++loop)
      times *= loops[at][loop] ? static_cast<double>(stage.extents[loop]) : 1;
    work.operations += tile_op_costs(1).of(value.op) * times;
    rate = std::max(rate, core.vector_ops[value.type]);
    if (value.op != Op::load) continue;
    const Buffer& array = costed.plan.buffers[value.access.buffer];
    const double on_matrix_unit = contracts ? core.matrix_ops[array.dtype] : 0;
    work.uses_matrix_unit = work.uses_matrix_unit || on_matrix_unit > 0;
    rate = std::max({rate, core.vector_ops[array.dtype], on_matrix_unit});
    only_combines = only_combines && costed.plan.is_partial(value.access.buffer);
    if (array.storage)
      (array.is_off_chip() ? dram_bytes : stored_bytes) +=
          std::min(times * static_cast<double>(size_of(array.dtype)), bytes_of(array));
  }
  if (only_combines) return {};
  if (stage.combiner) work.operations += static_cast<double>(product(stage.extents));
  work.cycles = std::max(work.operations / rate, stored_bytes / core.load_bytes_per_cycle) /
                tiles_of(stage, costed.hardware());
  if (const Dram& dram = costed.hardware().dram; dram_bytes > 0) {
    const auto channels = static_cast<double>(dram.channels * costed.hardware().devices);
    work.cycles = std::max(work.cycles, dram_bytes / (channels * dram.read_bytes_per_cycle));
  }
  return work;
}

class LayerTally {
 public:
  explicit LayerTally(const Profile& profile) : profile_(profile), costed_(*profile.costed) {
    std::map<const PhaseCost*, StageShares> known;
    for (const TimelineStep& step : profile.timeline) {
      const Phase& phase = costed_.plan.blocks[step.block][step.phase];
      const auto [shares, is_new] = known.try_emplace(step.cost);
      if (is_new) shares->second = shares_in(phase, *step.cost, costed_);
      for (std::size_t at = 0; at < phase.size(); ++at)
        add(step, phase[at].stage, shares->second.compute[at], shares->second.exchange[at]);
    }
  }

  [[nodiscard]] std::vector<LayerCost> rows() const {
    std::vector<const std::pair<const std::string, Totals>*> sorted;
    for (const auto& entry : totals_) sorted.push_back(&entry);
    std::ranges::sort(sorted, {}, [](const auto* entry) { return entry->second.order; });
    std::vector<LayerCost> rows;
    rows.reserve(sorted.size());
    for (const auto* entry : sorted) rows.push_back(row_of(entry->first, entry->second));
    return rows;
  }

 private:
  struct Totals {
    Shape order;  // of first appearance, for each level of the name
    Cycles cycles = {};
    double matrix_cycles = 0, exchange_bytes = 0, operations = 0, ideal_cycles = 0;
    Index peak_bytes = 0;
    std::set<int> storages = {};
    std::string fused_into = {};
  };

  // Those of "a", "a/b" and "a/b/c".
  std::vector<Totals*> levels_of(const std::string& name) {
    std::vector<Totals*> levels;
    for (std::size_t end = 0; end != std::string::npos;) {
      end = name.find('/', end + 1);
      Shape order = levels.empty() ? Shape() : levels.back()->order;
      order.push_back(std::ssize(totals_));
      levels.push_back(&totals_.try_emplace(name.substr(0, end), Totals{order}).first->second);
    }
    return levels;
  }

  void add(const TimelineStep& step, const Stage& stage, double of_compute, double of_exchange) {
    const std::string name = stage.names.empty() ? "(unnamed)" : stage.names.front();
    for (std::size_t at = stage.names.size(); at-- > 1;)
      levels_of(stage.names[at]).back()->fused_into = name;
    const IdealWork ideal = ideal_work(stage, costed_);
    const double computing = step.cost->cycles.stages * of_compute * step.runs;
    Cycles moving = step.cost->cycles;
    moving.stages = 0;
    for (Totals* totals : levels_of(name)) {
      totals->cycles.add(moving, of_exchange * step.runs);
      totals->cycles.stages += computing;
      totals->matrix_cycles += ideal.uses_matrix_unit ? computing : 0;
      totals->exchange_bytes +=
          static_cast<double>(step.cost->exchange_bytes) * of_exchange * step.runs;
      totals->operations += ideal.operations * step.runs;
      totals->ideal_cycles += ideal.cycles * step.runs;
      totals->peak_bytes =
          std::max(totals->peak_bytes, profile_.memory.phases[step.block][step.phase].bytes);
      for_each_access(stage, [&](const Access& access) {
        if (costed_.plan.buffers[access.buffer].storage) totals->storages.insert(access.buffer);
      });
    }
  }

  [[nodiscard]] LayerCost row_of(const std::string& name, const Totals& totals) const {
    const Cycles& cycles = totals.cycles;
    const std::array<std::pair<double, const char*>, 7> parts = {
        {{totals.matrix_cycles, "matrix unit"},
         {cycles.stages - totals.matrix_cycles, "vector unit"},
         {cycles.copies, "copies"},
         {cycles.on_chip - cycles.dram, "exchange"},
         {cycles.dram, "DRAM"},
         {cycles.between_chips, "chip links"},
         {cycles.sync, "sync"}}};
    const auto whole = [](double count) { return saturated(std::round(count)); };
    double stored = 0;
    for (const int buffer : totals.storages) stored += bytes_of(costed_.plan.buffers[buffer]);
    const bool has_work = cycles.total() > 0;
    return {
        .name = name,
        .cycles = whole(cycles.total()),
        .compute_cycles = whole(cycles.compute()),
        .exchange_cycles = whole(cycles.exchange()),
        .exchange_bytes = whole(totals.exchange_bytes),
        .stored_bytes = whole(stored),
        .peak_bytes = totals.peak_bytes,
        .operations = totals.operations,
        .share_of_roofline = has_work ? totals.ideal_cycles / cycles.total() : 0,
        .bound = has_work
                     ? std::ranges::max(parts, {}, [](const auto& one) { return one.first; }).second
                 : totals.fused_into.empty() ? ""
                                             : "fused into " + totals.fused_into};
  }

  const Profile& profile_;
  const CostedPlan& costed_;
  std::map<std::string, Totals> totals_;
};

}  // namespace

std::vector<LayerCost> layers_of(const Profile& profile) { return LayerTally(profile).rows(); }

}  // namespace detail

std::vector<LayerCost> Report::layers() const {
  return detail::layers_of(detail::profile_of("layers", *this));
}

std::string Report::layers_text(Index depth) const {
  using detail::bytes_text;
  if (depth < 1) detail::fail("layers_text: the depth is {}; give at least 1", depth);
  const std::vector<LayerCost> rows = layers();
  const auto level = [](const LayerCost& row) {
    return std::count(row.name.begin() + 1, row.name.end(), '/');
  };
  double all = 0;
  for (const LayerCost& row : rows) all += level(row) == 0 ? static_cast<double>(row.cycles) : 0;
  constexpr std::string_view line = "{:>12} {:>6} {:>10} {:>10} {:>10} {:>9}  {:<12} {}\n";
  std::string table = fmt::format(line, "cycles", "share", "exchanged", "stored", "fullest",
                                  "roofline", "bound by", "name");
  const auto in_percent = [](double share) { return fmt::format("{:.1f}%", 100 * share); };
  for (const LayerCost& row : rows) {
    if (level(row) >= depth) continue;
    const bool is_fused = row.cycles == 0 && !row.bound.empty();
    table += fmt::format(
        line, row.cycles, in_percent(static_cast<double>(row.cycles) / std::max(all, 1.0)),
        bytes_text(row.exchange_bytes), bytes_text(row.stored_bytes), bytes_text(row.peak_bytes),
        in_percent(row.share_of_roofline), is_fused ? "" : row.bound,
        std::string(2 * level(row), ' ') + row.name + (is_fused ? ", " + row.bound : ""));
  }
  return table;
}

}  // namespace tilewright
