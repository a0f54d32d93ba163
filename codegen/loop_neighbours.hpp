// Stages beside a stencil's loop that can share its pass over memory.
#pragma once

#include "codegen/kernel/context.hpp"

namespace tilewright::detail {

// A short loop written out, with the end of the routine before it and the start of the one after:
// a prolongation and its smoother, or a smoother and its residual.
struct JoinedLoop {
  Turn loop;
  std::vector<Stage> stages;
  std::set<int> results;
};

struct JoinedLoops {
  std::vector<JoinedLoop> loops;
  std::vector<std::pair<std::size_t, std::size_t>>
      kept;  // [routine]: the stages that it still runs
};

// Those that the stencil schedule's model prefers to separate passes.
JoinedLoops join_short_loops(const Module&, const Context&);

// A step that begins with maxima or minima of its fields, as for a CFL condition. Each pass can
// take the next one's on its way.
struct RotatedLoop {
  std::vector<Stage> prologue;  // those of the first pass
  std::vector<Stage> stages;
  std::set<int> results;
  Wanted wanted;
};

// Adds the arrays that carry them from pass to pass.
std::optional<RotatedLoop> rotate_extremes(const Module&, int routine, Context&);

}  // namespace tilewright::detail
