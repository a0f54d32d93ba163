#include "bench/mapping/networks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <string>
#include <tuple>
#include <vector>

namespace bench {
namespace {

using namespace tilewright;

class Builder {
 public:
  Builder(Graph& graph, const Network& network) : graph_(graph), network_(network) {}

  Tensor weights(const std::string& name, Shape shape) {
    return graph_.variable(name, f16, std::move(shape));
  }

  Tensor op(const std::string& name, const Tensor& x) { return kept(name, x, Form::ops); }

  // The `number`th of `count` layers.
  Tensor layer(const std::string& name, Tensor x, Index number, Index count) {
    const Index tiles = graph_.target().tiles() / network_.stages;
    if (network_.stages > 1) x = on_tiles(x, number * network_.stages / count * tiles, tiles);
    return kept(name, x, Form::layers);
  }

  Tensor dense(const std::string& name, const Tensor& x, Index outputs) {
    const Tensor product = matmul(x, weights(name + ".weight", {x.shape().back(), outputs}));
    return named(product + weights(name + ".bias", {outputs}), name);
  }

  Tensor norm(const std::string& name, const Tensor& x) {
    const Shape row = {x.shape().back()};
    const Tensor wide = cast(x, f32), centred = wide - mean(wide, {-1}, true);
    const Tensor unit = centred / sqrt(mean(centred * centred, {-1}, true) + 1e-5);
    const Tensor scaled = cast(unit, f16) * weights(name + ".weight", row);
    return named(scaled + weights(name + ".bias", row), name);
  }

  Tensor conv(const std::string& name, const Tensor& x, Index outputs, Index taps, Index stride) {
    const Tensor filters = weights(name + ".weight", {outputs, x.shape()[1], taps, taps});
    const Tensor sums =
        conv2d(x, filters, {.stride = {stride, stride}, .padding = {taps / 2, taps / 2}});
    return named(sums + weights(name + ".bias", {outputs, 1, 1}), name);
  }

  // [batch, token, width] to [batch, head, token, width of a head], and back.
  [[nodiscard]] Tensor by_head(const Tensor& x) const {
    const Index heads = network_.transformer.heads;
    return x.reshape({x.shape()[0], x.shape()[1], heads, -1}).permute({0, 2, 1, 3});
  }
  static Tensor joined(const Tensor& x) {
    return x.permute({0, 2, 1, 3}).reshape({x.shape()[0], x.shape()[2], -1});
  }

  Tensor attend(const std::string& name, const std::array<Tensor, 3>& qkv, const Tensor& mask) {
    const auto& [queries, keys, values] = qkv;
    const double scale = 1 / std::sqrt(static_cast<double>(queries.shape().back()));
    const Tensor scores = matmul(queries, keys.permute({0, 1, 3, 2})) * scale + mask;
    const Tensor shares = op(name + "/softmax", softmax(op(name + "/scores", scores)));
    const Tensor mixed = op(name + "/mix", joined(matmul(shares, values)));
    return dense(name + "/out", mixed, network_.transformer.width);
  }

  Tensor feed_forward(const std::string& name, const Tensor& x) {
    const Tensor up = dense(name + "/up", x, network_.transformer.hidden);
    const Tensor gelu = op(name + "/gelu", up * 0.5 * (erf(up * std::sqrt(0.5)) + 1));
    return dense(name + "/down", gelu, network_.transformer.width);
  }

  Tensor attend_to_all(const std::string& name, const Tensor& x, const Tensor& mask) {
    const auto project = [&](const std::string& part) {
      return by_head(op(name + part, dense(name + part, x, network_.transformer.width)));
    };
    return attend(name, {project("/q"), project("/k"), project("/v")}, mask);
  }

  Tensor encode(Tensor x) {
    const Transformer& model = network_.transformer;
    const Tensor mask = weights("mask", {network_.batch, 1, 1, network_.length});
    for (Index number = 0; number < model.layers; ++number) {
      const std::string name = fmt::format("layer{}", number);
      const Tensor attended = attend_to_all(name + "/attention", x, mask);
      x = op(name + "/norm1", norm(name + "/norm1", op(name + "/sum1", x + attended)));
      x = norm(name + "/norm2", op(name + "/sum2", x + feed_forward(name + "/mlp", x)));
      x = layer(name, x, number, model.layers);
    }
    return x;
  }

  void step(const Program& program) { steps_.push_back(program); }

  void finish(const Tensor& result) {
    step(assign(graph_.variable("out", f16, result.shape()), result));
    graph_.add_program("main", sequence(steps_));
  }

 private:
  // Layers share their variables, as a careful user would have them. Two take turns between layers.
  Tensor kept(const std::string& name, const Tensor& x, Form from) {
    if (network_.form < from) return named(x, name);
    constexpr std::size_t turns = 2;
    const std::size_t slash = name.find('/');
    const std::string role = slash == std::string::npos ? "layer" : name.substr(slash + 1);
    auto& [variables, uses] = activations_[{role, x.shape()}];
    if (variables.size() < (from == Form::layers ? turns : 1))
      variables.push_back(graph_.variable(name + ".result", f16, x.shape()));
    const Tensor& variable = variables[uses++ % variables.size()];
    step(assign(variable, named(x, name)));
    return variable;
  }

  struct Activations {
    std::vector<Tensor> variables;
    std::size_t uses = 0;
  };

