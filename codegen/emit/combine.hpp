// Combining values in trees: in registers, across lanes, and across the work-items of a group.
#pragma once

#include "codegen/emit/kernel_builder.hpp"

namespace tilewright::detail {

struct Partial {
  Op combiner;
  int value;
};

// The value of the work-item of the warp whose number differs by these bits. It needs PTX.
int shuffled(KernelBuilder&, int value, Index distance);

int combine_all(Body&, Op combiner, std::vector<int> values);
int combine_lanes(KernelBuilder&, Partial);

// The work-items `thread + (k - member) * stride`, for k below `members`, form a team.
struct Team {
  IndexExpr thread, member;
  Index members, stride, group_size;  // powers of two
};
// Leaves each member with its team's results, the same bits in all.
void combine_team(KernelBuilder&, std::span<Partial>, const Team&, const DeviceTraits&);

// Sums `steps` results of `step` in nested loops, so that no chain of additions is long.
using Partials = std::vector<Partial>;
Partials combine_steps(KernelBuilder&, Index steps, const Partials& identities, bool varies,
                       const std::function<Partials(const IndexExpr&)>& step);

}  // namespace tilewright::detail
