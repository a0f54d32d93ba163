// Says in plain words what matters most in a report.
#include <algorithm>
#include <numeric>

#include "graph/base/error.hpp"
#include "sim/report/profile.hpp"
#include "sim/report/trust.hpp"

namespace tilewright {
namespace detail {
namespace {

constexpr double uneven = 1.5;      // times the mean
constexpr double noticeable = 0.2;  // of all cycles

std::string percent(double part, double whole) {
  const double fraction = 100 * part / whole;
  return fmt::format("{:.{}f}%", fraction, fraction < 1 ? 1 : 0);
}

// Steps that differ only in their tensors count as runs of the first.
std::vector<TimelineStep> grouped(const std::vector<TimelineStep>& timeline) {
  std::vector<TimelineStep> steps;
  std::map<const PhaseCost*, std::size_t> positions;
  for (const TimelineStep& step : timeline) {
    const auto [position, is_new] = positions.try_emplace(step.cost, steps.size());
    if (is_new) {
      steps.push_back(step);
    } else {
      steps[position->second].runs += step.runs;
    }
  }
  return steps;
}

class Findings {
 public:
  explicit Findings(const Profile& profile)
      : profile_(profile),
        hardware_(profile.costed->hardware()),
        cycles_(profile.cycles),
        steps_(grouped(profile.timeline)) {
    on_memory();
    if (cycles_.total() > 0 && !profile.timeline.empty()) {
      on_the_dearest_step();
      on_exchange();
      on_balance();
    }
    if (hardware_.checked.empty() || !hardware_.errors.empty())
      say("{}", trust_text(cycles_, hardware_));
  }

  std::vector<std::string> sentences;

 private:
  template <class... Values>
  void say(fmt::format_string<Values...> sentence, Values&&... values) {
    sentences.push_back(fmt::format(sentence, std::forward<Values>(values)...));
  }

  void on_memory() {
    const Fullness& fullest = profile_.memory.fullest;
    const std::vector<Holding> held = profile_.holdings_at(fullest);
    const Index limit = hardware_.core.bytes;
    const std::vector<Index>& peaks = profile_.memory.peak_bytes;
    if (fullest.bytes > limit) {
      say("It does not fit: tile {} needs {} and has {}, with {}. Tiles over the limit: {}.",
          fullest.tile, bytes_text(fullest.bytes), bytes_text(limit),
          holdings_text(*profile_.costed, held, '`'),
          std::ranges::count_if(peaks, [&](Index bytes) { return bytes > limit; }));
    } else if (limit != Core::unlimited) {
      say("It fits: the fullest tile holds {}, {} of its memory.", bytes_text(fullest.bytes),
          percent(static_cast<double>(fullest.bytes), static_cast<double>(limit)));
    }
    const double mean =
        std::accumulate(peaks.begin(), peaks.end(), 0.0) / static_cast<double>(peaks.size());
    if (held.empty() || static_cast<double>(fullest.bytes) < uneven * mean) return;
    const Holding& largest = held.front();
    say("Tile {} holds {:.1f} times the mean, {} {}`{}`.", fullest.tile,
        static_cast<double>(fullest.bytes) / mean,
        2 * largest.bytes() > fullest.bytes ? "mostly" : "led by",
        largest.exchange_bytes > largest.owned_bytes ? "copies of " : "",
        profile_.costed->names[largest.buffer]);
  }

  // The step with the most of `cycles` over all its runs.
  const TimelineStep& most(const std::function<double(const PhaseCost&)>& cycles) const {
    return *std::ranges::max_element(
        steps_, {}, [&](const TimelineStep& step) { return step.runs * cycles(*step.cost); });
  }

  void on_the_dearest_step() {
    if (steps_.size() < 2) return;
    const TimelineStep& step = most([](const PhaseCost& cost) { return cost.cycles.total(); });
    const Index others = std::ranges::count(profile_.timeline, step.cost, &TimelineStep::cost) - 1;
    say("The dearest step is `{}`, {}with {} of the cycles.", step.name,
        others > 0 ? fmt::format("and {} like it, ", others) : "",
        percent(step.cycles(), cycles_.total()));
  }

  void on_exchange() {
    const double total = cycles_.total(), talking = cycles_.exchange() + cycles_.sync;
    if (talking < noticeable * total) {
      say("Compute takes {} of the cycles, and exchange and sync {}.",
          percent(cycles_.compute(), total), percent(talking, total));
    } else {
      const TimelineStep& step = most([](const PhaseCost& cost) { return cost.cycles.exchange(); });
      say("Exchange and sync take {} of the cycles, most of all in `{}`, which moves {}.",
          percent(talking, total), step.name, bytes_text(step.cost->exchange_bytes));
      on_links(step);
    }
    if (cycles_.dram > noticeable * total) {
      say("Waiting for DRAM takes {} of the cycles.", percent(cycles_.dram, total));
    }
    if (cycles_.between_chips > noticeable * total) {
      say("Traffic between chips takes {} of the cycles.", percent(cycles_.between_chips, total));
    }
    if (cycles_.copies > noticeable * total) {
      say("Copies within tiles take {} of the cycles; operands that are mapped alike need none.",
          percent(cycles_.copies, total));
    }
  }

  void on_links(const TimelineStep& step) {
    if (!hardware_.fabric.has_routes()) return;
    const FabricLoad load = profile_.costed->load_in(step.block, step.phase);
    if (load.link_cycles.empty()) return;
    const double ratio = std::ranges::max(load.link_cycles) / std::ranges::max(load.port_cycles);
    if (ratio < uneven) return;
    say("There the busiest link works {:.1f} times as long as the busiest tile's port: messages "
        "share links on their way.",
        ratio);
  }

  void on_balance() {
    const TimelineStep& step = most([](const PhaseCost& cost) { return cost.cycles.compute(); });
    const double slowest = step.cost->cycles.compute();
    if (step.runs * slowest < noticeable * cycles_.total()) return;
    double sum = 0;
    Index busy = 0, last_to_finish = 0;
    for (Index tile = hardware_.tiles(); tile-- > 0;) {
      const double cycles = step.cost->of_tile(tile).cycles();
      sum += cycles;
      busy += cycles > 0 ? 1 : 0;
      if (cycles == slowest) last_to_finish = tile;
    }
    if (static_cast<double>(busy) * uneven < static_cast<double>(hardware_.tiles())) {
      say("`{}` runs on only {} of {} tiles.", step.name, busy, hardware_.tiles());
    }
    if (const double mean = sum / static_cast<double>(busy); slowest >= uneven * mean) {
      say("In `{}`, tile {} computes {:.1f} times as long as the mean, and the others wait.",
          step.name, last_to_finish, slowest / mean);
    }
  }

  const Profile& profile_;
  const Hardware& hardware_;
  Cycles cycles_;
  std::vector<TimelineStep> steps_;
};

}  // namespace
}  // namespace detail

std::vector<std::string> Report::findings() const {
  return detail::Findings(detail::profile_of("findings", *this)).sentences;
}

}  // namespace tilewright
