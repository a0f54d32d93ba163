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
  struct Parameter {
    Tensor value, velocity;
  };
  struct Layer {
    Parameter weights, bias;
  };
  // What a convolution, with its ReLU and pooling, keeps for the way back.
  struct Activations {
    Tensor input;
    tw::Shape unpooled;
    tw::Pooled pooled;
  };

  Layer add_layer(tw::Graph&, const std::string& name, const tw::Shape& weights);
  static Activations convolve(const Layer&, const Tensor& input);
  Tensor back_through(const Layer&, const Activations&, const Tensor& gradient);
  void descend(const Parameter&, const Tensor& gradient);

  Index seed_;
  std::vector<std::pair<Tensor, Tensor>> initial_values_, updates_;
};

}  // namespace cnn
