#include "sim/report/report_json.hpp"

#include <nlohmann/json.hpp>

#include "sim/report/trust.hpp"

namespace tilewright {
namespace detail {
namespace {

Json cycles_json(const Cycles& cycles) {
  return {{"sync", saturated(cycles.sync)},
          {"exchange", saturated(cycles.on_chip)},
          {"between_chips", saturated(cycles.between_chips)},
          {"copies", saturated(cycles.copies)},
          {"stages", saturated(cycles.stages)}};
}

Json fullness_json(const Profile& profile, const Fullness& at) {
  Index variables = 0, temporaries = 0, exchange = 0;
  for (const Holding& held : profile.holdings_at(at)) {
    (profile.costed->plan.buffers[held.buffer].storage ? variables : temporaries) +=
        held.owned_bytes;
    exchange += held.exchange_bytes;
  }
  return {{"tile", at.tile},
          {"variables", variables},
          {"temporaries", temporaries},
          {"exchange_buffers", exchange}};
}

Json target_json(const Hardware& hardware) {
  const bool is_limited = hardware.core.bytes != Core::unlimited;
  return {{"name", hardware.name},
          {"devices", hardware.devices},
          {"tiles", hardware.tiles()},
          {"bytes_per_tile", is_limited ? Json(hardware.core.bytes) : Json()},
          {"clock_ghz", hardware.clock_ghz},
          {"checked", hardware.checked.empty() ? Json() : Json(hardware.checked)},
          {"assumed", hardware.assumed}};
}

}  // namespace

Json summary_json(const Report& report) {
  Json json = {{"format", "tilewright-report"},
               {"version", 1},
               {"cycles", report.cycles},
               {"compute_cycles", report.compute_cycles},
               {"exchange_cycles", report.exchange_cycles},
               {"sync_cycles", report.sync_cycles},
               {"exchange_bytes", report.exchange_bytes},
               {"fits", report.fits}};
  if (!report.profile_) return json;
  const Profile& profile = *report.profile_;
  json["program"] = profile.program;
  json["target"] = target_json(profile.costed->hardware());
  json["findings"] = report.findings();
  json["parts"] = cycles_json(profile.cycles);
  Json& trust = json["trust"] = Json::array();
  for (const auto& [mechanism, cycles, error] :
       trusted_parts(profile.cycles, profile.costed->hardware())) {
    trust.push_back({{"mechanism", mechanism},
                     {"cycles", saturated(cycles)},
                     {"error", error ? Json(*error) : Json()}});
  }
  json["fullest"] = fullness_json(profile, profile.memory.fullest);
  Json& layers = json["layers"] = Json::array();
  for (const LayerCost& layer : report.layers()) {
    layers.push_back({{"name", layer.name},
                      {"cycles", layer.cycles},
                      {"compute_cycles", layer.compute_cycles},
                      {"exchange_cycles", layer.exchange_cycles},
                      {"exchange_bytes", layer.exchange_bytes},
                      {"stored_bytes", layer.stored_bytes},
                      {"peak_bytes", layer.peak_bytes},
                      {"operations", layer.operations},
                      {"share_of_roofline", layer.share_of_roofline},
                      {"bound", layer.bound}});
  }
  Json& steps = json["steps"] = Json::array();
  for (const TimelineStep& step : profile.timeline) {
    steps.push_back(
        {{"name", step.name},
         {"runs", saturated(step.runs)},
         {"cycles", cycles_json(step.cost->cycles)},
         {"exchange_bytes", step.cost->exchange_bytes},
         {"fullest", fullness_json(profile, profile.memory.phases[step.block][step.phase])}});
  }
  return json;
}

std::string text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace detail

std::string Report::json() const {
  detail::Json json = detail::summary_json(*this);
  json["peak_bytes"] = peak_bytes;
  return detail::text(json);
}

}  // namespace tilewright
