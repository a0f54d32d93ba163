// A command line as plain data, so that only command.cpp has to compile the flag parser. The
// program, the examples and the benchmark all use it.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace cli {

struct Flag {
  std::string name;  // "--backend"; without dashes it is positional
  // What it holds beforehand is the default. A list takes one value each time the flag is given.
  std::variant<bool*, std::int64_t*, double*, std::string*, std::vector<std::string>*> value;
  std::string help;
  std::vector<std::string> choices = {};
  bool required = false;
};

struct Command {
  std::string name, summary;
  std::vector<Flag> flags = {};
  std::function<void()> action = {};  // fails by throwing
  std::vector<Command> subcommands = {};
};

// For an action that finds the command line wrong.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Returns the exit status: 0, or 1 when the action failed, or 2 for a wrong command line.
int execute(const Command&, int argc, char** argv);

}  // namespace cli
