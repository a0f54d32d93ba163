#include "sim/report/profile.hpp"

#include <algorithm>
#include <ranges>

#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t names_shown = 3;

std::vector<std::string> purposes_of(const Plan& plan) {
  std::vector<std::string> purposes(plan.buffers.size());
  for (const auto& [name, steps] : plan.programs) {
    for_each_step(steps, [&](const Step& step) {
      if (step.buffer < 0 || step.kind == Step::Kind::from_host) return;
      purposes[step.buffer] = step.kind == Step::Kind::to_host ? step.stream : "condition";
    });
  }
  for (std::size_t buffer = 0; buffer < purposes.size(); ++buffer) {
    if (plan.buffers[buffer].storage) purposes[buffer] = plan.buffers[buffer].name;
  }
  for (const std::vector<Phase>& block : plan.blocks) {
    for (auto phase = block.rbegin(); phase != block.rend(); ++phase) {
      for (auto placed = phase->rbegin(); placed != phase->rend(); ++placed) {
        for (const Value& value : placed->stage.body) {
          if (value.op != Op::load || plan.buffers[value.access.buffer].storage) continue;
          purposes[value.access.buffer] = purposes[placed->stage.store.buffer];
        }
      }
    }
  }
  return purposes;
}

// For each buffer, the variable or constant that was read last on the way to it, or -1.
std::vector<int> origins_of(const Plan& plan) {
  std::vector<std::pair<Index, int>> latest(plan.buffers.size(), {0, -1});  // when, and which
  Index now = 0;
  for (const std::vector<Phase>& block : plan.blocks) {
    for (const PlacedStage& placed : block | std::views::join) {
      auto& origin = latest[placed.stage.store.buffer];
      ++now;
      for (const Value& value : placed.stage.body) {
        if (value.op != Op::load) continue;
        const int buffer = value.access.buffer;
        origin = std::max(origin,
                          plan.buffers[buffer].storage ? std::pair(now, buffer) : latest[buffer]);
      }
    }
  }
  std::vector<int> origins(plan.buffers.size());
  for (int buffer = 0; buffer < std::ssize(origins); ++buffer) {
    origins[buffer] = plan.buffers[buffer].storage ? buffer : latest[buffer].second;
  }
  return origins;
}

// The first few of a list of names, each once.
class NameList {
 public:
  void add(const std::string& name) {
    if (name.empty() || holds(name)) return;
    if (names_.size() <= names_shown) names_.push_back(name);
  }

  [[nodiscard]] bool holds(const std::string& name) const {
    return std::ranges::count(names_, name) > 0;
  }

  [[nodiscard]] std::string text() const {
    std::string list;
    for (std::size_t at = 0; at < names_.size(); ++at) {
      list += (at == 0 ? "" : ", ") + (at < names_shown ? names_[at] : "…");
    }
    return list;
  }

 private:
  std::vector<std::string> names_;
};

// What a phase writes, or else works towards, and what it reads.
std::string phase_name(const Phase& phase, const CostedPlan& costed) {
  const Plan& plan = costed.plan;
  NameList written, purposes, read;
  bool combines = false;
  for (const PlacedStage& placed : phase) {
    const int buffer = placed.stage.store.buffer;
    (plan.buffers[buffer].storage ? written : purposes).add(costed.purposes[buffer]);
  }
  const auto add_sources = [&](bool even_written_ones) {
    for (const PlacedStage& placed : phase) {
      for (const Value& value : placed.stage.body) {
        if (value.op != Op::load) continue;
        combines = combines || plan.is_partial(value.access.buffer);
        const int origin = costed.origins[value.access.buffer];
        if (origin < 0 || (!even_written_ones && written.holds(costed.names[origin]))) continue;
        read.add(costed.names[origin]);
      }
    }
  };
  NameList formulas;
  for (const PlacedStage& placed : phase)
    formulas.add(placed.stage.names.empty() ? "" : placed.stage.names.front());
  add_sources(false);
  add_sources(true);
  const std::string aim = formulas.text().empty() ? "for " + purposes.text() : formulas.text();
  const std::string named = formulas.text().empty() ? "" : formulas.text() + ": ";
  return (written.text().empty() ? aim : named + written.text()) +
         (read.text().empty() ? "" : " ← " + read.text()) + (combines ? " (combining)" : "");
}

}  // namespace

