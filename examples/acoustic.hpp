// Seismic shots: sound from point sources, recorded at receivers, on a grid of any dimension.
#pragma once

#include <tilewright/tilewright.hpp>

namespace examples {

namespace tw = tilewright;

// Lengths are in cells, and times in steps.
struct Survey {
  tw::Tensors sources, receivers;  // for each axis, the cells of the shots and of the receivers
  tw::Index steps = 1000;
  double period = 40;     // of the Ricker wavelet's strongest frequency
  tw::Index sponge = 16;  // the thickness of the absorbing layer, on every side
};

// u_tt + damping u_t = speed² ∇²u, of order 8 in space, with all shots side by side.
struct Acoustic {
  Acoustic(tw::Graph&, const tw::Tensor& speed, const Survey&);

  tw::Tensor traces;  // [step, shot, receiver]
  tw::Program shoot;  // from rest
};

}  // namespace examples
