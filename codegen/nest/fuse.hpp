// Joins stages into nests where that saves traffic or launches.
#pragma once

#include <variant>

#include "codegen/kernel/context.hpp"
#include "codegen/nest/nest.hpp"

namespace tilewright::detail {

// A launch is already scheduled, and nothing joins it.
using Task = std::variant<Nest, Launch>;

// Adds a stage after the tasks, inside one of the last few if it can.
void fuse_or_append(std::vector<Task>&, const Stage&, const Context&);

// A leapfrog step stores to a temporary, and swaps its way around: old = u, u = temporary. This
// lets it overwrite `old` instead, which spares a CPU the reading of the lines that it stores to.
// An array that is `owned` in part counts as filled by so many elements.
std::vector<Task> with_leapfrogs_in_place(std::vector<Task>, const std::vector<Buffer>&,
                                          const std::map<int, Index>& owned);

}  // namespace tilewright::detail
