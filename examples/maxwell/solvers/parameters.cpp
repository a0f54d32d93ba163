#include "examples/maxwell/solvers/parameters.hpp"

#include <algorithm>
#include <cmath>

#include "examples/maxwell/grid/placement.hpp"

namespace maxwell {
namespace {

tw::Shape shape_along(int axis, Index extent) {
  tw::Shape shape(3, 1);
  shape[axis] = extent;
  return shape;
}

}  // namespace

std::string Parameters::next_name() const {
  return "parameter " + std::to_string(reals_.size() + positions_.size());
}

Tensor Parameters::number(tw::Graph& graph, double value) {
  return are_variables() ? weights(graph, 0, {value}).reshape({}) : Tensor(value);
}

Tensor Parameters::weights(tw::Graph& graph, int axis, std::vector<double> values) {
  const Tensor added = graph.variable(next_name(), real_, shape_along(axis, std::ssize(values)));
  return reals_.emplace_back(added, std::move(values)).first;
}

Tensor Parameters::positions(tw::Graph& graph, int axis, std::vector<Index> values) {
  const Tensor added = graph.variable(next_name(), tw::i64, shape_along(axis, std::ssize(values)));
  return positions_.emplace_back(added, std::move(values)).first;
}

void Parameters::write(tw::Engine& engine) const {
  for (const auto& [variable, values] : reals_) engine.write(variable, values);
  for (const auto& [variable, values] : positions_) engine.write(variable, values);
}

Index most_cells_touched(const Scene& scene, const Box& box, int axis, Index margin) {
  const auto cells = static_cast<double>(scene.cells[axis]);
  const double size = std::min(box.high[axis] - box.low[axis], cells);
  return std::min(static_cast<Index>(std::ceil(size - 1e-6)) + 2 + margin, scene.cells[axis]);
}

WeightedPoints weighted_points(const Scene& scene, Component component, const Box& box, int axis) {
  WeightedPoints points;
  for (Index cell = 0; const double weight : weights_along(scene, component, box, axis)) {
    if (weight != 0) {
      points.cells.push_back(cell);
      points.weights.push_back(weight);
    }
    ++cell;
  }
  const Index count = std::max(most_cells_touched(scene, box, axis), std::ssize(points.cells));
  points.cells.resize(count, points.cells.empty() ? 0 : points.cells.back());
  points.weights.resize(count, 0);
  return points;
}

}  // namespace maxwell
