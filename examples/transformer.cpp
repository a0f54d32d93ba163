#include <cmath>

#include "examples/workloads.hpp"

namespace examples {
namespace {

tw::Tensor normalised(const tw::Tensor& x, const tw::Tensor& gain) {
  const tw::Tensor wide = tw::cast(x, tw::f32);
  return tw::cast(wide / tw::sqrt(tw::mean(wide * wide, {-1}, true) + 1e-5), x.dtype()) * gain;
}

tw::Program block(tw::Graph& graph, const Transformer& model, const std::string& prefix) {
  const auto weights = [&](const std::string& name, const tw::Shape& shape) {
    return graph.variable(prefix + name, model.dtype, shape);
  };
  const tw::Index width = model.width, head = width / model.heads;
  const tw::Tensor x = graph.find("x");

  const tw::Tensor input = normalised(x, weights("gain1", {width}));
  const auto heads_of = [&](const std::string& name) {
    return tw::matmul(input, weights(name, {width, width}))
        .reshape({model.tokens, model.heads, head})
        .permute({1, 0, 2});
  };
  const tw::Tensor query = heads_of("query"), key = heads_of("key"), value = heads_of("value");
  const tw::Tensor scores = tw::matmul(query, key.permute({0, 2, 1})) * (1 / std::sqrt(head));
  const tw::Tensor mixed =
      tw::matmul(tw::softmax(scores), value).permute({1, 0, 2}).reshape(x.shape());
  const tw::Program attend =
      tw::assign(x, x + tw::matmul(mixed, weights("output", {width, width})));

  const tw::Tensor gain = weights("gain2", {width}), up = weights("up", {width, model.hidden});
  const tw::Tensor hidden = tw::maximum(tw::matmul(normalised(x, gain), up), 0);
  return {attend, tw::assign(x, x + tw::matmul(hidden, weights("down", {model.hidden, width})))};
}

}  // namespace

void add_transformer(tw::Graph& graph, const Transformer& model) {
  graph.variable("x", model.dtype, {model.tokens, model.width});
  std::vector<tw::Program> blocks;
  while (std::ssize(blocks) < model.blocks)
    blocks.push_back(block(graph, model, std::to_string(blocks.size()) + "."));
  graph.add_program("main", tw::sequence(blocks));
}

}  // namespace examples
