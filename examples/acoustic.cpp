#include "examples/acoustic.hpp"

#include <array>
#include <numbers>

namespace examples {
namespace {

// Over all axes but the first.
tw::Tensor laplacian(const tw::Tensor& u) {
  constexpr std::array weights{-205.0 / 72, 8.0 / 5, -1.0 / 5, 8.0 / 315, -1.0 / 560};
  tw::Tensor total = weights[0] * (u.ndim() - 1) * u;
  for (int axis = 1; axis < u.ndim(); ++axis) {
    const auto beside = [&](tw::Index distance) {
      tw::Shape offsets(u.ndim());
      offsets[axis] = distance;
      return tw::shift(u, offsets);
    };
    for (tw::Index distance = 1; distance < std::ssize(weights); ++distance)
      total = total + weights[distance] * (beside(distance) + beside(-distance));
  }
  return total;
}

tw::Tensor sponge(const tw::Shape& cells, tw::Index thickness, tw::DType dtype) {
  tw::Tensor total = 0;
  for (int axis = 0; axis < std::ssize(cells); ++axis) {
    const tw::Tensor at = tw::iota(cells, axis), inside = tw::minimum(at, cells[axis] - 1 - at);
    const tw::Tensor depth = tw::cast(tw::maximum(thickness - inside, 0), dtype) / thickness;
    total = total + 2 * depth * depth / thickness;
  }
  return total;
}

}  // namespace

Acoustic::Acoustic(tw::Graph& graph, const tw::Tensor& speed, const Survey& survey) {
  const tw::DType real = speed.dtype();
  const tw::Index shots = survey.sources[0].size();
  tw::Shape shape = speed.shape();
  shape.insert(shape.begin(), shots);
  const tw::Tensor u = graph.variable("u", real, shape), old = graph.variable("old u", real, shape);
  const tw::Tensor damping = graph.variable("damping", real, speed.shape());
  const tw::Tensor wavelet = graph.variable("wavelet", real, {survey.steps});
  traces = graph.variable("traces", real, {survey.steps, shots, survey.receivers[0].size()});

  tw::Tensors sources = survey.sources, receivers = survey.receivers;
  sources.insert(sources.begin(), tw::iota({shots}, 0));
  receivers.insert(receivers.begin(), tw::iota({shots, 1}, 0));
  const tw::Tensor time = tw::cast(tw::iota({survey.steps}, 0), real) / survey.period - 1.2;
  const tw::Tensor bell = tw::pow(std::numbers::pi * time, 2);
  const tw::Tensor next =
      (2 * u - (1 - damping) * old + speed * speed * laplacian(u)) / (1 + damping);
  shoot = {tw::assign({{u, 0},
                       {old, 0},
                       {damping, sponge(speed.shape(), survey.sponge, real)},
                       {wavelet, (1 - 2 * bell) * tw::exp(-bell)}}),
           tw::repeat(survey.steps, [&](const tw::Tensor& step) {
             return tw::Program{
                 tw::assign({{u, next}, {old, u}}),
                 tw::assign(u, tw::scatter_add(u, sources, tw::take(wavelet, step))),
                 tw::assign(traces, tw::scatter(traces, step, tw::take(u, receivers)))};
           })};
}

}  // namespace examples
