#include <array>
#include <numbers>

#include "examples/workloads.hpp"

namespace examples {
namespace {

struct Direction {
  int x, y;
  double weight;
};
constexpr std::array<Direction, 9> directions = {{{0, 0, 4.0 / 9},
                                                  {1, 0, 1.0 / 9},
                                                  {0, 1, 1.0 / 9},
                                                  {-1, 0, 1.0 / 9},
                                                  {0, -1, 1.0 / 9},
                                                  {1, 1, 1.0 / 36},
                                                  {-1, 1, 1.0 / 36},
                                                  {-1, -1, 1.0 / 36},
                                                  {1, -1, 1.0 / 36}}};

using Populations = std::vector<tw::Tensor>;  // one for each direction

struct Moments {
  tw::Tensor density, ux, uy;
};

Moments moments_of(const Populations& f) {
  const tw::Tensor east = f[1] + f[5] + f[8], west = f[3] + f[6] + f[7];
  const tw::Tensor density = east + west + f[0] + f[2] + f[4];
  return {density, (east - west) / density, (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / density};
}

Populations equilibrium(const Moments& fluid) {
  const tw::Tensor at_rest = 1 - 1.5 * (fluid.ux * fluid.ux + fluid.uy * fluid.uy);
  Populations f;
  for (const auto& [x, y, weight] : directions) {
    const tw::Tensor along = x * fluid.ux + y * fluid.uy;
    f.push_back(weight * fluid.density * (at_rest + along * (3 + 4.5 * along)));
  }
  return f;
}

}  // namespace

void add_lattice_boltzmann(tw::Graph& graph, const Fluid& fluid) {
  const tw::Shape cells = {fluid.height, fluid.width};
  const tw::Tensor f = graph.variable("f", tw::f32, {9, fluid.height, fluid.width});

  Populations streamed;
  for (const Direction& to : directions) {
    streamed.push_back(
        tw::shift(f[std::ssize(streamed)], {-to.y, -to.x}, tw::Boundary::periodic()));
  }
  const double rate = 1 / (3 * fluid.viscosity + 0.5);
  Populations collided = equilibrium(moments_of(streamed));
  for (std::size_t q = 0; q < directions.size(); ++q)
    collided[q] = streamed[q] + rate * (collided[q] - streamed[q]);
  graph.add_program("main", tw::repeat(fluid.steps, tw::assign(f, tw::stack(collided))));

  const tw::Tensor phase =
      tw::cast(tw::iota(cells, 0), tw::f32) * (2 * std::numbers::pi) / fluid.height;
  const Moments wave{tw::full(tw::f32, cells, 1), fluid.speed * tw::sin(phase),
                     tw::full(tw::f32, cells, 0)};
  graph.add_program("start", tw::assign(f, tw::stack(equilibrium(wave))));
}

tw::Tensor fluid_velocity_x(const tw::Graph& graph) {
  Populations f;
  while (f.size() < directions.size()) f.push_back(graph.find("f")[std::ssize(f)]);
  return moments_of(f).ux;
}

}  // namespace examples
