// Rearranges a pipeline so that it does less work for the same bits.
#pragma once

#include "codegen/stencil/pipeline/pipeline.hpp"

namespace tilewright::detail {

constexpr Index most_sharing = 3;

// By the schedule's parameter `sharing`: 0 changes nothing, 1 resolves choices, 2 also makes a
// field of each costly formula that is used at several offsets, and 3 of cheap ones too.
Pipeline with_sharing(Pipeline, Index level);

// The levels that are worth comparing for this pipeline, from 0 up.
Shape useful_sharing(const Pipeline&, const std::vector<Buffer>&, double least_saving);

// Drops the choices by position that enclosing ones decide. A field that only copies neighbours,
// as a face of ghost cells does, is written out in those that tap it.
Pipeline with_choices_resolved(Pipeline);

inline bool depends_on_position(const Value& value) {
  return value.op == Op::load || value.op == Op::index || value.op == Op::holds ||
         value.op == Op::checked;
}

}  // namespace tilewright::detail
