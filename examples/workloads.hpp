// Graphs for tile machines. Each function adds its variables and a program, "main", and maps
// nothing. hand_layouts.hpp has what an expert would do next.
#pragma once

#include <tilewright/tilewright.hpp>

namespace examples {

namespace tw = tilewright;

// "blurred" = the mean of each 3 x 3 patch of "image", [height, width, 4], with black outside.
void add_blur(tw::Graph&, tw::DType, tw::Index height, tw::Index width);

// A D2Q9 lattice Boltzmann fluid in a periodic box. "f" is [9, height, width]. The program "start"
// sets up a shear wave, u_x = speed * sin(2 pi y / height), whose decay is known exactly.
struct Fluid {
  tw::Index height, width, steps = 1;
  double viscosity = 0.1, speed = 0.01;
};
void add_lattice_boltzmann(tw::Graph&, const Fluid&);
tw::Tensor fluid_velocity_x(const tw::Graph&);

// "c" = "a" "b", all n x n.
void add_matmul(tw::Graph&, tw::DType, tw::Index n);

// Pre-norm transformer blocks that update "x", [tokens, width], in place. Block k has the weights
// "k.query", "k.key", "k.value", "k.output", "k.up" and "k.down", and the gains "k.gain1",
// "k.gain2".
struct Transformer {
  tw::Index tokens = 512, width = 1024, heads = 16, hidden = 4096, blocks = 1;
  tw::DType dtype = tw::f16;
};
void add_transformer(tw::Graph&, const Transformer&);

}  // namespace examples
