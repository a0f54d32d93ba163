// For programs that manage MPI themselves. Using this header means compiling and linking with MPI.
#pragma once

#include <mpi.h>

#include <tilewright/engine.hpp>

namespace tilewright {

// The ranks of any intracommunicator; collective over it. The communicator is duplicated, so it may
// be freed afterwards, and its messages never meet Tilewright's. Finalising MPI is left to you.
[[nodiscard]] Ranks ranks_of(MPI_Comm communicator);

}  // namespace tilewright
