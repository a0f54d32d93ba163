#include <tilewright/engine.hpp>

namespace tilewright {

int Ranks::rank() const { return 0; }
int Ranks::size() const { return 1; }

}  // namespace tilewright