CostedPlan::CostedPlan(const Graph& graph)
    : target(graph.target()),
      compiled(plan_on_tiles(graph)),
      plan(compiled->plan),
      cost(compiled->cost),
      chips(plan, cost, hardware()),
      purposes(purposes_of(plan)),
      origins(origins_of(plan)) {
  for (std::size_t buffer = 0; buffer < plan.buffers.size(); ++buffer) {
    std::string& name = names.emplace_back(label_of(plan.buffers[buffer]));
    if (plan.buffers[buffer].storage || name != plan.buffers[buffer].name) continue;
    const std::string origin = origins[buffer] < 0 ? "" : plan.buffers[origins[buffer]].name;
    if (!origin.empty() && origin != purposes[buffer]) name += " from " + origin;
    if (!purposes[buffer].empty()) name += " for " + purposes[buffer];
  }
}

FabricLoad CostedPlan::load_in(int block, int phase) const {
  return cost_of({plan, plan.blocks[block][phase]}, hardware(), Detail::fabric_load).load;
}

Profile::Profile(std::shared_ptr<const CostedPlan> plan, std::string program_name,
                 BlockCounts block_counts)
    : costed(std::move(plan)),
      program(std::move(program_name)),
      counts(std::move(block_counts)),
      cycles(costed->chips.cycles(counts)),
      memory(memory_use(costed->plan, costed->cost, &steps())) {
  std::vector<bool> is_listed(counts.runs.size());
  for_each_step_reached(steps(), [&](const Step& step) {
    if (step.block < 0 || is_listed[step.block]) return;
    is_listed[step.block] = true;
    const std::vector<Phase>& phases = costed->plan.blocks[step.block];
    for (int phase = 0; phase < std::ssize(phases); ++phase) {
      if (phases[phase].empty()) continue;
      timeline.push_back({step.block, phase, counts.runs[step.block],
                          phase_name(phases[phase], *costed),
                          costed->cost.blocks[step.block][phase].cost.get()});
    }
  });
}

Report report_of(std::shared_ptr<const Profile> profile) {
  const Cycles cycles = profile->cycles;
  double exchange_bytes = 0;
  for (const TimelineStep& step : profile->timeline) {
    exchange_bytes += step.runs * static_cast<double>(step.cost->exchange_bytes);
  }
  return {.cycles = saturated(cycles.total()),
          .compute_cycles = saturated(cycles.compute()),
          .exchange_cycles = saturated(cycles.exchange()),
          .sync_cycles = saturated(cycles.sync),
          .exchange_bytes = saturated(exchange_bytes),
          .peak_bytes = profile->memory.peak_bytes,
          .fits = profile->memory.fullest.bytes <= profile->costed->hardware().core.bytes,
          .profile_ = std::move(profile)};
}

const Profile& profile_of(std::string_view op, const Report& report) {
  if (!report.profile_) {
    fail(
        "{}: this Report describes no run; take one from estimate, or from Engine::report after a "
        "run",
        op);
  }
  return *report.profile_;
}

Index saturated(double count) {
  constexpr Index most = std::numeric_limits<Index>::max();
  return count < static_cast<double>(most) ? static_cast<Index>(count) : most;
}

std::string bytes_text(Index bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto size = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; size >= 1024; size /= 1024) ++prefix;
  return fmt::format("{:.{}f} {}iB", size, size < 10 ? 2 : size < 100 ? 1 : 0, *prefix);
}

std::string holdings_text(const CostedPlan& costed, const std::vector<Holding>& held, char quote) {
  std::string list;
  for (std::size_t at = 0; at < std::min(held.size(), names_shown); ++at) {
    const Holding& one = held[at];
    list += fmt::format("{}{}{}{}{} ({})", at == 0 ? "" : ", ",
                        one.owned_bytes == 0 ? "a copy of " : "", quote, costed.names[one.buffer],
                        quote, bytes_text(one.bytes()));
  }
  if (held.size() > names_shown) list += fmt::format(" and {} more", held.size() - names_shown);
  return list;
}

}  // namespace tilewright::detail
