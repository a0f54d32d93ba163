// Visiting a loop's states last to first, from a few checkpoints.
#pragma once

#include "autodiff/adjoint_variables.hpp"

namespace tilewright::detail {

// `forth` runs the statement and records what `back` needs.
struct Reversal {
  Program forth, back;
};

struct LoopToReverse {
  Index times = 0;
  NodePtr condition = nullptr;  // of a while_loop
  Variables state = {};         // that the way back needs, and a pass changes
  Variables read_back = {};     // those of them that `pass_back` reads; the rest serve replays
  Program pass = {};            // on the way there
  Program replay = {};          // a pass that keeps only the state right
  Program pass_back = {};       // starts from the state before a pass, and may spoil it
  bool starts_after = false;    // or from the state after it
};

Reversal revolve(const LoopToReverse&, Index checkpoints, const NewVariable&);

}  // namespace tilewright::detail
