// Matmul, einsum, convolution and pooling, against plain loops.
#include <boost/test/unit_test.hpp>

#include "tests/support/products.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

Tensor matrix_product(const std::vector<Tensor>& x) { return matmul(x[0], x[1]); }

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

BOOST_AUTO_TEST_CASE(wide_strided_filters_over_few_channels) {
  Batch batch;
  for (const Index padding : {0, 2, 3}) {
    add_convolution(batch, {1, 3, 12, 11}, {2, 3, 7, 6}, {{2, 2}, {padding, 3}});
    add_convolution(batch, {1, 2, 10 + padding, 4}, {2, 2, 10, 3}, {{3, 1}, {padding, padding}});
  }
  batch.check();
}

BOOST_AUTO_TEST_CASE(pooling) {
  Batch batch;
  add_pooling(batch, {1, 2, 5, 6}, {}, {1, 2, 2, 3});
  add_pooling(batch, {1, 2, 5, 6}, {.ceil_mode = true}, {1, 2, 3, 3});
  add_pooling(batch, {2, 1, 4, 5}, {{3, 2}, {1, 3}, {1, 1}}, {2, 1, 4, 2}, u8);
  add_pooling(batch, {1, 1, 2, 2}, {{3, 3}, {2, 2}, {0, 0}, true}, {1, 1, 1, 1});
  // A window that would start in the far padding is dropped.
  add_pooling(batch, {1, 1, 3, 3}, {{2, 2}, {2, 2}, {1, 1}, true}, {1, 1, 2, 2}, i32);
  const Pooled pooled = max_pool2d(batch.input(f32, {1, 1, 2, 2}, {1, not_a_number, 9, 2}));
  batch.expect(pooled.values, {not_a_number});
  batch.expect(pooled.selectors, {1});
  batch.check();
}

BOOST_AUTO_TEST_SUITE_END()
