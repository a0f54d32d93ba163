#include <cstdlib>
#include <filesystem>
#include <sstream>

#include <boost/test/unit_test.hpp>

#include "tests/support/backends.hpp"

namespace {

// Under mpirun, or with TILEWRIGHT_TEST_DEVICES such as "0,0", every OpenCL engine is spread.
void set_base_options() {
  tilewright::Options& options = tilewright::testing::base_options();
  if (tilewright::testing::is_under_mpirun()) {
    options.ranks = tilewright::Ranks::world();
  }
  if (tilewright::testing::setting("TILEWRIGHT_TEST_GPU_FORM", 0) != 0)
    options.schedule.form = tilewright::DeviceKind::gpu;
  const char* numbers = std::getenv("TILEWRIGHT_TEST_DEVICES");
  std::istringstream list(numbers != nullptr ? numbers : "");
  for (std::string number; std::getline(list, number, ',');) {
    options.devices.push_back(std::stoi(number));
  }
}

}  // namespace

int main(int argc, char** argv) {
  // Run by hand, the tests still keep their kernels in the build tree and out of the user's cache.
  const auto build_tree = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "..";
  setenv("TILEWRIGHT_CACHE", (build_tree / "cache/kernels").lexically_normal().c_str(), 0);

  set_base_options();

  const auto name_the_tests = [] {
    boost::unit_test::framework::master_test_suite().p_name.value = "tilewright";
    return true;
  };
  return boost::unit_test::unit_test_main(name_the_tests, argc, argv);
}
