// Runs the kernels that are generated for Hopper with no GPU. Clang compiles them for the host, and
// their inline PTX goes to ptx_model.hpp.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "codegen/kernel/code.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {

using Arrays = std::map<std::string, Values>;  // [variable]

struct GpuRun {
  Arrays arrays;  // every variable, after the program
  Schedule taken;
  Index slow_roots = 0;  // on the model: of zeros and the like, for which a GPU branches

  // Whether the parameter has had that value in any kernel.
  [[nodiscard]] bool took(const std::string& parameter, Index value) const;
};

// These take a graph whose one program is assignments with no constants, and all of its variables.
using GpuRunner = GpuRun (*)(const Graph&, const Schedule&, const Arrays&);
GpuRun run_on_opencl(const Graph&, const Schedule&, const Arrays&);
GpuRun run_on_model(const Graph&, const Schedule&, const Arrays&);
Arrays run_on_reference(const Graph&, const Arrays&);

// A graph over small integers, whose sums are exact in any order.
struct RandomInputs {
  explicit RandomInputs(Index seed) : dice(seed) {}

  Tensor input(DType, const Shape&);
  void finish(const Tensor& result);               // assigns it to "out"
  GpuRun check(GpuRunner, const Schedule&) const;  // every variable, against the reference

  Dice dice;
  Graph graph;
  Arrays arrays;
  double tolerance = 1e-30;
};

// TILEWRIGHT_TEST_SEED and TILEWRIGHT_TEST_COUNT replace the first seed and the count.
void for_each_seed(Index count, const std::function<void(Index)>&);

detail::DeviceCode hopper_code(const Graph&, const Schedule& = {}, Index compute_units = 132);
detail::DeviceTraits hopper_traits(Index compute_units = 132);

}  // namespace tilewright::testing
