// Conjugate gradients on a matrix in compressed sparse rows: the Laplacian of a square grid. Theory
// bounds the number of steps, and the residuals have the same bits on any number of ranks.
#include <cmath>
#include <iostream>
#include <numbers>

#include <tilewright/tilewright.hpp>

namespace tw = tilewright;

namespace {

struct SparseMatrix {
  tw::Tensor starts, columns, entries;

  // Each row runs its own loop over its entries.
  [[nodiscard]] tw::Tensor times(const tw::Tensor& x) const {
    const auto has_more = [&](const tw::Tensors& state) { return state[0] < starts.slice(0, {1}); };
    const auto add_next = [&](const tw::Tensors& state) {
      const tw::Tensor &at = state[0], &sum = state[1];
      return tw::Tensors{at + 1, sum + tw::take(entries, at) * tw::take(x, tw::take(columns, at))};
    };
    return tw::iterate({starts.slice(0, {0, -1}), tw::cast(0, tw::f64)}, has_more, add_next,
                       x.size())[1];
  }
};

SparseMatrix laplacian(int side) {
  std::vector<int> starts{0}, columns;
  std::vector<double> entries;
  for (int cell = 0; cell < side * side; ++cell) {
    for (const int other : {cell - side, cell - 1, cell, cell + 1, cell + side}) {
      const bool is_in_line = other / side == cell / side || other % side == cell % side;
      if (other < 0 || other >= side * side || !is_in_line) continue;
      columns.push_back(other);
      entries.push_back(other == cell ? 4 : -1);
    }
    starts.push_back(static_cast<int>(columns.size()));
  }
  return {tw::constant({std::ssize(starts)}, starts), tw::constant({std::ssize(columns)}, columns),
          tw::constant({std::ssize(entries)}, entries)};
}

}  // namespace

int main() {
  constexpr int side = 100, unknowns = side * side;
  constexpr double tolerance = 1e-10;
  const SparseMatrix matrix = laplacian(side);
  const tw::Tensor exact = tw::uniform(tw::f64, {unknowns}, 1);

  tw::Graph graph;
  const auto vector = [&](const char* name) { return graph.variable(name, tw::f64, {unknowns}); };
  const tw::Tensor x = vector("x"), residual = vector("residual"), direction = vector("direction");
  const tw::Tensor norm = graph.variable("norm", tw::f64, {}),
                   steps = graph.variable("steps", tw::i64, {});

  const tw::Tensor image = matrix.times(direction),
                   squares = tw::reproducible_sum(residual * residual);
  const tw::Tensor length = norm / tw::reproducible_sum(direction * image);
  const tw::Program step{
      tw::assign({{x, x + length * direction}, {residual, residual - length * image}}),
      tw::assign({{direction, residual + squares / norm * direction},
                  {norm, squares},
                  {steps, steps + 1}})};
  graph.add_program("main", {tw::assign(residual, matrix.times(exact)),
                             tw::assign({{direction, residual}, {norm, squares}}),
                             tw::while_loop(norm > tolerance * tolerance, step)});

  tw::Engine engine(graph, {.ranks = tw::Ranks::launched()});
  engine.run();
  const double root_of_condition = 2 * (side + 1) / std::numbers::pi;
  const double bound = root_of_condition / 2 * std::log(2 * root_of_condition * side / tolerance);
  const auto error = engine.item<double>(tw::max(tw::abs(x - exact)));
  std::cout << engine.item<int>(steps) << " steps, of at most " << std::ceil(bound)
            << ", leave an error of " << error << " and a squared residual of " << std::hexfloat
            << engine.item<double>(norm) << '\n';
  return engine.item<double>(steps) <= bound && error < 1e-8 ? 0 : 1;
}