  Graph& graph_;
  const Network& network_;
  std::vector<Program> steps_;
  std::map<std::pair<std::string, Shape>, Activations> activations_;
};

}  // namespace

void add_bert(Graph& graph, const Network& network) {
  Builder net(graph, network);
  const Transformer& model = network.transformer;
  const Tensor ids = graph.variable("ids", i32, {network.batch, network.length});
  const Tensor words = take(net.weights("words", {model.words, model.width}), ids);
  const Tensor placed = words + net.weights("positions", {network.length, model.width});
  net.finish(net.encode(net.layer("embedding", net.norm("embedding/norm", placed), 0, 1)));
}

void add_encoder(Graph& graph, const Network& network) {
  Builder net(graph, network);
  const Shape shape = {network.batch, network.length, network.transformer.width};
  net.finish(net.encode(net.weights("x", shape)));
}

void add_resnet50(Graph& graph, const Network& network) {
  constexpr std::array<Index, 4> blocks = {3, 4, 6, 3};
  constexpr Index layers = 17;
  Builder net(graph, network);
  Tensor x = net.weights("images", {network.batch, 3, network.length, network.length});
  x = net.op("stem/conv", maximum(net.conv("stem/conv", x, 64, 7, 2), 0));
  x = max_pool2d(x, {.window = {3, 3}, .stride = {2, 2}, .padding = {1, 1}}).values;
  x = net.layer("stem", x, 0, layers);
  for (Index group = 0, number = 1; group < std::ssize(blocks); ++group) {
    for (Index block = 0; block < blocks[group]; ++block) {
      const std::string name = fmt::format("block{}.{}", group + 1, block);
      const Index narrow = Index{64} << group, stride = block == 0 && group > 0 ? 2 : 1;
      const auto rectified = [&](const std::string& part, const Tensor& from, Index taps) {
        const Tensor sums = net.conv(name + part, from, narrow, taps, taps > 1 ? stride : 1);
        return net.op(name + part, maximum(sums, 0));
      };
      const Tensor inner = rectified("/conv2", rectified("/conv1", x, 1), 3);
      if (block == 0)
        x = net.op(name + "/skip", net.conv(name + "/skip", x, 4 * narrow, 1, stride));
      x = maximum(net.conv(name + "/conv3", inner, 4 * narrow, 1, 1) + x, 0);
      x = net.layer(name, x, number++, layers);
    }
  }
  net.finish(net.dense("classes", net.op("pool", mean(x, {2, 3})), 1000));
}

void add_vit(Graph& graph, const Network& network) {
  constexpr Index side = 16;  // of a patch
  Builder net(graph, network);
  const Transformer& model = network.transformer;
  const Tensor images = net.weights("images", {network.batch, 3, network.length, network.length});
  const Tensor filters = net.weights("patches.weight", {model.width, 3, side, side});
  const Tensor patches = conv2d(images, filters, {.stride = {side, side}})
                             .reshape({network.batch, model.width, -1})
                             .permute({0, 2, 1});
  const Tensor first =
      net.weights("class", {model.width}).broadcast_to({network.batch, 1, model.width});
  Tensor x = concat({first, patches + net.weights("patches.bias", {model.width})}, 1);
  x = net.layer("embedding", x + net.weights("positions", {x.shape()[1], model.width}), 0, 1);
  for (Index number = 0; number < model.layers; ++number) {
    const std::string name = fmt::format("layer{}", number);
    const Tensor normed = net.op(name + "/norm1", net.norm(name + "/norm1", x));
    x = net.op(name + "/sum1", x + net.attend_to_all(name + "/attention", normed, 0));
    x = x + net.feed_forward(name + "/mlp", net.op(name + "/norm2", net.norm(name + "/norm2", x)));
    x = net.layer(name, x, number, model.layers);
  }
  net.finish(net.dense("classes", net.op("norm", net.norm("norm", x.index(1, 0))), 1000));
}

void add_decoder_step(Graph& graph, const Network& network) {
  Builder net(graph, network);
  const Transformer& model = network.transformer;
  const Tensor tokens = graph.variable("tokens", i32, {network.batch, 1});
  const Tensor position = graph.variable("position", i32, {1});
  const Tensor words = net.weights("words", {model.words, model.width});
  const Tensor positions = net.weights("positions", {network.length, model.width});
  const Tensor mask = cast(where(iota({network.length}, 0) <= position, 0.0, -1e4), f16);
  Tensor x = net.layer("embedding", take(words, tokens) + take(positions, position), 0, 1);
  for (Index number = 0; number < model.layers; ++number) {
    const std::string name = fmt::format("layer{}", number), attention = name + "/attention";
    const Tensor normed = net.op(name + "/norm1", net.norm(name + "/norm1", x));
    const auto project = [&](const std::string& part) {
      return net.by_head(
          net.op(attention + part, net.dense(attention + part, normed, model.width)));
    };
    const auto cached = [&](const std::string& part) {
      const Shape shape = {network.batch, model.heads, network.length, model.width / model.heads};
      const Tensor cache = net.weights(attention + part + ".cache", shape);
      net.step(assign(cache, named(scatter(cache, position, project(part), 2), attention + part)));
      return cache;
    };
    const Tensor attended =
        net.attend(attention, {project("/q"), cached("/k"), cached("/v")}, mask);
    x = net.op(name + "/sum1", x + attended);
    x = x + net.feed_forward(name + "/mlp", net.op(name + "/norm2", net.norm(name + "/norm2", x)));
    x = net.layer(name, x, number, model.layers);
  }
  net.finish(named(matmul(net.op("norm", net.norm("norm", x)), words.transpose()), "logits"));
}

}  // namespace bench
