#include "bench/harness/record.hpp"

#include <fmt/format.h>

#include <array>
#include <sstream>

#include "cli/json_text.hpp"

namespace bench {
namespace {

using cli::json_string;

std::string name_of(tw::DType dtype) { return (std::ostringstream() << dtype).str(); }

const char* name_of(Unit unit) {
  return std::array{"GB/s", "Gcell/s", "TFLOP/s", "us"}[static_cast<std::size_t>(unit)];
}

double work_of(const Record& record) {
  return record.unit == Unit::gigabytes ? record.bytes : record.work;
}

double figure(const Record& record, double seconds) {
  if (record.unit == Unit::microseconds) return seconds / work_of(record) * 1e6;
  return work_of(record) / seconds / (record.unit == Unit::teraflops ? 1e12 : 1e9);
}

std::string json(const Record& record) {
  std::vector<std::string> inputs, seconds;
  for (const Input& input : record.inputs) {
    inputs.push_back(
        fmt::format(R"({{"shape": {}, "dtype": "{}"}})", text(input.shape), name_of(input.dtype)));
  }
  if (record.error.empty()) seconds.push_back(fmt::format(R"("tilewright": {})", record.seconds));
  for (const auto& [peer, time] : record.peers) {
    seconds.push_back(fmt::format("{}: {}", json_string(peer), time));
  }
  return fmt::format(
      R"({{"suite": "{}", "name": "{}", "inputs": [{}], "workload": "{}", "arguments": {{{}}}, )"
      R"("unit": "{}", "work": {}, "bytes": {}, "seconds": {{{}}}, "errors": {{{}}}}})",
      record.suite, record.name, fmt::join(inputs, ", "), record.workload, record.arguments,
      name_of(record.unit), work_of(record), record.bytes, fmt::join(seconds, ", "),
      record.error.empty() ? "" : R"("tilewright": )" + json_string(record.error));
}

}  // namespace

std::string text(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string table_heading(const Conditions& conditions) {
  const tw::Device& device = conditions.device;
  return fmt::format(
      "{} ({} {}); copy {:.4g} GB/s; scale {}, seed {}\n\n"
      "{:<40}{:<28}{:>10}{:>11} {:<8}{:>8}  peers (our speed over theirs)\n",
      device.name, device.platform, device.driver, conditions.copy_bytes_per_second / 1e9,
      conditions.scale, conditions.seed, "case", "first input", "ms", "figure", "", "of copy");
}

std::string table_row(const Conditions& conditions, const Record& record) {
  std::string row = fmt::format("{:<39} ", record.name);
  if (!record.error.empty()) return row + "FAILED: " + record.error + "\n";

  const Input& first = record.inputs.at(0);
  const double share = record.bytes / record.seconds / conditions.copy_bytes_per_second;
  row += fmt::format("{:<28}{:>10.4g} {:>10.4g} {:<8}{:>8}",
                     name_of(first.dtype) + " " + text(first.shape), record.seconds * 1e3,
                     figure(record, record.seconds), name_of(record.unit),
                     share > 0 ? fmt::format("{:.3f}", share) : "-");
  for (const auto& [peer, seconds] : record.peers) {
    row += fmt::format("  {} {:.4g} ({:.2f})", peer, figure(record, seconds),
                       seconds / record.seconds);
  }
  return row + "\n";
}

std::string json(const Conditions& conditions, const std::vector<Record>& records) {
  std::vector<std::string> cases;
  for (const Record& record : records) cases.push_back(json(record));
  const tw::Device& device = conditions.device;
  return fmt::format(R"({{"version": 1, "device": {}, "platform": {}, "driver": {}, "kind": "{}", )"
                     R"("scale": {}, "seed": {}, "copy_bytes_per_second": {}, "cases": [)"
                     "\n{}\n]}}\n",
                     json_string(device.name), json_string(device.platform),
                     json_string(device.driver), device.kind == tw::DeviceKind::gpu ? "gpu" : "cpu",
                     conditions.scale, conditions.seed, conditions.copy_bytes_per_second,
                     fmt::join(cases, ",\n"));
}

}  // namespace bench
