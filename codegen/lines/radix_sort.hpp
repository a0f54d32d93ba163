// Sorting by one digit after another, lowest first.
#pragma once

#include "codegen/lines/sort.hpp"

namespace tilewright::detail {

void radix_sort(const SortLines&, Context&, Launches&);

}  // namespace tilewright::detail
