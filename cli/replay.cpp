#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/json_text.hpp"

namespace cli {
namespace {

struct ReplayFlags {
  std::string path, target;
  tw::Index target_devices = 1;
  bool json = true;
};

void replay(const ReplayFlags& flags) {
  std::string members;
  for (const auto& [name, cycles] :
       tw::replay(target_named(flags.target, flags.target_devices), flags.path)) {
    members += fmt::format("{}\n  {}: {}", members.empty() ? "" : ",", json_string(name), cycles);
  }
  print_line("{" + members + "\n}");
}

}  // namespace

Command replay_command() {
  const auto flags = std::make_shared<ReplayFlags>();
  return {"replay",
          "Print as JSON the cycles that lists of transfers take on a tile machine",
          {{"TRANSFERS", &flags->path, "A JSON object of named lists of transfers", {}, true},
           {"--target", &flags->target, "A preset's name or a target file", {}, true},
           {"--target-devices", &flags->target_devices, "How many devices of that preset"},
           {"--json", &flags->json, "Print JSON, as it does anyway"}},
          [flags] { replay(*flags); }};
}

}  // namespace cli
