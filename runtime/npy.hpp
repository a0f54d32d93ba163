// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <span>
#include <string>

#include "graph/dtype.hpp"

namespace tilewright::detail {

struct NpyArray {
  DType dtype = f32;
  Shape shape;
  std::string bytes;  // row-major, in the host's byte order
};

// Integers that have no dtype of their own are widened. `name` is the file's, for Errors.
NpyArray parse_npy(std::string file, std::string_view name);

// What goes before the row-major elements. NumPy has no bf16.
std::string npy_header(DType, const Shape&);

}  // namespace tilewright::detail
