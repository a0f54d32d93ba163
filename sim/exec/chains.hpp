// Runs of f32 arithmetic as one instruction, whose running value stays in the host's registers and
// whose operands are read where they lie. A stencil then passes over its batch about twice.
#pragma once

#include "sim/exec/routine.hpp"

namespace tilewright::detail {

constexpr std::size_t most_links = 32;

// The routine's loops are final, and each of its registers is set once.
void form_chains(Routine&);

void run_chain(const Instruction&, Batch&);

}  // namespace tilewright::detail
