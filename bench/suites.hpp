// The cases of the benchmark. A suite is a file, a line here and a line in main.cpp.
#pragma once

#include "bench/harness/trial.hpp"

namespace bench {

struct Case {
  std::string name;  // "random/07" belongs to the group "random"
  std::function<void(Trial&)> run;
};
using Cases = std::vector<Case>;

Cases core_cases();
Cases memory_cases();
Cases latency_cases();
Cases random_cases();
Cases stencil_cases();
Cases maxwell_cases();
Cases matmul_cases();
Cases convolution_cases();
Cases loop_cases();
Cases order_cases();
Cases fourier_cases();
Cases gradient_cases();
Cases solver_cases();
Cases spelling_cases();
Cases extent_cases();
Cases network_cases();
Cases layer_product_cases();

// The Yee update in a metal box, which two suites run.
void yee_case(Trial&, tw::DType, const Shape& cells, bool with_source);

}  // namespace bench
