// A slice of a field as a PNG.
#pragma once

#include <tilewright/tilewright.hpp>

namespace examples {

// Red is positive and blue negative, and denser material is darker. The first axis runs to the
// right and the second upward.
struct Picture {
  tilewright::Index width, height;
  std::vector<double> field, material;  // [width, height]

  void save(const std::filesystem::path& png) const;
};

}  // namespace examples
