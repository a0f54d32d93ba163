// Poisson's equation in a periodic box, by dividing each Fourier mode by -k². For a smooth solution
// the error is that of rounding alone.
#include <iostream>
#include <numbers>

#include <tilewright/tilewright.hpp>

namespace tw = tilewright;

int main() {
  const tw::Shape cells{48, 45, 37};  // any extents will do
  tw::Graph graph;
  const tw::Tensor source = graph.variable("source", tw::f64, cells);
  const tw::Tensor potential = graph.variable("potential", tw::f64, cells);

  // The Laplacian of exp(sin x + sin y + sin z), on [0, 2π)³.
  tw::Tensor exponent = 0, factor = 0;
  for (const int axis : {0, 1, 2}) {
    const tw::Tensor x =
        tw::iota(cells, axis) * (2 * std::numbers::pi / static_cast<double>(cells[axis]));
    exponent = exponent + tw::sin(x);
    factor = factor + tw::cos(x) * tw::cos(x) - tw::sin(x);
  }
  const tw::Tensor exact = tw::exp(exponent);

  const tw::Tensor spectrum = tw::rfft(source, {0, 1, 2});
  tw::Tensor k_squared = 0;
  for (const int axis : {0, 1, 2}) {
    const tw::Tensor index = tw::iota(spectrum.shape(), axis);
    const tw::Tensor k = tw::minimum(index, cells[axis] - index);
    k_squared = k_squared + k * k;
  }
  const tw::Tensor solved = tw::where(k_squared > 0, spectrum / -k_squared, 0);
  graph.add_program("main", {tw::assign(source, factor * exact),
                             tw::assign(potential, tw::irfft(solved, cells[2], {0, 1, 2}))});

  tw::Engine engine(graph, {.ranks = tw::Ranks::launched()});
  engine.run();
  const auto error = engine.item<double>(tw::max(tw::abs(potential - (exact - tw::mean(exact)))));
  std::cout << "The potential is within " << error << " of the exact one\n";
  return error < 1e-11 ? 0 : 1;
}
