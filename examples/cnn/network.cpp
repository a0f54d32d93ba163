#include "examples/cnn/network.hpp"

#include <cmath>

namespace cnn {
namespace {

constexpr double momentum = 0.9;

tw::Conv same_size() { return {.padding = {1, 1}}; }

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
  const Activations low = convolve(first, images);
  const Activations high = convolve(second, low.pooled.values);
  const Tensor features = high.pooled.values.reshape({batch, -1});
  const Layer dense = add_layer(graph, "dense", {classes, features.shape()[1]});
  const Tensor scores = tw::matmul(features, dense.weights.value.transpose()) + dense.bias.value;

  const Tensor truth = tw::equal(tw::iota(scores.shape(), 1), labels);
  const Tensor margins = scores - tw::max(scores, {1}, true);
  const Tensor log_odds = margins - tw::log(tw::sum(tw::exp(margins), {1}, true));
  updates_.emplace_back(loss, -tw::sum(tw::where(truth, log_odds, 0)) / batch);

  const Tensor d_scores = (tw::exp(log_odds) - truth) / batch;
  descend(dense.weights, tw::matmul(d_scores.transpose(), features));
  descend(dense.bias, tw::sum(d_scores, {0}));
  const Tensor d_high =
      tw::matmul(d_scores, dense.weights.value).reshape(high.pooled.values.shape());
  back_through(first, low, back_through(second, high, d_high));

  const tw::Program next_images = tw::from_host("images", images);
  graph.add_program("initialise", tw::assign(initial_values_));
  graph.add_program("train", {next_images, tw::from_host("labels", labels), tw::assign(updates_),
                              tw::to_host("loss", loss)});
  graph.add_program("classify", {next_images, tw::to_host("classes", tw::argmax(scores, 1))});
}

Network::Layer Network::add_layer(tw::Graph& graph, const std::string& name,
                                  const tw::Shape& weights) {
  const auto parameter = [&](const std::string& role, const tw::Shape& shape) {
    return Parameter{graph.variable(name + " " + role, tw::f32, shape),
                     graph.variable(name + " " + role + " velocity", tw::f32, shape)};
  };
  const Layer layer{parameter("weights", weights), parameter("bias", {weights[0]})};
  // A variance of 2 / inputs keeps the signal's size through a ReLU.
  const double reach = std::sqrt(6.0 / static_cast<double>(layer.weights.value[0].size()));
  const Tensor draws = tw::uniform(tw::f32, weights, Tensor(seed_) * 8 + initial_values_.size());
  initial_values_.emplace_back(layer.weights.value, (2 * draws - 1) * reach);
  return layer;
}

Network::Activations Network::convolve(const Layer& layer, const Tensor& input) {
  const Tensor sums =
      tw::conv2d(input, layer.weights.value, same_size()) + layer.bias.value.reshape({-1, 1, 1});
  return {input, sums.shape(), tw::max_pool2d(tw::maximum(sums, 0))};
}

// Takes the loss's gradient by the layer's output, and gives that by its input.
Tensor Network::back_through(const Layer& layer, const Activations& kept, const Tensor& gradient) {
  const Tensor active = tw::where(kept.pooled.values > 0, gradient, 0);
  const Tensor d_sums = tw::max_pool2d_grad(active, kept.pooled.selectors, kept.unpooled);
  const Tensor& weights = layer.weights.value;
  descend(layer.weights, tw::conv2d_weight_grad(d_sums, kept.input, weights.shape(), same_size()));
  descend(layer.bias, tw::sum(active, {0, 2, 3}));
  return tw::conv2d_input_grad(d_sums, weights, kept.input.shape(), same_size());
}

void Network::descend(const Parameter& parameter, const Tensor& gradient) {
  const Tensor velocity = momentum * parameter.velocity + gradient;
  updates_.emplace_back(parameter.velocity, velocity);
  updates_.emplace_back(parameter.value, parameter.value - learning_rate * velocity);
}

}  // namespace cnn
