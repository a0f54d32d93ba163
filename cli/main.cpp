#include "cli/commands.hpp"

int main(int argc, char** argv) {
  using namespace cli;
  return execute(
      {.name = "tilewright",
       .summary = "Map, simulate and run tensor graphs.",
       .subcommands = {run_command(), tune_command(), sim_command(), replay_command(),
                       map_command(), emit_command(), devices_command(), targets_command()}},
      argc, argv);
}
