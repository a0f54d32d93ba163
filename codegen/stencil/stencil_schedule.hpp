// The stencil schedule: a chain of stencil stages, or several steps of one, in a single pass over
// memory. Results go to second buffers, which then trade places with the first.
#pragma once

#include <variant>

#include "codegen/kernel/context.hpp"
#include "codegen/stencil/pipeline/stencil_grid.hpp"

namespace tilewright::detail {

struct StencilLaunches {
  Index steps;
  std::vector<Launch> launches;
  std::vector<Stage> finishers;  // of its reductions, to run after it
};

// The field of a large stencil that these stages update, if they do.
std::optional<int> evolving_field(std::span<const Stage>, const std::set<int>& results);

// `results` are the arrays that are read after the stages. With `repeats` a pass does several
// steps, and without it one. An obstacle of -1 also means that blocking would not pay. A loop
// that is not blocked gets a note.
std::variant<StencilLaunches, Obstacle> schedule_stencil(std::span<const Stage>,
                                                         const std::set<int>& results, bool repeats,
                                                         const Wanted&, Context&);

// What one step of that pass would cost, in the time that a byte takes from memory.
std::optional<double> stencil_cost(std::span<const Stage>, const std::set<int>& results,
                                   bool repeats, const Wanted&, const Context&);

}  // namespace tilewright::detail
