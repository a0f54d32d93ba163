// Objects on the grid.
#pragma once

#include "examples/maxwell/scene.hpp"

namespace maxwell {

// The permittivity or permeability that a component meets in each cell of the region, row-major.
// A cell that a surface cuts gets an average, so results change smoothly as an object moves.
std::vector<double> sample_material(const Scene&, Component, const Region&);

}  // namespace maxwell
