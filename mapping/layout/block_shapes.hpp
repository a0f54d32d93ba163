// Ways to cut an array into about as many blocks as there are places.
#pragma once

#include "mapping/layout/distribution.hpp"

namespace tilewright::detail {

// Parts per axis, at most `places` in all. None could be cut finer on any axis, and none has more
// parts than its longest block needs. Counts are thinned geometrically where there would be many.
std::vector<Shape> full_grids(const Shape&, Index places);

Shape longest_block(const Shape&, const Shape& grid);

// The elements that the middle block reads from its neighbours, with `reach[axis]` layers a face.
double halo_of(const Shape&, const Shape& grid, const std::vector<double>& reach);

// The grid for which the longest block's elements, plus its halo, are fewest. Outer axes win ties.
Shape least_surface_grid(const Shape&, Index places, const std::vector<double>& reach);

// At most `places` blocks with nearly the lowest peak, and of those the least surface.
Distribution even_blocks(const Shape&, Index places);

// A tile with one of the largest blocks, away from the edges where there is a choice.
Index typical_place(const Distribution&);

}  // namespace tilewright::detail
