// Activations of f32 vectors. A CPU's library computes them in pairs of floats, or lane by lane,
// and then takes longer over a layer's results than the layer's product does.
#pragma once

#include <optional>
#include <string>

#include "codegen/print/spelling.hpp"

namespace tilewright::detail::ir {

// The name of the prelude's function for the op, if it has one. They are within 4 ulp.
std::optional<std::string> vector_function(Op, Type, Prelude&);

}  // namespace tilewright::detail::ir
