// Fitting a stage to part of its loops.
#pragma once

#include "graph/stage/stage.hpp"

namespace tilewright::detail {

// The stage on these points alone, with loops that count from zero again. Guards that the box
// decides vanish, and so do the choices and loads that hang on them.
Stage restricted(Stage, const Box& points);

// Confines a stage whose store is no projection to the elements in `kept`.
void keep_to(Stage&, const Box& kept);
void keep_to(Access&, const Box& kept);

// The loop becomes two, and its index `outer * stride + inner + offset`.
void split_loop(Stage&, int loop, Index outer, Index inner, Index stride, Index offset = 0);

Stage copy_stage(const Shape& extents, DType, const Access& from, Access to);

// The array whose elements the stage copies, in place and in full, to an array of the same shape.
std::optional<int> copied_array(const Stage&, const std::vector<Buffer>&);

}  // namespace tilewright::detail
