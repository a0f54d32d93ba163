// The helper process of build_helpers.hpp. It takes a device's number and the build's options, and
// reads sources that each end with a zero byte.
#include <iostream>

#include "runtime/opencl/program.hpp"

int main(int count, char** arguments) try {
  using namespace tilewright::detail;
  if (count != 3) return 2;
  const OpenClDevice& device = open_device(std::stoi(arguments[1]));
  for (std::string source; std::getline(std::cin, source, '\0');) {
    // The second time it is built from the cached binary, which the driver then caches in turn.
    for (int time = 0; time < 2; ++time) build_program(device, source, arguments[2]);
  }
} catch (const std::exception&) {
  return 1;
}
