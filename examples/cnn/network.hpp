// A small convolutional classifier, and its training by gradient descent with momentum.
#pragma once

#include "examples/cnn/dataset.hpp"

namespace cnn {

// Adds three programs. The last two take one batch from the streams "images" and "labels".
//   "initialise"  draws the weights
//   "train"       takes a step, and sends the batch's loss to the stream "loss"
//   "classify"    needs no labels, and sends a class for each image to the stream "classes"
class Network {
 public:
  Network(tw::Graph&, Index batch, const tw::Shape& image_shape, Index classes, Index seed);

  Tensor learning_rate;

 private:
  struct Layer {
    Tensor weights, bias;
  };

  Layer add_layer(tw::Graph&, const std::string& name, const tw::Shape& weights);
  static Tensor convolve(const Layer&, const Tensor& input);  // with a ReLU and pooling

  Index seed_;
  tw::Tensors parameters_;
  std::vector<std::pair<Tensor, Tensor>> initial_values_;
};

}  // namespace cnn
