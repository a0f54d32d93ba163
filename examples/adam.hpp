// Kingma and Ba's optimiser.
#pragma once

#include <tilewright/tilewright.hpp>

namespace examples {

// One step of a variable against its gradient. Each element moves by about `rate`.
inline tilewright::Program adam(tilewright::Graph& graph, const tilewright::Tensor& variable,
                                const tilewright::Tensor& gradient,
                                const tilewright::Tensor& rate) {
  using namespace tilewright;
  const auto kept = [&](const char* role, const Shape& shape) {
    return graph.variable(variable.name() + role, variable.dtype(), shape);
  };
  const Tensor mean = kept(" mean", variable.shape()), square = kept(" square", variable.shape());
  const Tensor steps = kept(" steps", {});
  const Tensor size = sqrt(square / (1 - pow(0.99, steps)));
  return {
      assign({{mean, 0.9 * mean + 0.1 * gradient},
              {square, 0.99 * square + 0.01 * gradient * gradient},
              {steps, steps + 1}}),
      assign(variable, variable - rate * mean / (1 - pow(0.9, steps)) / (size + 1e-2 * max(size)))};
}

}  // namespace examples
