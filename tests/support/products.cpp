#include "tests/support/products.hpp"

namespace tilewright::testing {

void expect_sums(Batch& batch, const Tensor& formula, const Values& sums, Line line) {
  batch.expect_near(formula, sums, 1e-30, line);
}

void add_einsum(Batch& batch, const std::vector<std::string>& inputs, const std::string& output,
                DType dtype, const std::function<Tensor(const std::vector<Tensor>&)>& formula) {
  const std::map<char, Index> extents = {{'b', 2}, {'i', 5},  {'j', 9},  {'k', 4},
                                         {'l', 3}, {'m', 33}, {'n', 20}, {'z', 0}};
  const auto shape_of = [&](const std::string& labels) {
    Shape shape;
    for (const char label : labels) shape.push_back(extents.at(label));
    return shape;
  };
  Dice dice(std::ssize(output));
  std::vector<Operand> operands;
  std::vector<Tensor> tensors;
  std::string letters, spec;
  for (const std::string& labels : inputs) {
    tensors.push_back(operands.emplace_back(batch, dice, shape_of(labels), dtype).tensor);
    spec += (spec.empty() ? "" : ",") + labels;
    for (const char label : labels) {
      if (letters.find(label) == std::string::npos) letters += label;
    }
  }
  Values sums(size_of(shape_of(output)));
  for (const Shape& point : indices_of(shape_of(letters))) {
    const auto index = [&](const std::string& labels) {
      Shape at;
      for (const char label : labels) at.push_back(point[letters.find(label)]);
      return at;
    };
    long double term = 1;
    for (std::size_t i = 0; i < inputs.size(); ++i) term *= operands[i].at(index(inputs[i]));
    sums[flat_index(index(output), shape_of(output))].re += term;
  }
  const Tensor result = formula ? formula(tensors) : einsum(spec + "->" + output, tensors);
  check_type(result, kind_of(dtype) <= Kind::integer ? i64 : dtype, shape_of(output));
  expect_sums(batch, result, sums);
}

void add_convolution(Batch& batch, const Shape& images, const Shape& filters, const Conv& conv) {
  Shape result = {images[0], filters[0]};
  for (const int axis : {0, 1}) {
    const Index reach = (filters[2 + axis] - 1) * conv.dilation[axis] + 1;
    result.push_back((images[2 + axis] + 2 * conv.padding[axis] - reach) / conv.stride[axis] + 1);
  }
  Dice dice(size_of(images));
  const Operand x(batch, dice, images), w(batch, dice, filters), dy(batch, dice, result);
  Values y(dy.values.size()), dx(x.values.size()), dw(w.values.size());
  const std::vector<Shape> taps = indices_of({filters[1], filters[2], filters[3]});
  for (const Shape& out : indices_of(result)) {
    for (const Shape& tap : taps) {
      const Index row = out[2] * conv.stride[0] + tap[1] * conv.dilation[0] - conv.padding[0];
      const Index column = out[3] * conv.stride[1] + tap[2] * conv.dilation[1] - conv.padding[1];
      if (row < 0 || row >= images[2] || column < 0 || column >= images[3]) continue;
      const Index group = out[1] / (filters[0] / conv.groups);
      const Shape pixel = {out[0], group * filters[1] + tap[0], row, column};
      const Shape weight = {out[1], tap[0], tap[1], tap[2]};
      y[flat_index(out, result)].re += x.at(pixel) * w.at(weight);
      dx[flat_index(pixel, images)].re += dy.at(out) * w.at(weight);
      dw[flat_index(weight, filters)].re += dy.at(out) * x.at(pixel);
    }
  }
  check_type(conv2d(x.tensor, w.tensor, conv), f32, result);
  expect_sums(batch, conv2d(x.tensor, w.tensor, conv), y);
  expect_sums(batch, conv2d_input_grad(dy.tensor, w.tensor, images, conv), dx);
  expect_sums(batch, conv2d_weight_grad(dy.tensor, x.tensor, filters, conv), dw);
}

}  // namespace tilewright::testing
