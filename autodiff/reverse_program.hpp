// Turning a program round. The way there saves what it overwrites, if the way back will read that.
#pragma once

#include "autodiff/revolve.hpp"

namespace tilewright::detail {

struct Reversing {
  const AdjointVariables& adjoints;
  Variables originals;  // those of the program
  Index checkpoints;
  NewVariable new_variable;
};

// `forth` does all that the program does.
Reversal reverse_program(const Program&, const Reversing&);

}  // namespace tilewright::detail
