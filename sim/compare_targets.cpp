// One graph on several targets, each with the fewest chips that hold it.
#include <algorithm>
#include <cmath>
#include <memory>

#include "graph/base/error.hpp"
#include "sim/report/profile.hpp"

namespace tilewright {

using namespace detail;

namespace {

constexpr Index most_compared_tiles = 4'000'000, most_compared_devices = 1024;

struct TargetTrial {
  Index devices;
  Report report;
};

TargetTrial trial_on(const Dataflow& dataflow, const Target& target, Index devices,
                     std::string_view program) {
  auto hardware = std::make_shared<Hardware>(hardware_of(target));
  hardware->devices = devices;
  Graph graph(Internals::wrap<Target>(std::move(hardware)));
  state_of(graph).dataflow = dataflow;
  return {devices, estimate(graph, program)};
}

Index highest_tile_placed(const Dataflow& dataflow) {
  std::vector<NodePtr> roots;
  for (const Statement* statement : statements_of(dataflow)) {
    if (statement == nullptr) continue;
    roots.push_back(statement->tensor);
    for (const Assignment& assignment : statement->assignments) roots.push_back(assignment.value);
  }
  Index highest = 0;
  for (const NodePtr& node : in_order(roots)) {
    const auto* said = node->as<Annotation>();
    if (said != nullptr && said->tiles) highest = std::max(highest, said->tiles->end() - 1);
  }
  return highest;
}

// Steps up by what the fullest tile lacks, and then bisects.
TargetTrial on_fewest_devices(const Dataflow& dataflow, const Target& target,
                              std::string_view program) {
  const Hardware& hardware = hardware_of(target);
  const Index most =
      std::clamp<Index>(most_compared_tiles / hardware.tiles_per_device, 1, most_compared_devices);
  Index too_few = highest_tile_placed(dataflow) / hardware.tiles_per_device;
  TargetTrial best = trial_on(dataflow, target, too_few + 1, program);
  while (!best.report.fits) {
    const Index needed = std::ranges::max(best.report.peak_bytes);
    const double devices =
        std::ceil(static_cast<double>(best.devices) * static_cast<double>(needed) /
                  static_cast<double>(hardware.core.bytes));
    if (devices > static_cast<double>(most)) return best;
    too_few = best.devices;
    best = trial_on(dataflow, target, static_cast<Index>(devices), program);
    if (std::ranges::max(best.report.peak_bytes) >= needed) return best;
  }
  while (too_few + 1 < best.devices) {
    TargetTrial middle = trial_on(dataflow, target, (too_few + best.devices) / 2, program);
    if (middle.report.fits) {
      best = std::move(middle);
    } else {
      too_few = middle.devices;
    }
  }
  return best;
}

}  // namespace

std::string compare_targets(const Graph& graph, const std::vector<Target>& targets,
                            std::string_view program) {
  if (targets.empty()) fail("compare_targets: the list of targets is empty; give at least one");
  constexpr std::string_view line = "{:<16} {:>6} {:>14} {:>11} {:>9} {:>13} {:>9}\n";
  std::string table =
      fmt::format(line, "target", "chips", "cycles", "ms", "compute", "fullest tile", "roofline");
  for (const Target& target : targets) {
    const Hardware& hardware = hardware_of(target);
    const auto [devices, report] = on_fewest_devices(dataflow_of(graph), target, program);
    if (!report.fits) {
      table += fmt::format("{:<16} does not fit, even on {} chips\n", hardware.name, devices);
      continue;
    }
    double ideal = 0, all = 0;
    for (const LayerCost& layer : report.layers()) {
      if (layer.name.find('/', 1) != std::string::npos) continue;
      ideal += layer.share_of_roofline * static_cast<double>(layer.cycles);
      all += static_cast<double>(layer.cycles);
    }
    const auto cycles = static_cast<double>(report.cycles);
    const auto percent_of = [](double part, double whole) {
      return fmt::format("{:.1f}%", 100 * part / std::max(whole, 1.0));
    };
    table += fmt::format(line, hardware.name, devices, report.cycles,
                         fmt::format("{:.4g}", cycles / hardware.clock_ghz / 1e6),
                         percent_of(static_cast<double>(report.compute_cycles), cycles),
                         bytes_text(std::ranges::max(report.peak_bytes)), percent_of(ideal, all));
  }
  return table;
}

}  // namespace tilewright
