// Heat in a square with cold edges, by Peaceman and Rachford's alternating directions. The steps
// are far longer than an explicit scheme allows, and a sine mode must decay at the rate that theory
// gives.
#include <cmath>
#include <iostream>
#include <numbers>

#include <tilewright/tilewright.hpp>

namespace tw = tilewright;

int main() {
  constexpr tw::Index cells = 255, steps = 40;
  constexpr double pi = std::numbers::pi, spacing = 1.0 / (cells + 1), dt = 5e-4;
  constexpr double r = dt / 2 / (spacing * spacing);  // an explicit step needs r <= 1/8

  tw::Graph graph;
  const tw::Tensor u = graph.variable("u", tw::f64, {cells, cells});
  const auto coordinate = [&](int axis) { return (tw::iota(u.shape(), axis) + 1) * spacing; };
  const tw::Tensor mode = tw::sin(pi * coordinate(0)) * tw::sin(2 * pi * coordinate(1));

  // Implicit along one axis, and explicit along the other.
  const auto half_step = [&](int implicit) {
    const tw::Index down = implicit, right = 1 - implicit;
    const tw::Tensor curvature =
        tw::shift(u, {down, right}) - 2 * u + tw::shift(u, {-down, -right});
    return tw::assign(u, tw::solve_tridiagonal(-r, 1 + 2 * r, -r, u + r * curvature, implicit));
  };
  graph.add_program("main", {tw::assign(u, mode), tw::repeat(steps, {half_step(0), half_step(1)})});

  tw::Engine engine(graph, {.ranks = tw::Ranks::launched()});
  engine.run();
  const double decay = std::exp(-5 * pi * pi * dt * steps);
  const auto error = engine.item<double>(tw::max(tw::abs(u / decay - mode)));
  std::cout << "After " << steps << " steps the mode has decayed to " << decay
            << ", with a relative error of " << error << '\n';
  return error < 1e-4 ? 0 : 1;
}
