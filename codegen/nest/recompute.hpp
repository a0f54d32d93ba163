// Lowering stores a formula that is read at several points. But a GPU's work-item takes a run of
// points, and so computes it less than twice for each. Around long formulas, such as a WENO flux,
// that is quicker than a pass over memory:
//
//   split = f + a * q;  face = weno(split[-2], ..., split[2]);  q - (face - face[-1])
//
// becomes one stage, whose arithmetic hides its loads.
#pragma once

#include <span>

#include "codegen/kernel/context.hpp"

namespace tilewright::detail {

// [stage]: what runs in its place. That is nothing, if its readers compute its values.
using RewrittenStages = std::map<std::size_t, std::optional<Stage>>;

// `results` are the arrays that are read after the stages.
RewrittenStages recompute_temporaries(std::span<const Stage>, const std::set<int>& results,
                                      Context&);

}  // namespace tilewright::detail
