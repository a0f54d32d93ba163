// A report's timeline as Chrome trace events.
#include <algorithm>
#include <map>
#include <set>

#include "graph/base/chrome_trace.hpp"
#include "sim/report/profile.hpp"

namespace tilewright {
namespace detail {
namespace {

constexpr Index most_events = 50'000;

class TimelineTracer {
 public:
  explicit TimelineTracer(const Profile& profile) : hardware_(profile.costed->hardware()) {
    const PlanCost& cost = profile.costed->cost;
    std::map<std::pair<int, int>, const TimelineStep*> of_phase;
    for (const TimelineStep& step : profile.timeline) of_phase[{step.block, step.phase}] = &step;
    double end = 0;
    move_to(0, profile.program);
    profile.costed->chips.for_each_start(profile.counts, [&](const ChipTimeline::Start& start) {
      if (trace_.events() > most_events) return;
      move_to(start.chip, profile.program);
      now_ = start.cycle;
      if (start.block == BlockCounts::decision) advance(fabric, "decision", cost.decision_cycles);
      if (const auto step = of_phase.find({start.block, start.phase}); step != of_phase.end())
        add(*step->second, profile.memory.phases[start.block][start.phase].bytes);
      end = std::max(end, now_);
    });
    now_ = end;
    move_to(0, profile.program);
    advance(steps, "the rest of the run", profile.cycles.total() - now_);
  }

  [[nodiscard]] const ChromeTrace& trace() const { return trace_; }

 private:
  static constexpr int steps = 1, fabric = 2, tiles = 3;  // threads

  // Chips that work by themselves are processes of their own.
  void move_to(Index chip, const std::string& program) {
    process_ = static_cast<int>(chip) + 1;
    if (!named_.insert(process_).second) return;
    const std::string where = chip == 0 ? "" : ", from chip " + std::to_string(chip);
    trace_.name_process(process_, program + " on " + hardware_.name + where);
    trace_.name_thread({process_, steps}, "Steps");
    trace_.name_thread({process_, fabric}, "Sync and exchange");
    trace_.name_thread({process_, tiles}, "Slowest tile");
  }

  [[nodiscard]] double nanoseconds_after(double cycles) const {
    return (now_ + cycles) / hardware_.clock_ghz;
  }

  void advance(int thread, const char* label, double cycles) {
    if (cycles > 0) {
      trace_.add_slice({process_, thread}, label, nanoseconds_after(0), nanoseconds_after(cycles),
                       {{"cycles", saturated(cycles)}});
    }
    now_ += cycles;
  }

  void add(const TimelineStep& step, Index fullest_bytes) {
    const Cycles& cycles = step.cost->cycles;
    trace_.add_counter(process_, "Fullest tile", nanoseconds_after(0), {{"bytes", fullest_bytes}});
    trace_.add_slice(
        {process_, steps}, step.name, nanoseconds_after(0), nanoseconds_after(cycles.total()),
        {{"cycles", saturated(cycles.total())}, {"exchange_bytes", step.cost->exchange_bytes}});
    advance(fabric, "sync", cycles.sync);
    advance(fabric, "between chips", cycles.between_chips);
    advance(fabric, "exchange", cycles.on_chip);
    advance(tiles, "copies", cycles.copies);
    advance(tiles, "compute", cycles.stages);
  }

  const Hardware& hardware_;
  ChromeTrace trace_;
  std::set<int> named_;
  int process_ = 1;
  double now_ = 0;  // in cycles
};

}  // namespace
}  // namespace detail

void Report::save_trace(const std::filesystem::path& path) const {
  detail::TimelineTracer(detail::profile_of("save_trace", *this)).trace().save("save_trace", path);
}

}  // namespace tilewright
