#include "examples/workloads.hpp"

namespace examples {

void add_blur(tw::Graph& graph, tw::DType dtype, tw::Index height, tw::Index width) {
  const tw::Tensor image = graph.variable("image", dtype, {height, width, 4});
  const tw::Tensor blurred = graph.variable("blurred", dtype, image.shape());
  tw::Tensor total = image;
  for (const tw::Index down : {-1, 0, 1}) {
    for (const tw::Index right : {-1, 0, 1}) {
      if (down != 0 || right != 0) total = total + tw::shift(image, {down, right, 0});
    }
  }
  graph.add_program("main", tw::assign(blurred, total * (1.0 / 9)));
}

}  // namespace examples
