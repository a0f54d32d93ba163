// A GPU's form for a stencil that arithmetic bounds, such as a WENO flux. Each work-item takes a
// run of points along the loop on which they have most in common, and computes that once. The runs
// are dealt out with no tiles, so that no work-item is idle.
#pragma once

#include <optional>

#include "codegen/emit/kernel_builder.hpp"

namespace tilewright::detail {

struct Sweep {
  int loop;
  Index points;  // of a run
  Index group_size;
  bool divides_hastily;  // see KernelBuilder
};

std::optional<Sweep> choose_sweep(const Nest&, const Context&, Tunables&);

// Where `is_real` fails, a point may store any value.
Launch build_sweep(const Nest&, const Sweep&, const Guard& is_real, KernelBuilder&);

}  // namespace tilewright::detail
