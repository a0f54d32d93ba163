// Maxwell's equations in time on Yee's staggered grid, in a metal box, as a graph.
#pragma once

#include <array>

#include <tilewright/tilewright.hpp>

namespace examples {

namespace tw = tilewright;

// One step, with fields of zero outside the box:
//   H -= courant * curl E    by forward differences
//   E += ce * curl H         by backward differences; ce is courant / permittivity
struct Yee {
  static constexpr double courant = 0.5;

  // Adds the variables ex, ey, ez, hx, hy, hz, cex, cey and cez, each of the 3-D shape `cells`.
  Yee(tw::Graph&, tw::DType, const tw::Shape& cells);

  // Sets the fields to noise in [-1/2, 1/2), in a medium of random permittivity from 1 to 2.
  [[nodiscard]] tw::Program randomise(tw::Index seed) const;
  [[nodiscard]] std::vector<tw::Tensor> variables() const;  // in the order above

  std::array<tw::Tensor, 3> e, h, ce;
  tw::Program update_h, update_e, step;
};

}  // namespace examples
