// Names and placement of formulas. None changes a value, and OpenCL devices heed only the names.
// A number, or a tensor filled with one, has no work to name or place, and is returned as it is.
#pragma once

#include <string>

#include <tilewright/layout.hpp>
#include <tilewright/tensor.hpp>

namespace tilewright {

// Reports, profiles, plans and dumps list the formula's work under this name: all of it that lies
// after its variables and after other named formulas. Reports sum "a/b" and "a/c" into "a".
[[nodiscard]] Tensor named(const Tensor&, std::string name);
// Keeps that work and its temporaries to `count` tiles, back to other formulas with tiles.
[[nodiscard]] Tensor on_tiles(const Tensor&, Index first, Index count);
// Stores the formula, with its elements on the tiles that the layout gives them.
[[nodiscard]] Tensor with_layout(const Tensor&, const Layout&);
// A constant to differentiation.
[[nodiscard]] Tensor stop_gradient(const Tensor&);

}  // namespace tilewright
