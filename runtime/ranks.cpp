#include <tilewright/engine.hpp>
#include "graph/node.hpp"
#include "runtime/communicator.hpp"

namespace tilewright {

Ranks Ranks::world() { return detail::Internals::wrap<Ranks>(detail::world_communicator()); }

int Ranks::rank() const { return node_ ? node_->rank() : 0; }
int Ranks::size() const { return node_ ? node_->size() : 1; }

}  // namespace tilewright
