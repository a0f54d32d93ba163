// The FDTD update as a graph.
#pragma once

#include "examples/maxwell/scene.hpp"

namespace maxwell {

// Adds the programs "step", one time step, and "sample", which adds the present fields to the
// monitors' Fourier transforms.
class FdtdGraph {
 public:
  static constexpr Index window = 128;  // the steps that `waveforms` and `probes` hold

  FdtdGraph(tw::Graph&, const Scene&, tw::DType real);
  void write_materials(tw::Engine&) const;

  struct Transform {
    Fields sums;     // [frequency, x, y, z]
    Tensor weights;  // [field, frequency], of the next sample
  };

  Fields fields;
  Tensor slot;                        // counts steps, modulo the window
  Tensor waveforms;                   // [slot, source]
  Tensor probes;                      // [slot, probe]
  std::vector<Transform> transforms;  // [monitor]
  std::vector<Tensor> state;          // the variables that a checkpoint needs
  tw::Program step;

 private:
  tw::Program update(tw::Graph&, Field);
  Tensor absorbed(tw::Graph&, Component, const Tensor& difference, int axis,
                  std::vector<std::pair<Tensor, Tensor>>& memories);
  [[nodiscard]] tw::Program record_probes() const;
  tw::Program sample(tw::Graph&);

  Scene scene_;
  tw::DType real_;
  Fields coefficients_;  // dt / (ε dx) and dt / (μ dx): variables where the material varies
};

}  // namespace maxwell
