// The FDTD update as a graph.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "examples/maxwell/solvers/parameters.hpp"

namespace maxwell {

// Adds the programs "step", one time step; "sample", which adds the present fields to the monitors'
// Fourier transforms; and "measure", which sets `intensities` from those.
class FdtdGraph {
 public:
  static constexpr Index window = 128;  // the steps that `waveforms` and `probes` hold

  FdtdGraph(tw::Graph&, const Scene&, tw::DType real,
            Parameters::Kind = Parameters::Kind::constants);
  void write_scene(tw::Engine&) const;  // its materials and parameters

  // The mean of ε|E|² + μ|H|² over the last three axes, with the background's ε and μ.
  [[nodiscard]] Tensor intensity(const Fields&) const;

  struct Transform {
    Fields sums;     // [frequency, x, y, z]
    Fields padded;   // the same, with room for the monitor at any position. The rest is zero
    Tensor weights;  // [field, frequency], of the next sample
    Tensor factors;  // [field, 2, frequency], of a sum and its conjugate in what is measured
  };
  // A PML's memory at one end of an axis.
  struct Slab {
    Component component;
    std::size_t place;  // in `state`
    Tensor gained;      // what a step adds to it
  };
  // A probe is a weighted sum of some columns of `probes`.
  struct Tap {
    std::size_t probe;
    double weight;
  };

  Fields fields;
  Tensor slot;       // counts steps, modulo the window
  Tensor waveforms;  // [slot, source]
  Tensor probes;     // [slot, tap]
  std::vector<Tap> taps;
  Tensor intensities;                 // of each monitor in turn, at each of its frequencies
  std::vector<Transform> transforms;  // [monitor]
  std::vector<Tensor> state;          // the variables, or parts of them, that a checkpoint needs
  std::vector<Slab> slabs;
  tw::Program step;

 private:
  tw::Program update(tw::Graph&, Field);
  Tensor absorbed(tw::Graph&, Component, const Tensor& difference, int axis,
                  std::vector<std::pair<Tensor, Tensor>>& memories);
  tw::Program drive(tw::Graph&, Field);
  tw::Program drive_points(tw::Graph&, const Source&, const Tensor& current);
  std::vector<Tensor> probed_patches();
  std::vector<Tensor> probed_points(tw::Graph&);
  Fields kept_fields(tw::Graph&, const Monitor&);
  tw::Program record_probes(tw::Graph&);
  tw::Program sample(tw::Graph&);
  tw::Program measure(tw::Graph&);

  Scene scene_;
  tw::DType real_;
  Parameters parameters_;
  std::array<Tensor, 2> background_;  // [field]: ε and μ
  Fields coefficients_;  // dt / (ε dx) and dt / (μ dx): variables where the material varies
};

}  // namespace maxwell
