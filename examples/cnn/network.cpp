#include "examples/cnn/network.hpp"

#include <cmath>

namespace cnn {
namespace {

constexpr double momentum = 0.9;

// Tiles are dealt to ranks in order, so this one rule makes the training data-parallel.
Tensor batched(tw::Graph& graph, std::string name, tw::DType dtype, const tw::Shape& shape) {
  const Tensor variable = graph.variable(std::move(name), dtype, shape);
  tw::Shape grid(shape.size(), 1);
  grid[0] = graph.target().tiles();
  graph.map(variable, tw::Layout::blocks(grid));
  return variable;
}

}  // namespace

Network::Network(tw::Graph& graph, Index batch, const tw::Shape& image_shape, Index classes,
                 Index seed)
    : learning_rate(graph.variable("learning rate", tw::f32, {})), seed_(seed) {
  const Tensor images =
      batched(graph, "images", tw::f32, {batch, image_shape[0], image_shape[1], image_shape[2]});
  const Tensor labels = batched(graph, "labels", tw::i32, {batch, 1});
  const Tensor loss = graph.variable("loss", tw::f32, {});

  const Layer first = add_layer(graph, "first", {8, image_shape[0], 3, 3});
  const Layer second = add_layer(graph, "second", {16, 8, 3, 3});
  const Tensor features = convolve(second, convolve(first, images)).reshape({batch, -1});
  const Layer dense = add_layer(graph, "dense", {classes, features.shape()[1]});
  const Tensor scores = tw::matmul(features, dense.weights.transpose()) + dense.bias;

  const Tensor truth = tw::equal(tw::iota(scores.shape(), 1), labels);
  const Tensor margins = scores - tw::stop_gradient(tw::max(scores, {1}, true));
  const Tensor log_odds = margins - tw::log(tw::sum(tw::exp(margins), {1}, true));
  const Tensor cross_entropy = -tw::sum(tw::where(truth, log_odds, 0)) / batch;

  std::vector<std::pair<Tensor, Tensor>> updates{{loss, cross_entropy}};
  for (auto value = parameters_.begin();
       const Tensor& gradient : tw::grad(cross_entropy, parameters_)) {
    const Tensor velocity = graph.variable(value->name() + " velocity", tw::f32, value->shape());
    const Tensor faster = momentum * velocity + gradient;
    updates.emplace_back(velocity, faster);
    updates.emplace_back(*value, *value - learning_rate * faster);
    ++value;
  }

  const tw::Program next_images = tw::from_host("images", images);
  graph.add_program("initialise", tw::assign(initial_values_));
  graph.add_program("train", {next_images, tw::from_host("labels", labels), tw::assign(updates),
                              tw::to_host("loss", loss)});
  graph.add_program("classify", {next_images, tw::to_host("classes", tw::argmax(scores, 1))});
}

Network::Layer Network::add_layer(tw::Graph& graph, const std::string& name,
                                  const tw::Shape& weights) {
  const auto parameter = [&](const std::string& role, const tw::Shape& shape) {
    return parameters_.emplace_back(graph.variable(name + " " + role, tw::f32, shape));
  };
  const Layer layer{parameter("weights", weights), parameter("bias", {weights[0]})};
  // A variance of 2 / inputs keeps the signal's size through a ReLU.
  const double reach = std::sqrt(6.0 / static_cast<double>(layer.weights[0].size()));
  const Tensor draws = tw::uniform(tw::f32, weights, Tensor(seed_) * 8 + initial_values_.size());
  initial_values_.emplace_back(layer.weights, (2 * draws - 1) * reach);
  return layer;
}

Tensor Network::convolve(const Layer& layer, const Tensor& input) {
  const Tensor sums =
      tw::conv2d(input, layer.weights, {.padding = {1, 1}}) + layer.bias.reshape({-1, 1, 1});
  return tw::max_pool2d(tw::where(sums > 0, sums, 0)).values;
}

}  // namespace cnn
