// Every input in tests/fuzz/inputs: the fuzzer's seeds, and what it has found.
#include <boost/test/unit_test.hpp>

#include "tests/fuzz/readers.hpp"
#include "tests/support/checks.hpp"

using namespace tilewright::testing;

BOOST_AUTO_TEST_SUITE(fuzzed_inputs)

BOOST_AUTO_TEST_CASE(are_accepted_or_refused_as_their_names_say) {
  namespace fs = std::filesystem;
  int inputs = 0;
  for (const fs::path& reader : fs::directory_iterator(fs::path(TEST_FOLDER) / "fuzz/inputs")) {
    for (const fs::path& input : fs::directory_iterator(reader)) {
      BOOST_TEST_INFO_SCOPE(input);
      BOOST_TEST(accepts(reader.filename().string(), contents(input)) !=
                 input.filename().string().starts_with("bad-"));
      ++inputs;
    }
  }
  BOOST_TEST(inputs > 0);
}

BOOST_AUTO_TEST_SUITE_END()
