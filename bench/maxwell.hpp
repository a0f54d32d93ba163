// The FDTD solver's graph, as two suites set it up.
#pragma once

#include "bench/harness/trial.hpp"
#include "examples/maxwell/grid/placement.hpp"
#include "examples/maxwell/solvers/fdtd_graph.hpp"

namespace bench {

maxwell::Scene scene_of(Shape cells);  // with a source in the middle

// Fills the waveforms, and the variables that it returns: the six fields, and then E's
// coefficients.
tw::Tensors randomise(Trial&, const maxwell::Scene&, const maxwell::FdtdGraph&);

}  // namespace bench
