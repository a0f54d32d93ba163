#include "examples/yee.hpp"

namespace examples {
namespace {

using Field = std::array<tw::Tensor, 3>;

tw::Tensor neighbour(const tw::Tensor& f, int axis, tw::Index distance) {
  std::vector<tw::Index> offsets(3, 0);
  offsets[axis] = distance;
  return tw::shift(f, offsets);
}

tw::Tensor forward(const tw::Tensor& f, int axis) { return neighbour(f, axis, 1) - f; }
tw::Tensor backward(const tw::Tensor& f, int axis) { return f - neighbour(f, axis, -1); }

Field curl(const Field& f, tw::Tensor (*d)(const tw::Tensor&, int)) {
  return {d(f[2], 1) - d(f[1], 2), d(f[0], 2) - d(f[2], 0), d(f[1], 0) - d(f[0], 1)};
}

}  // namespace

Yee::Yee(tw::Graph& graph, tw::DType dtype, const tw::Shape& cells) {
  const auto field = [&](const std::string& name) {
    return Field{graph.variable(name + "x", dtype, cells), graph.variable(name + "y", dtype, cells),
                 graph.variable(name + "z", dtype, cells)};
  };
  e = field("e");
  h = field("h");
  ce = field("ce");

  const Field curl_e = curl(e, forward), curl_h = curl(h, backward);
  update_h = tw::assign({{h[0], h[0] - courant * curl_e[0]},
                         {h[1], h[1] - courant * curl_e[1]},
                         {h[2], h[2] - courant * curl_e[2]}});
  update_e = tw::assign({{e[0], e[0] + ce[0] * curl_h[0]},
                         {e[1], e[1] + ce[1] * curl_h[1]},
                         {e[2], e[2] + ce[2] * curl_h[2]}});
  step = {update_h, update_e};
}

tw::Program Yee::randomise(tw::Index seed) const {
  tw::Index next_seed = 9 * seed;
  const auto noise = [&] { return tw::uniform(e[0].dtype(), e[0].shape(), next_seed++); };
  std::vector<tw::Program> fills;
  for (int axis = 0; axis < 3; ++axis) {
    fills.push_back(tw::assign(e[axis], noise() - 0.5));
    fills.push_back(tw::assign(h[axis], noise() - 0.5));
    fills.push_back(tw::assign(ce[axis], courant / (1 + noise())));
  }
  return tw::sequence(fills);
}

std::vector<tw::Tensor> Yee::variables() const {
  return {e[0], e[1], e[2], h[0], h[1], h[2], ce[0], ce[1], ce[2]};
}

}  // namespace examples
