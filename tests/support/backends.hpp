// Which backends the tests run on, and with what options.
#pragma once

#include <tilewright/tilewright.hpp>

namespace tilewright::testing {

// Every Engine of the public-API suites takes its options from here, so a test main that sets
// `ranks` or `devices` in base_options() moves them all.
Options& base_options();
Options options_for(Backend);
bool is_under_mpirun();

// OpenCL builds are slow, so most checks stay on the host. TILEWRIGHT_TEST_BACKENDS, such as
// "opencl" or "reference,simulator", replaces both lists.
std::vector<Backend> host_backends();
std::vector<Backend> all_backends();

std::string name_of(Backend);

// Calls `check` with an engine on each backend in turn. Failures name the backend.
void on_each(const std::vector<Backend>&, const Graph&, const std::function<void(Engine&)>& check);

// The integer in an environment variable, or `fallback` when it is unset.
Index setting(const char* variable, Index fallback);

}  // namespace tilewright::testing
