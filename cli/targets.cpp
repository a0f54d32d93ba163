#include <fmt/core.h>

#include "cli/commands.hpp"

namespace cli {
namespace {

struct TargetsFlags {
  std::string target;
  bool json = false;
};

void print_targets(const TargetsFlags& flags) {
  if (!flags.target.empty()) return print_line(target_named(flags.target).json());
  const std::vector<std::string> names = tw::Target::preset_names();
  if (flags.json) {
    std::string list;
    for (const std::string& name : names) {
      list += (list.empty() ? "" : ",") + tw::Target::preset(name).json();
    }
    return print_line("[" + list + "]");
  }
  fmt::print("{:<16}{:>8}  {}\n", "preset", "tiles", "memory per tile");
  for (const std::string& name : names) {
    const tw::Target target = tw::Target::preset(name);
    fmt::print("{:<16}{:>8}  {}\n", name, target.tiles(), bytes_text(target.bytes_per_tile()));
  }
}

}  // namespace

Command targets_command() {
  const auto flags = std::make_shared<TargetsFlags>();
  return {"targets",
          "List the preset tile machines, or print one as a target file",
          {{"TARGET", &flags->target, "A preset or a target's .json file"}, json_flag(flags->json)},
          [flags] { print_targets(*flags); }};
}

}  // namespace cli
