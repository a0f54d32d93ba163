// Small tensors at every site of a lattice: colours, spins, or the components of a vector.
#pragma once

#include <span>

#include "codegen/nest/fuse.hpp"

namespace tilewright::detail {

// The first and the end of each run of stages that share their long loops, and of which one
// contracts a small axis.
std::vector<std::pair<std::size_t, std::size_t>> runs_on_sites(std::span<const Stage>,
                                                               const std::vector<Buffer>&);

// Such stages as one nest over the sites. Small axes are unrolled, so that their sums are plain
// arithmetic, and what is not among the `results` stays in registers: it is computed at the site
// where it is read. A result that other sites read goes to a second buffer, and a swap follows.
// No tasks if that would repeat much work.
std::vector<Task> unroll_small_axes(std::span<const Stage>, const std::set<int>& results, Context&);

}  // namespace tilewright::detail
