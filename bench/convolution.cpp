// Convolutions in all three directions, and pooling.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "bench/suites.hpp"

namespace bench {
namespace {

struct Layer {
  Index image, channels, filters, window, stride = 1, groups = 1;

  [[nodiscard]] Index padding() const { return window / 2; }
  [[nodiscard]] Index output() const { return (image + 2 * padding() - window) / stride + 1; }
};

// The distinct convolutions of ResNet-50, with the stride in its 3 x 3 layers.
constexpr Layer resnet50[] = {
    {224, 3, 64, 7, 2},   {56, 64, 64, 1},       {56, 64, 64, 3},      {56, 64, 256, 1},
    {56, 256, 64, 1},     {56, 256, 128, 1},     {56, 128, 128, 3, 2}, {56, 256, 512, 1, 2},
    {28, 128, 512, 1},    {28, 512, 128, 1},     {28, 128, 128, 3},    {28, 512, 256, 1},
    {28, 256, 256, 3, 2}, {28, 512, 1024, 1, 2}, {14, 256, 1024, 1},   {14, 1024, 256, 1},
    {14, 256, 256, 3},    {14, 1024, 512, 1},    {14, 512, 512, 3, 2}, {14, 1024, 2048, 1, 2},
    {7, 512, 2048, 1},    {7, 2048, 512, 1},     {7, 512, 512, 3}};
constexpr Layer grouped[] = {{56, 144, 144, 3, 1, 144}, {28, 256, 256, 3, 1, 32}};

// Which of images, filters and outputs is computed from the other two.
enum Direction { input_grad, weight_grad, forward };
constexpr const char* direction_names[] = {"input-grad", "weight-grad", "forward"};

// A host copy of a box, indexed as the whole 4-D variable is.
class Part {
 public:
  Part(Trial& trial, const Tensor& variable, const Shape& origin, const Shape& extents)
      : origin_(origin),
        extents_(extents),
        values_(trial.read(window(variable, origin, extents))) {}

  double operator()(Index a, Index b, Index y, Index x) const {
    return values_[(((a - origin_[0]) * extents_[1] + b - origin_[1]) * extents_[2] + y) *
                       extents_[3] +
                   x];
  }

