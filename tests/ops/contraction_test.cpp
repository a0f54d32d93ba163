// Matmul, einsum, convolution and pooling, against plain loops.
#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// An input of small integers, on which every order of summing gives the same result.
struct Operand {
  Operand(Batch& batch, Dice& dice, Shape extents, DType dtype = f32)
      : shape(std::move(extents)),
        values(dice.small_integers(dtype, size_of(shape))),
        tensor(batch.input(dtype, shape, values)) {}
  [[nodiscard]] long double at(const Shape& index) const {
    return values[flat_index(index, shape)].re;
  }

  Shape shape;
  Values values;
  Tensor tensor;
};

// Forgives only the sign of a zero.
void expect_sums(Batch& batch, const Tensor& formula, const Values& sums,
                 Line line = Line::current()) {
  batch.expect_near(formula, sums, 1e-30, line);
}

// One loop for each letter. The batch gets `formula`, or else the einsum of the same labels.
void add_einsum(Batch& batch, const std::vector<std::string>& inputs, const std::string& output,
                DType dtype = f32,
                const std::function<Tensor(const std::vector<Tensor>&)>& formula = {}) {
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

Tensor matrix_product(const std::vector<Tensor>& x) { return matmul(x[0], x[1]); }

// The convolution and both its gradients, from one loop over every product.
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

void add_pooling(Batch& batch, const Shape& images, const Pool& pool, const Shape& result,
                 DType dtype = f32) {
  const Shape& stride = pool.stride.empty() ? pool.window : pool.stride;
  Dice dice(size_of(images));
  const Operand x(batch, dice, images, dtype), dy(batch, dice, result);
  Values largest, selectors, dx(x.values.size());
  for (const Shape& out : indices_of(result)) {
    Shape best;
    Index selector = 0;
    for (const Shape& tap : indices_of(pool.window)) {
      const Shape pixel = {out[0], out[1], out[2] * stride[0] + tap[0] - pool.padding[0],
                           out[3] * stride[1] + tap[1] - pool.padding[1]};
      if (pixel[2] < 0 || pixel[2] >= images[2] || pixel[3] < 0 || pixel[3] >= images[3]) continue;
      if (!best.empty() && x.at(pixel) <= x.at(best)) continue;
      best = pixel;
      selector = flat_index(tap, pool.window);
    }
    largest.emplace_back(x.at(best));
    selectors.emplace_back(selector);
    dx[flat_index(best, images)].re += dy.at(out);
  }
  const Pooled pooled = max_pool2d(x.tensor, pool);
  check_type(pooled.values, dtype, result);
  check_type(pooled.selectors, i32, result);
  batch.expect(pooled.values, largest);
  batch.expect(pooled.selectors, selectors);
  expect_sums(batch, max_pool2d_grad(dy.tensor, pooled.selectors, images, pool), dx);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(contractions)

BOOST_AUTO_TEST_CASE(one_of_each_on_every_backend) {
  Batch batch;
  add_einsum(batch, {"bmj", "jn"}, "bmn", f32, matrix_product);
  add_convolution(batch, {2, 4, 7, 9}, {6, 2, 3, 2}, {{2, 1}, {1, 2}, {1, 2}, 2});
  add_pooling(batch, {2, 3, 7, 8}, {{3, 3}, {2, 2}, {1, 1}, true}, {2, 3, 4, 5});
  batch.check(all_backends());
}

BOOST_AUTO_TEST_CASE(matmul_follows_numpy) {
  Batch batch;
  for (const DType dtype : {
           boolean,
           i8,
           u32,
           f16,
           bf16,
           f64,
       }) {
    add_einsum(batch, {"ij", "jk"}, "ik", dtype, matrix_product);
  }
  add_einsum(batch, {"j", "j"}, "", f32, matrix_product);
  add_einsum(batch, {"j", "bjk"}, "bk", f32, matrix_product);
  add_einsum(batch, {"bij", "j"}, "bi", f32, matrix_product);
  add_einsum(batch, {"iz", "zk"}, "ik", f32, matrix_product);
  add_einsum(batch, {"zj", "jk"}, "zk", f32, matrix_product);
  add_einsum(batch, {"bij", "ljk"}, "blik", f32,
             [](auto& x) { return matmul(x[0].expand_dims(1), x[1]); });
  const Tensor ones = batch.input(f16, Values(3000, 1)), large = batch.input(i8, {100, 100});
  batch.expect(dot(ones, ones), {3000});  // an f16 total would stick at 2048
  batch.expect(dot(large, large), {20000});
  batch.check();
}

BOOST_AUTO_TEST_CASE(einsum_specs) {
  Batch batch;
  add_einsum(batch, {"ij"}, "ji");
  add_einsum(batch, {"ii"}, "i");
  add_einsum(batch, {"ii"}, "");
  add_einsum(batch, {"i", "j"}, "ij");
  add_einsum(batch, {"bij", "bkj"}, "kbi");
  add_einsum(batch, {"ij", "jk", "kl"}, "il", i32);
  add_einsum(batch, {"ijl", "k"}, "j");
  add_einsum(batch, {"kj", "ji"}, "ik", f32, [](auto& x) { return einsum("kj,ji", x); });
  add_einsum(batch, {"blij", "jk"}, "blik", f32,
             [](auto& x) { return einsum("...ij, jk -> ...ik", x); });
  batch.check();
}

BOOST_AUTO_TEST_CASE(convolutions) {
  Batch batch;
  add_convolution(batch, {1, 1, 3, 3}, {1, 1, 3, 3}, {});
  add_convolution(batch, {2, 3, 5, 6}, {4, 3, 3, 3}, {.padding = {1, 1}});
  add_convolution(batch, {1, 2, 8, 9}, {2, 2, 1, 2}, {.stride = {3, 4}});
  add_convolution(batch, {1, 2, 9, 7}, {3, 2, 3, 2}, {.stride = {2, 2}, .dilation = {2, 3}});
  add_convolution(batch, {2, 3, 2, 2}, {3, 1, 2, 2}, {.padding = {3, 2}, .groups = 3});
  batch.check();
}

BOOST_AUTO_TEST_CASE(pooling) {
  Batch batch;
  add_pooling(batch, {1, 2, 5, 6}, {}, {1, 2, 2, 3});
  add_pooling(batch, {1, 2, 5, 6}, {.ceil_mode = true}, {1, 2, 3, 3});
  add_pooling(batch, {2, 1, 4, 5}, {{3, 2}, {1, 3}, {1, 1}}, {2, 1, 4, 2}, u8);
  // A window that would start in the far padding is dropped.
  add_pooling(batch, {1, 1, 3, 3}, {{2, 2}, {2, 2}, {1, 1}, true}, {1, 1, 2, 2}, i32);
  const Pooled pooled = max_pool2d(batch.input(f32, {1, 1, 2, 2}, {1, not_a_number, 9, 2}));
  batch.expect(pooled.values, {not_a_number});
  batch.expect(pooled.selectors, {1});
  batch.check();
}

BOOST_AUTO_TEST_SUITE_END()
