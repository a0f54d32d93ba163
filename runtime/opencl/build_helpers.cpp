#include "runtime/opencl/build_helpers.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "graph/base/files.hpp"
#include "graph/base/interrupt.hpp"

namespace tilewright::detail {

BuildHelpers::~BuildHelpers() {
  for (const pid_t helper : running_) ::kill(helper, SIGKILL);
  for (const pid_t helper : running_) ::waitpid(helper, nullptr, 0);
}

void BuildHelpers::start(const OpenClDevice& device, std::span<const std::string> sources,
                         const std::string& options) {
  std::string program = library_file().replace_filename(TILEWRIGHT_BUILD_HELPER), flags = options,
              number = std::to_string(number_of(device.handle)), input;
  for (const std::string& source : sources) input += source + '\0';
  const int file = ::memfd_create("sources", MFD_CLOEXEC);
  if (file < 0) return;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_WRONLY, 0);
  const std::array<char*, 4> arguments{program.data(), number.data(), flags.data(), nullptr};
  if (pid_t helper = 0;
      ::pwrite(file, input.data(), input.size(), 0) == std::ssize(input) &&
      posix_spawn(&helper, program.c_str(), &actions, nullptr, arguments.data(), environ) == 0)
    running_.push_back(helper);
  posix_spawn_file_actions_destroy(&actions);
  ::close(file);
}

int BuildHelpers::wait(std::chrono::steady_clock::duration patience) {
  const auto end = std::chrono::steady_clock::now() + patience;
  int successes = 0;
  while (!running_.empty() && std::chrono::steady_clock::now() < end) {
    check_interrupt();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::erase_if(running_, [&](pid_t helper) {
      int status = -1;
      if (::waitpid(helper, &status, WNOHANG) == 0) return false;
      successes += status == 0 ? 1 : 0;
      return true;
    });
  }
  return successes;
}

}  // namespace tilewright::detail