 private:
  Shape origin_, extents_;
  std::vector<double> values_;
};

struct Span {
  Index begin, count;
};

// Every direction sums products over the same loops, with the result's own indices held still.
Expected plain_loops(Trial& trial, const Layer& layer, Direction direction,
                     const std::array<Tensor, 3>& tensors, const Shape& i) {
  const Index per_group = layer.channels / layer.groups, outputs = layer.filters / layer.groups;
  const Index group =
      direction == input_grad ? i[1] / per_group : i[direction == forward ? 1 : 0] / outputs;
  const Span n = direction == weight_grad ? Span{0, tensors[0].shape()[0]} : Span{i[0], 1};
  const Span o = direction == input_grad ? Span{group * outputs, outputs}
                                         : Span{i[direction == forward ? 1 : 0], 1};
  const Span c = direction == forward ? Span{0, per_group} : Span{i[1] % per_group, 1};
  const Index first_channel = group * per_group, side = layer.output(), k = layer.window;

  std::optional<Part> x, w, y;
  const auto read = [&](std::optional<Part>& part, Direction which, Span a, Span b, Index extent) {
    if (which == direction) return;
    part.emplace(trial, tensors[which], Shape{a.begin, b.begin, 0, 0},
                 Shape{a.count, b.count, extent, extent});
  };
  read(x, input_grad, n, {first_channel + c.begin, c.count}, layer.image);
  read(w, weight_grad, o, c, k);
  read(y, forward, n, o, side);

  Expected sum;
  Shape p(4);  // output row and column, window row and column
  do {
    const Index row = p[0] * layer.stride + p[2] - layer.padding();
    const Index column = p[1] * layer.stride + p[3] - layer.padding();
    const std::pair<Index, Index> places[] = {{row, column}, {p[2], p[3]}, {p[0], p[1]}};
    if (places[direction] != std::pair(i[2], i[3])) continue;
    if (std::min(row, column) < 0 || std::max(row, column) >= layer.image) continue;
    for (Index image = n.begin; image < n.begin + n.count; ++image) {
      for (Index filter = o.begin; filter < o.begin + o.count; ++filter) {
        for (Index channel = c.begin; channel < c.begin + c.count; ++channel) {
          sum.add((x ? (*x)(image, first_channel + channel, row, column) : 1) *
                  (w ? (*w)(filter, channel, p[2], p[3]) : 1) *
                  (y ? (*y)(image, filter, p[0], p[1]) : 1));
        }
      }
    }
  } while (next_index(p, {side, side, k, k}));
  return sum;
}

void convolve(Trial& trial, const Layer& layer, Direction direction) {
  const Index batch = trial.sized({64})[0];
  const std::array<Shape, 3> shapes = {
      Shape{batch, layer.channels, layer.image, layer.image},
      Shape{layer.filters, layer.channels / layer.groups, layer.window, layer.window},
      Shape{batch, layer.filters, layer.output(), layer.output()}};
  std::array<Tensor, 3> tensors;
  for (const Direction which : {input_grad, weight_grad, forward}) {
    if (which != direction) tensors[which] = trial.input(shapes[which]);
  }
  const auto& [x, w, dy] = tensors;
  const tw::Conv conv{.stride = {layer.stride, layer.stride},
                      .padding = {layer.padding(), layer.padding()},
                      .groups = layer.groups};
  const Tensor result = direction == forward      ? tw::conv2d(x, w, conv)
                        : direction == input_grad ? tw::conv2d_input_grad(dy, w, shapes[0], conv)
                                                  : tw::conv2d_weight_grad(dy, x, shapes[1], conv);

  trial.record.unit = Unit::teraflops;
  trial.record.work =
      2 * static_cast<double>(volume(shapes[2]) * shapes[1][1] * layer.window * layer.window);
  trial.peers_run("convolution",
                  fmt::format(R"("direction": "{}", "shape": {}, "stride": {}, "padding": {}, )"
                              R"("groups": {})",
                              direction_names[direction], text(shapes[direction]), layer.stride,
                              layer.padding(), layer.groups));
  const auto oracle = [&](const Shape& i) {
    return plain_loops(trial, layer, direction, tensors, i);
  };
  trial.measure(result, oracle, f32_rounding, 8);
}

const Shape pool_shape = {128, 64, 112, 112};

std::vector<double> pool_window(Trial& trial, const Tensor& x, const Shape& i) {
  return trial.read(window(x, {i[0], i[1], 2 * i[2], 2 * i[3]}, {1, 1, 2, 2}));
}

void max_pool(Trial& trial) {
  const Tensor x = trial.input(trial.sized(pool_shape));
  const tw::Pooled pooled = tw::max_pool2d(x);
  const Tensor values = trial.output(pooled.values.shape(), tw::f32);
  const Tensor selectors = trial.output(pooled.values.shape(), tw::i32);
  trial.peers_run("max_pool");
  trial.start(tw::assign({{values, pooled.values}, {selectors, pooled.selectors}})).run();
  const auto largest = [&](const Shape& i) { return std::ranges::max(pool_window(trial, x, i)); };
  const auto position = [&](const Shape& i) {
    const std::vector<double> four = pool_window(trial, x, i);
    return static_cast<double>(std::ranges::max_element(four) - four.begin());
  };
  trial.check(values, largest, same_bits);
  trial.check(selectors, position, same_bits);
  trial.time();
}

void max_pool_grad(Trial& trial) {
  const Shape shape = trial.sized(pool_shape);
  const Shape pooled = {shape[0], shape[1], shape[2] / 2, shape[3] / 2};
  const Tensor dy = trial.input(pooled), selectors = trial.input(pooled, tw::i32);
  const Tensor fractions = tw::uniform(tw::f32, pooled, trial.setup().conditions.seed);
  trial.prepare(tw::assign(selectors, tw::cast(4 * fractions, tw::i32)));
  const auto oracle = [&](const Shape& i) {
    const Shape source = {i[0], i[1], i[2] / 2, i[3] / 2};
    const bool won = static_cast<Index>(trial.at(selectors, source)) == i[2] % 2 * 2 + i[3] % 2;
    return won ? trial.at(dy, source) : 0;
  };
  trial.peers_run("max_pool_grad");
  trial.measure(tw::max_pool2d_grad(dy, selectors, shape), oracle, same_bits, 64);
}

// resnet-forward/56-64-256-k1s1 has 56 x 56 images, 64 channels, 256 filters, 1 x 1 and stride 1.
void add_layers(Cases& cases, std::string_view network, std::span<const Layer> layers) {
  for (const Direction direction : {forward, input_grad, weight_grad}) {
    for (const Layer& layer : layers) {
      cases.push_back(
          {fmt::format("{}-{}/{}-{}-{}-k{}s{}", network, direction_names[direction], layer.image,
                       layer.channels, layer.filters, layer.window, layer.stride),
           [=](Trial& trial) { convolve(trial, layer, direction); }});
    }
  }
}

}  // namespace

Cases convolution_cases() {
  Cases cases = {{"max-pool", max_pool}, {"max-pool-grad", max_pool_grad}};
  add_layers(cases, "resnet", resnet50);
  add_layers(cases, "grouped", grouped);
  return cases;
}

}  // namespace bench
