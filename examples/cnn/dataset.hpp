// Labelled images, from files or drawn on the spot.
#pragma once

#include <tilewright/tilewright.hpp>

namespace cnn {

namespace tw = tilewright;
using tw::Index;
using tw::Tensor;

struct Dataset {
  tw::Shape image_shape;  // [C, H, W]
  std::vector<float> pixels;
  std::vector<int> labels;

  [[nodiscard]] Index size() const { return std::ssize(labels); }
  [[nodiscard]] Index image_size() const {
    return image_shape[0] * image_shape[1] * image_shape[2];
  }
  Dataset split_off(Index count);  // removes and returns the last ones
};

// Each file is .npy or IDX, the latter perhaps gzipped. Images are [N, H, W] or [N, C, H, W].
Dataset load_dataset(const std::string& images, const std::string& labels);

// Pen strokes of 0 to 9, each bent, turned, scaled, moved and speckled differently.
Dataset draw_digits(Index count, Index seed);

}  // namespace cnn
