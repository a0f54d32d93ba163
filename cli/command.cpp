#include "cli/command.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace cli {
namespace {

CLI::Option* add(CLI::App& app, const Flag& flag, bool* value) {
  return app.add_flag(flag.name, *value, flag.help);
}

CLI::Option* add(CLI::App& app, const Flag& flag, std::vector<std::string>* values) {
  return app.add_option(flag.name, *values, flag.help)->allow_extra_args(false);
}

CLI::Option* add(CLI::App& app, const Flag& flag, auto* value) {
  return app.add_option(flag.name, *value, flag.help)->capture_default_str();
}

void declare(CLI::App& app, const Command& command) {
  for (const Flag& flag : command.flags) {
    CLI::Option* option =
        std::visit([&](auto* value) { return add(app, flag, value); }, flag.value);
    option->required(flag.required);
    if (!flag.choices.empty()) option->check(CLI::IsMember(flag.choices));
  }
  for (const Command& subcommand : command.subcommands) {
    declare(*app.add_subcommand(subcommand.name, subcommand.summary), subcommand);
  }
  app.require_subcommand(0, 1);
  // Not required up front, so that a misspelt command is quoted back.
  app.callback(command.action ? command.action : [&app] {
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command");
  });
}

}  // namespace

int execute(const Command& command, int argc, char** argv) {
  CLI::App app(command.summary, command.name);
  const auto report = [&](const char* message, int status = 1) {
    std::cerr << command.name << ": " << message << '\n';
    return status;
  };
  try {
    app.set_version_flag("--version", command.name + " " TILEWRIGHT_VERSION);
    declare(app, command);
    app.parse(argc, argv);
    if (std::fflush(stdout) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot write the output");
    }
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const UsageError& error) {
    return report(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return report("the host's memory ran out");
  } catch (const std::exception& error) {
    return report(error.what());
  }
}

}  // namespace cli
