// What a stage takes on some tiles, before it has a layout. That is enough to compare programs.
#pragma once

#include "graph/stage/stage.hpp"
#include "mapping/target/hardware.hpp"

namespace tilewright::detail {

class RoughCost {
 public:
  RoughCost(const Stage&, const std::vector<Buffer>&, const Hardware&);

  // Of these points, on the stage's tiles or else on all.
  [[nodiscard]] double cycles(const Box& points) const;
  [[nodiscard]] double cycles() const { return cycles(Box::whole(stage_.extents)); }

 private:
  const Stage& stage_;
  const std::vector<Buffer>& buffers_;
  const Hardware& hardware_;
  double point_cycles_;
};

inline double bytes_of(const Buffer& buffer) {
  return static_cast<double>(product(buffer.shape)) * static_cast<double>(size_of(buffer.dtype));
}
double stored_bytes(const std::vector<Buffer>&);  // of variables and constants
inline double tiles_of(const Stage& stage, const Hardware& hardware) {
  return static_cast<double>(stage.tiles ? stage.tiles->count : hardware.tiles());
}

// A product of matrices or of a matrix and a vector, or a convolution.
bool sums_products(const Stage&);

}  // namespace tilewright::detail
