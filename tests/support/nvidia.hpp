// For the tests of what only NVIDIA's GPUs have, or get wrong.
#pragma once

#include <boost/test/tree/decorator.hpp>

#include <optional>
#include <string>

#include "tests/support/checks.hpp"

namespace tilewright::testing {

// Decorates a suite. Unless the tests' device is such a GPU, of that compute capability (times ten)
// or more, the suite is skipped, and prints the line by which CTest reports so.
boost::unit_test::precondition needs_nvidia_gpu(int compute_capability = 0, int at_most = 1000);

// These need the tools that `.ci/run assembler` has. Clang stands in for the driver's front end.
std::string output_of(const std::string& command,
                      const std::string& input);  // files `in` and `out`
std::string ptx_of(const std::string& source);
std::string machine_code_of(const std::string& ptx, int architecture = 90);
// By NVIDIA's own optimiser, or nothing if that hangs. The source must be plain enough to pass as
// CUDA: no vectors, and no intrinsics but barriers.
std::optional<std::string> optimised_ptx_of(const std::string& source);
// The source must assemble for sm_90a with that instruction, no spills and no serialised wgmma.
void check_assembly(const std::string& source, const std::string& instruction);

// Nested minima and maxima of negated integers, in the ways that people spell them.
void expect_negated_extremes(Batch&);
// Likewise, of a complement and of sums with constants.
void expect_extremes_of_complements(Batch&);

}  // namespace tilewright::testing
