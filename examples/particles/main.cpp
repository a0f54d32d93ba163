// Particles in cells: cold electrons on a periodic plane, displaced a little from a lattice. They
// must swing at the plasma frequency, which is 1 in these units.
#include <cmath>
#include <iostream>
#include <numbers>

#include <tilewright/tilewright.hpp>

namespace tw = tilewright;

int main() {
  constexpr tw::Index cells = 64, across = 4 * cells, steps = 100;
  constexpr double dt = 0.1, wavenumber = 2 * std::numbers::pi / cells, amplitude = 0.02;

  tw::Graph graph;
  const tw::Tensor position = graph.variable("position", tw::f64, {2, across * across});
  const tw::Tensor velocity = graph.variable("velocity", tw::f64, position.shape());
  const tw::Tensor density = graph.variable("density", tw::f64, {cells, cells});
  const tw::Tensor swing = graph.variable("swing", tw::f64, {steps});

  // A particle shares its charge among the four corners of its cell, and feels their fields alike.
  const tw::Tensor low = tw::floor(position), past = position - low;
  const auto corner = [&](int axis) { return tw::iota({2, 2, 1}, axis); };
  const auto index = [&](int axis) {
    return (tw::cast(low[axis], tw::i64) + corner(axis)) % cells;
  };
  const auto share = [&](int axis) { return tw::where(corner(axis), past[axis], 1 - past[axis]); };
  const tw::Tensors corners{index(0), index(1)};
  const tw::Tensor weight = share(0) * share(1);
  const tw::Tensor deposited =
      tw::scatter_add(tw::full(tw::f64, density.shape(), 0), corners, weight / 16);

  // The force is i k ρ / -k² in Fourier space. Ions cancel the mean charge.
  const tw::Tensor charge = tw::rfft(density, {0, 1});
  const auto k = [&](int axis) {
    return ((tw::iota(charge.shape(), axis) + cells / 2) % cells - cells / 2) * wavenumber;
  };
  const tw::Tensor k_squared = k(0) * k(0) + k(1) * k(1);
  const auto force = [&](int axis) {
    const tw::Tensor modes =
        tw::where(k_squared > 0, charge * k(axis) / k_squared, 0) * std::complex(0.0, -1.0);
    return tw::sum(weight * tw::take(tw::irfft(modes, cells, {0, 1}), corners), {0, 1});
  };

  const tw::Tensor number = tw::iota({across * across}, 0);
  const tw::Tensor lattice = (tw::stack({number / across, number % across}) + 0.5) / 4;
  const tw::Tensor wave = tw::sin(wavenumber * (lattice[0] + lattice[1]));
  const auto step = [&](const tw::Tensor& pass) {
    const tw::Tensor kick =
        tw::where(pass > 0, dt, tw::cast(dt / 2, tw::f64));  // a leapfrog's start
    const tw::Tensor now = 2 * tw::mean((position - lattice) * wave) / amplitude;
    return tw::Program{tw::assign(density, deposited),
                       tw::assign(velocity, velocity + kick * tw::stack({force(0), force(1)})),
                       tw::assign(position, position + dt * velocity),
                       tw::assign(swing, tw::scatter(swing, pass, now))};
  };
  graph.add_program("main",
                    {tw::assign(position, lattice + amplitude * wave), tw::repeat(steps, step)});

  tw::Engine engine(graph, {.ranks = tw::Ranks::launched()});
  engine.run();
  const auto error =
      engine.item<double>(tw::max(tw::abs(swing - tw::cos((tw::iota({steps}, 0) + 1) * dt))));
  std::cout << "Over " << steps * dt << " radians the swing stays within " << error
            << " of a cosine\n";
  return error < 0.02 ? 0 : 1;
}
