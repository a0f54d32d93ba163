// libFuzzer's way in. scripts/fuzz.sh builds and runs it.
#include <cstdlib>

#include "tests/fuzz/readers.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  static const char* const reader = std::getenv("TILEWRIGHT_FUZZ_READER");
  tilewright::testing::accepts(reader != nullptr ? reader : "graph", {bytes, size});
  return 0;
}
