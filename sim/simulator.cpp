#include "sim/simulator.hpp"

#include <unistd.h>

#include <numeric>
#include <unordered_map>

#include "graph/base/error.hpp"
#include "mapping/planner/tile_plan.hpp"
#include "sim/dry_run.hpp"
#include "sim/exec/loaded_plan.hpp"
#include "sim/report/profile.hpp"

namespace tilewright {
namespace detail {
namespace {

void check_that_it_fits(const Graph& graph, const CostedPlan& costed) {
  const MemoryUse memory = memory_use(costed.plan, costed.cost);
  const Hardware& hardware = costed.hardware();
  if (const Fullness& fullest = memory.fullest; fullest.bytes > hardware.core.bytes) {
    fail(
        "Engine: the graph does not fit '{}': tile {} needs {} bytes and has {}; the largest "
        "tensors there are {}. {}",
        hardware.name, fullest.tile, fullest.bytes, hardware.core.bytes,
        holdings_text(costed, holdings(costed.cost, memory.lifetimes, fullest), '\''),
        shortfall_text(graph));
  }
  const Index needed =
      saturated(std::accumulate(memory.peak_bytes.begin(), memory.peak_bytes.end(), 0.0));
  const Index available = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (needed > available) {
    fail("Engine: simulating the tiles takes {} and this computer has {}; estimate needs no data",
         bytes_text(needed), bytes_text(available));
  }
}

std::shared_ptr<const CostedPlan> fitting_plan(const Graph& graph) {
  auto costed = std::make_shared<CostedPlan>(graph);
  check_that_it_fits(graph, *costed);
  return costed;
}

class TileSimulator final : public Simulator {
 public:
  explicit TileSimulator(const Graph& graph)
      : variables_{.id = dataflow_of(graph).id, .variables = dataflow_of(graph).variables},
        costed_(fitting_plan(graph)),
        places_(places_of(costed_->plan)),
        tiles_(costed_->plan, costed_->hardware()) {
    for (const NodePtr& variable : variables_.variables) {
      buffers_.emplace(variable.get(), static_cast<int>(buffers_.size()));
    }
  }

  void run(const std::string& program, Index times, const Streams& streams) override {
    last_ = {program, tiles_.run(costed_->plan.programs.at(program), times, streams)};
    if (last_->tally.index_fault) fail_on_index();
  }

  // This is the host looking at the tiles, so its temporaries do not count against their memory.
  void run_once(const StatementPtr& statement, const Streams& streams) override {
    Dataflow dataflow = variables_;
    dataflow.programs.emplace("once", statement);
    Lowered lowered = lower(dataflow);
    for (std::size_t variable = 0; variable < buffers_.size(); ++variable)
      lowered.buffers[variable].memory = costed_->plan.buffers[variable].memory;
    const Plan plan = partition(std::move(lowered), places_);
    LoadedPlan visitor(plan, costed_->hardware(), &tiles_);
    if (visitor.run(plan.programs.at("once"), 1, streams).index_fault) fail_on_index();
  }

  void read(const Node& variable, const Box& box, std::byte* bytes) override {
    tiles_.read(buffers_.at(&variable), box, bytes);
  }
  void write(const Node& variable, const Box& box, const std::byte* bytes) override {
    tiles_.write(buffers_.at(&variable), box, bytes);
  }

  // Cycles come from the model. Bytes are those that the tiles really held and copied.
  [[nodiscard]] Report report() const override {
    if (!last_) return {.peak_bytes = tiles_.peak_bytes({})};
    Report report =
        report_of(std::make_shared<Profile>(costed_, last_->program, last_->tally.counts));
    report.exchange_bytes = last_->tally.exchange_bytes;
    report.peak_bytes = tiles_.peak_bytes(report.profile_->steps());
    return report;
  }

 private:
  struct LastRun {
    std::string program;
    Tally tally;
  };

  Dataflow variables_;
  std::shared_ptr<const CostedPlan> costed_;
  Places places_;
  LoadedPlan tiles_;
  std::unordered_map<const Node*, int> buffers_;
  std::optional<LastRun> last_;
};

}  // namespace

std::unique_ptr<Simulator> make_simulator(const Graph& graph) {
  return std::make_unique<TileSimulator>(graph);
}

}  // namespace detail

Report estimate(const Graph& graph, std::string_view program) {
  using namespace detail;
  const Dataflow& dataflow = dataflow_of(graph);
  if (!dataflow.programs.contains(program)) {
    fail("estimate: there is no program '{}'; the programs are: {}", program,
         quoted_keys(dataflow.programs));
  }
  const auto costed = std::make_shared<CostedPlan>(graph);
  const std::vector<Step>& steps = costed->plan.programs.find(program)->second;
  std::optional<BlockCounts> counted = dry_run(steps, costed->cost.blocks.size());
  BlockCounts counts = counted ? std::move(*counted) : costed->cost.expected_counts(steps);
  return report_of(std::make_shared<Profile>(costed, std::string(program), std::move(counts)));
}

}  // namespace tilewright
