#include "runtime/tune/tuner.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "mapping/partition/plan.hpp"
#include "runtime/opencl/disk_cache.hpp"
#include "runtime/tune/tuning_harness.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t most_candidates = 48;  // for one kernel

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Equal for two schedules that come to the same thing.
std::string fingerprint(const DeviceCode& code) {
  std::string text = code.source;
  for (const auto& routine : code.routines) {
    for (const Launch& launch : routine) {
      text += fmt::format("{} {}", launch.number, launch.groups);
      for (const int array : launch.arrays) text += " " + code.arrays[array].name;
      text += "\n";
    }
  }
  return text;
}

class Tuner {
 public:
  Tuner(const OpenClDevice& device, const Module& module, const DeviceOptions& options)
      : device_(device), module_(module), options_(options), best_(options.schedule) {}

  // Kernels with more points come first, and get more of the time.
  Schedule tune(const Decisions& decisions) {
    const double end = now() + options_.tune_seconds;
    std::vector<std::pair<double, std::string>> kernels = sizes_of(decisions);
    double points_left = 0;
    for (const auto& [points, name] : kernels) points_left += points;
    for (std::size_t at = 0; at < kernels.size() && now() < end; ++at) {
      const auto& [points, name] = kernels[at];
      const double fraction =
          std::max(points / points_left, 1 / static_cast<double>(kernels.size() - at));
      points_left -= points;
      label_ = fmt::format("kernel {} of {}, '{}'", at + 1, kernels.size(), name);
      attempt("the usual choices", [&] { tune_kernel(name, now() + (end - now()) * fraction); });
    }
    return best_;
  }

 private:
  [[nodiscard]] std::vector<std::pair<double, std::string>> sizes_of(
      const Decisions& decisions) const {
    std::map<std::string, double> points;
    for (const auto& routine : module_.routines) {
      for (const Stage& stage : routine) {
        const Buffer& array = module_.arrays[stage.store.buffer];
        const auto decision = decisions.find(array.name);
        // Devices that each compute a copy of a small value must round it alike.
        const bool may_be_copy = options_.has_peers && product(stage.extents) <= 16 * small_value;
        if (decision == decisions.end() || decision->second.candidates.empty() || may_be_copy)
          continue;
        points[array.name] += static_cast<double>(product(stage.extents));
      }
    }
    std::vector<std::pair<double, std::string>> sizes;
    for (const auto& [name, count] : points) sizes.emplace_back(count, name);
    std::ranges::sort(sizes, std::greater{});
    return sizes;
  }

  void tune_kernel(const std::string& name, double end) {
    DeviceOptions options = options_;
    options.schedule = best_;
    TuningHarness harness(device_, module_, name, options);
    say(fmt::format("the usual choices take {:.4g} ms", harness.best_seconds() * 1e3));
    DeviceCode code = harness.code_for(best_);
    std::set<std::string> seen = {fingerprint(code)};
    std::set<Choices> tried;
    while (now() < end && tried.size() < most_candidates) {
      const std::vector<Choices>& candidates = code.decisions[name].candidates;
      const auto next = std::ranges::find_if(
          candidates, [&](const Choices& choices) { return tried.insert(choices).second; });
      if (next == candidates.end()) break;
      const std::optional<Schedule> schedule = with(name, *next);
      if (!schedule) continue;
      const std::string what = text(*next);
      attempt(what, [&] {
        DeviceCode changed = harness.code_for(*schedule);
        const Schedule just_this{.kernels = {{name, schedule->kernels.at(name)}}};
        if (!unused_choice(just_this, changed.decisions).empty()) return;
        if (!seen.insert(fingerprint(changed)).second) return;
        const auto [verdict, seconds] = harness.try_candidate(*schedule);
        if (verdict == TuningHarness::Verdict::wrong)
          return say(what + ": dropped, its results differ");
        const bool wins = verdict == TuningHarness::Verdict::faster;
        say(fmt::format("{}: {:.4g} ms{}", what, seconds * 1e3, wins ? ", the best so far" : ""));
        if (wins) std::tie(best_, code) = std::pair(*schedule, std::move(changed));
      });
    }
  }

  // Nothing when the candidate is out of range, or would overrule the user.
  [[nodiscard]] std::optional<Schedule> with(const std::string& name,
                                             const Choices& candidate) const {
    Decisions ignored;
    const Tunables user(options_.schedule, ignored, {name});
    Schedule schedule = best_;
    for (const auto& [parameter, value] : candidate) {
      if (!is_in_range(parameter, value) || user.given(parameter).value_or(value) != value) {
        return std::nullopt;
      }
      schedule.kernels[name][parameter] = value;
    }
    return schedule;
  }

  // Drops a candidate that the device cannot run. What the user's callback throws is passed on.
  template <class Action>
  void attempt(const std::string& what, Action action) {
    try {
      checked(device_, action);
    } catch (const Error& error) {
      if (is_saying_) throw;
      say(fmt::format("{}: dropped, {}", what, error.what()));
    }
  }

  void say(const std::string& news) {
    is_saying_ = true;
    if (options_.on_progress) options_.on_progress(label_ + ": " + news);
    is_saying_ = false;
  }

  const OpenClDevice& device_;
  const Module& module_;
  const DeviceOptions& options_;
  Schedule best_;
  std::string label_;
  bool is_saying_ = false;
};

// An entry is the seconds that the search was given, on a line, and then the schedule.
std::optional<Schedule> stored_winner(const std::string& entry, double seconds) {
  if (std::strtoll(entry.c_str(), nullptr, 10) < static_cast<Index>(seconds)) return std::nullopt;
  try {
    return parse_schedule("cache", entry.substr(entry.find('\n') + 1));
  } catch (const Error&) {
    return std::nullopt;
  }
}

Schedule tuned_schedule(const OpenClDevice& device, const Module& module,
                        const DeviceOptions& options) {
  const DiskCache cache;
  const DeviceCode untuned = generate(module, device.traits, options.schedule, options.exact);
  const std::string key =
      fmt::format("tuned\n{}\n{}\n{}\n{}{}", device.about.platform, device.about.name,
                  device.about.driver, options.schedule.json(), fingerprint(untuned));
  if (const std::optional<std::string> entry = cache.find(key)) {
    if (std::optional<Schedule> winner = stored_winner(*entry, options.tune_seconds)) {
      if (options.on_progress) options.on_progress("found the choices of an earlier search");
      return *std::move(winner);
    }
  }
  Schedule winner = Tuner(device, module, options).tune(untuned.decisions);
  cache.put(key, fmt::format("{}\n{}", static_cast<Index>(options.tune_seconds), winner.json()));
  return winner;
}

}  // namespace

Executable make_executable(const OpenClDevice& device, const cl::CommandQueue& queue, Module module,
                           DeviceOptions options, const std::vector<Memory>& resident) {
  module.takes_any_offsets = options.recent_programs != nullptr;
  if (options.tune) options.schedule = tuned_schedule(device, module, options);
  return {device, queue, module, options, resident};
}

}  // namespace tilewright::detail
