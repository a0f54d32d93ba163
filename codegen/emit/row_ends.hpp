// A padded row may end within a vector, whose elements then have different guards. These keep such
// accesses vectors. All take flat accesses that use no lane.
#pragma once

#include "codegen/nest/nest.hpp"

namespace tilewright::detail {

// The start of the widest vector that is sure to be aligned and holds the element, and its length.
std::pair<Access, Index> vector_around(const Access&, const std::vector<Buffer>&);

// Gives each load the weakest guard in its vector that its own implies. The vector is in memory if
// any of its elements is. The caller puts zeros where the load's own guard fails.
std::vector<Access> with_shared_guards(std::vector<Access> loads, const std::vector<Buffer>&);

// The same stores, as whole vectors where all their guards hold, and one by one elsewhere.
std::vector<Store> with_row_ends_apart(const std::vector<Store>&, const std::vector<Buffer>&);

}  // namespace tilewright::detail
