#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/json_text.hpp"

namespace cli {
namespace {

const char* kind_text(const tw::Device& device) {
  return device.kind == tw::DeviceKind::gpu ? "gpu" : "cpu";
}

void print_json(const std::vector<tw::Device>& devices) {
  fmt::print("[");
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const tw::Device& device = devices[i];
    fmt::print(R"({}{{"index": {}, "name": {}, "platform": {}, "driver": {}, "kind": "{}", )"
               R"("memory_bytes": {}, "has_f64": {}}})",
               i == 0 ? "" : ",\n ", i, json_string(device.name), json_string(device.platform),
               json_string(device.driver), kind_text(device), device.memory_bytes, device.has_f64);
  }
  fmt::print("]\n");
}

void print_table(const std::vector<tw::Device>& devices) {
  if (devices.empty()) {
    throw tw::Error(
        "there is no OpenCL device; install your GPU's OpenCL driver, or "
        "pocl-opencl-icd to use the CPU");
  }
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const tw::Device& device = devices[i];
    fmt::print("{}  {}\n   {}, {}, {}; {} {}\n", i, device.name, kind_text(device),
               bytes_text(device.memory_bytes), device.has_f64 ? "f64" : "no f64", device.platform,
               device.driver);
  }
}

}  // namespace

Command devices_command() {
  const auto json = std::make_shared<bool>(false);
  return {"devices", "List this machine's OpenCL devices", {json_flag(*json)}, [json] {
            (*json ? print_json : print_table)(tw::devices());
          }};
}

}  // namespace cli
