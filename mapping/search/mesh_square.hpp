// On a wafer, a product is quickest when its matrices share one square of tiles that follows the
// mesh. Each operand then travels along a single row or column, as in SUMMA.
#pragma once

#include <map>

#include "mapping/partition/plan.hpp"
#include "mapping/target/hardware.hpp"

namespace tilewright::detail {

// From this many tiles on, the cost model is too slow to try several ways to run a product.
constexpr Index large_mesh = 15'000;

// [buffer], for the storages among the matrices. Empty unless every product is of two plain
// matrices, and they are large enough for so many tiles.
std::map<int, Distribution> layouts_on_a_square(const Lowered&, const Hardware&);

}  // namespace tilewright::detail
