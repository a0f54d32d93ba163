// On padded rows a GPU's work-items take whole aligned runs, wherever the nest's points begin and
// end. The points that this adds compute some value, which at most fills the gap after a row.
//
//   vectors   |       |       |       |
//   points      o o o o o o o o o
//   runs      . o o o o o o o o o . .
#pragma once

#include <optional>

#include "codegen/nest/nest.hpp"

namespace tilewright::detail {

// A sector that is written in part must be read from memory first. This is how far a store that
// ends with its padded row, at the end of the loop, may go on to fill the last one.
Index rest_of_sector(const Access&, int loop, Index extent, const std::vector<Buffer>&);

struct WholeRuns {
  Nest nest;
  Guard is_real;  // at the points that were not added
};

// Nothing if the runs are whole already, or the nest walks no padded rows.
std::optional<WholeRuns> with_whole_runs(const Nest&, const std::vector<Buffer>&);

}  // namespace tilewright::detail
