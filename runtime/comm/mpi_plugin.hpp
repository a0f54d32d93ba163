// Whatever calls MPI lies in a library of its own, which is loaded when ranks are first asked for.
// So a machine without MPI can run everything else.
#pragma once

#include <memory>
#include <span>

#include <tilewright/engine.hpp>
#include "runtime/comm/communicator.hpp"

namespace tilewright::detail {

struct MpiPlugin {
  std::shared_ptr<Communicator> (*world)();  // starts MPI if nobody has
  std::shared_ptr<Communicator> (*duplicate)(std::span<const std::byte> mpi_comm);
};

// The plugin's one entry.
extern "C" const MpiPlugin* tilewright_mpi_plugin();

// An Error if it was not built, or this machine lacks its MPI.
const MpiPlugin& mpi_plugin(std::string_view op);

// `ranks_of`, for callers that do not compile with MPI.
Ranks ranks_of_handle(std::span<const std::byte> mpi_comm);

}  // namespace tilewright::detail
