#include <cstdlib>
#include <filesystem>

#include <boost/test/unit_test.hpp>

int main(int argc, char** argv) {
  // Run by hand, the tests still keep their kernels in the build tree and out of the user's cache.
  const auto build_tree = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "..";
  setenv("TILEWRIGHT_CACHE", (build_tree / "cache/kernels").lexically_normal().c_str(), 0);

  const auto name_the_tests = [] {
    boost::unit_test::framework::master_test_suite().p_name.value = "tilewright";
    return true;
  };
  return boost::unit_test::unit_test_main(name_the_tests, argc, argv);
}
