// Spares memory and launches around products, in ways that fusing equal loops cannot.
#pragma once

#include "codegen/tasks.hpp"

namespace tilewright::detail {

// A temporary of sums that every reader rounds to f16 or bf16 is stored in that type.
void store_sums_rounded(const std::vector<Tasks>&, const Module&, Context&);

// On a GPU, a small product of a vector and a matrix takes no longer than a launch. So each of its
// groups normalises the vector for itself, and it stores what follows from parts of its result,
// such as a cache's new keys and values. Neighbours of one size share a launch.
void join_vector_products(std::vector<Tasks>&, const Module&, Context&);

}  // namespace tilewright::detail
