// A scene's numbers and positions, as a graph takes them.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "examples/maxwell/scene/scene.hpp"

namespace maxwell {

// As variables they stay out of the kernels, so that one compilation serves many scenes. As
// constants they let ranks and tiles plan where each value is needed.
class Parameters {
 public:
  enum class Kind { constants, variables };

  Parameters(tw::DType real, Kind kind) : real_(real), kind_(kind) {}
  [[nodiscard]] bool are_variables() const { return kind_ == Kind::variables; }

  Tensor number(tw::Graph&, double);
  // These are variables in any case, shaped to broadcast over the other two axes.
  Tensor weights(tw::Graph&, int axis, std::vector<double>);
  Tensor positions(tw::Graph&, int axis, std::vector<Index>);
  void write(tw::Engine&) const;

 private:
  [[nodiscard]] std::string next_name() const;

  tw::DType real_;
  Kind kind_;
  std::vector<std::pair<Tensor, std::vector<double>>> reals_;
  std::vector<std::pair<Tensor, std::vector<Index>>> positions_;
};

// The points of a component that a box weighs on, along one axis. Their count depends only on the
// box's size, so the last may have no weight.
struct WeightedPoints {
  std::vector<Index> cells;
  std::vector<double> weights;
};
WeightedPoints weighted_points(const Scene&, Component, const Box&, int axis);

// At least as many cells as a box of this size touches, wherever it lies.
Index most_cells_touched(const Scene&, const Box&, int axis, Index margin = 0);

}  // namespace maxwell
