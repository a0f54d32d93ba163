// For programs that manage MPI themselves. Using this header means compiling and linking with MPI.
#pragma once

#include <mpi.h>

#include <tilewright/engine.hpp>

namespace tilewright {

namespace detail {
Ranks ranks_of_handle(std::span<const std::byte> mpi_comm);
}

// The ranks of any intracommunicator; collective over it. The communicator is duplicated, so it may
// be freed afterwards, and its messages never meet Tilewright's. Finalising MPI is left to you.
[[nodiscard]] inline Ranks ranks_of(MPI_Comm communicator) {
  return detail::ranks_of_handle(std::as_bytes(std::span(&communicator, 1)));
}

}  // namespace tilewright
