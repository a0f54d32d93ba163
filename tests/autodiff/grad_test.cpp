#include <boost/test/unit_test.hpp>

#include "tests/autodiff/smooth.hpp"

namespace tilewright::testing {
namespace {

Derivation random_derivation(Index seed, bool is_second) {
  Dice dice(seed);
  Derivation made;
  made.input(dice, f64, {dice.between(2, 6), dice.between(2, 7)});
  made.input(dice, f64, dice.shape_of_size(dice.between(1, 24)));
  made.input(dice, dice.one_in(4) ? c128 : f64, {dice.between(1, 5)});
  const int ops = static_cast<int>(dice.between(1, is_second ? 3 : 6));
  Tensor loss = weighted_total(dice, smooth_formula(dice, made.inputs, ops));
  if (is_second) {
    const Tensors first = grad(sin(loss), made.inputs);
    loss = weighted_total(dice, first[0]) + weighted_total(dice, first[1]);
  }
  std::vector<std::pair<Tensor, Tensor>> results;
  for (const Tensor& gradient : grad(loss, made.inputs))
    results.emplace_back(made.gradients[results.size()], gradient);
  made.graph.add_program("loss", assign(made.loss, loss));
  made.graph.add_program("main", assign(results));
  BOOST_TEST_MESSAGE(loss);
  return made;
}

Tensor gradient_of_sum(const Tensor& y, const Tensor& x) { return grad(sum(y), {x})[0]; }

BOOST_AUTO_TEST_SUITE(gradients_of_formulas)

BOOST_AUTO_TEST_CASE(agree_with_central_differences) {
  for_seeds(400, [](Index seed) {
    Dice dice(~seed);
    random_derivation(seed, false).check_against_differences(dice);
  });
}

BOOST_AUTO_TEST_CASE(can_be_differentiated_again) {
  for_seeds(150, [](Index seed) {
    Dice dice(~seed);
    random_derivation(seed, true).check_against_differences(dice);
  });
}

BOOST_AUTO_TEST_CASE(simulator) {
  for_seeds(20, [](Index seed) {
    random_derivation(seed, false).check_against_reference(options_for(Backend::simulator));
  });
}

BOOST_AUTO_TEST_CASE(opencl) {
  for_seeds(4, [](Index seed) {
    random_derivation(seed, false).check_against_reference(options_for(Backend::opencl));
  });
}

BOOST_AUTO_TEST_CASE(ties_and_kinks_are_pytorchs) {
  Batch batch;
  const Tensor x = batch.input(f64, {0, 2, 2, -1});
  batch.expect(gradient_of_sum(abs(x), x), {0, 1, 1, -1});
  batch.expect(gradient_of_sum(maximum(x, 0), x), {0.5, 1, 1, 0});
  batch.expect(gradient_of_sum(minimum(x, 2), x), {1, 0.5, 0.5, 1});
  batch.expect(gradient_of_sum(max(x), x), {0, 0.5, 0.5, 0});
  batch.expect(gradient_of_sum(top_k(x, 1).values, x), {0, 1, 0, 0});
  batch.expect(gradient_of_sum(max_pool2d(x.reshape({1, 1, 2, 2})).values, x), {0, 1, 0, 0});
  batch.expect(abs(gradient_of_sum(prod(x), x)), {4, 0, 0, 0});
  batch.expect(gradient_of_sum(pow(x, 2) + pow(x, 0), x), {0, 4, 4, -2});
  batch.expect(gradient_of_sum(floor(x) + stop_gradient(x) * x, x), {0, 2, 2, -1});
  batch.expect(gradient_of_sum(abs(make_complex(x, 0)), x), {0, 1, 1, -1});
  batch.check();
}

BOOST_AUTO_TEST_CASE(complex_functions_are_smooth_across_the_axes) {
  Batch batch;
  const Tensor z = batch.input(c128, {std::complex(4.0, 0.0), std::complex(0.0, 2.0)});
  // For a holomorphic f, the gradient of im f is i conj(f').
  const std::complex<double> i(0, 1);
  batch.expect_near(gradient_of_sum(imag(sqrt(z)), z), {i * 0.25, i * std::conj(0.5 / (1.0 + i))},
                    1e-14);
  batch.expect_near(gradient_of_sum(imag(exp(z)), z), {i * std::exp(4.0), i * std::exp(-2.0 * i)},
                    1e-14);
  batch.check();
}

BOOST_AUTO_TEST_CASE(a_masked_branch_leaks_no_nan) {
  Batch batch;
  const Tensor x = batch.input(f32, {-1, 0, 4});
  batch.expect(gradient_of_sum(where(x > 0, sqrt(where(x > 0, x, 1)), 0), x), {0, 0, 0.25});
  batch.expect(gradient_of_sum(where(x > 0, log(where(x > 0, x, 0)), 0), x), {0, 0, 0.25});
  batch.check();
}

BOOST_AUTO_TEST_CASE(by_views_formulas_and_bystanders) {
  Batch batch;
  const Tensor x = batch.input(f32, {2, 2}, {1, 2, 3, 4}), unused = batch.input(f16, {5, 6});
  const Tensor hidden = x * 2;
  const Tensors got = grad(sum(hidden * hidden), {x.transpose()[1], hidden, unused});
  batch.expect(got[0], {16, 32});
  batch.expect(got[1], {4, 8, 12, 16});
  batch.expect(got[2], {0, 0});
  check_type(got[2], f16, {2});
  batch.check();
}

BOOST_AUTO_TEST_CASE(by_tensors_that_repeat_elements_or_whose_parts_are_related) {
  Batch batch;
  const Tensor x = batch.input(f32, {1, 2, 3});
  for (const Tensor& twice : {pad(x, {{1, 1}}, Boundary::clamp()), concat({x, x.slice(0, {0, 2})})})
    batch.expect(grad(sum(twice) + sum(twice.slice(0, {3, 5})), {twice})[0], {1, 1, 1, 2, 2});
  const Tensor z = make_complex(x, x * x);
  const Tensors got = grad(sum(real(z) + 10 * imag(z)), {z, x});
  batch.expect(real(got[0]), {1, 1, 1});
  batch.expect(imag(got[0]), {10, 10, 10});
  batch.expect(got[1], {21, 41, 61});
  const Tensor mesh = x.broadcast_to({2, 3}), copy = mesh * 1, both = make_complex(x, x);
  batch.expect(grad(sum(mesh * mesh), {mesh})[0], {2, 4, 6, 2, 4, 6});
  batch.expect(grad(sum(copy.transpose()) + sum(copy[1]), {copy})[0], {1, 1, 1, 2, 2, 2});
  batch.check();
  CHECK_ERROR(grad(sum(mesh.transpose()), {mesh}), "grad", "repeats", "times 1");
  CHECK_ERROR(grad(sum(mesh[1]), {mesh}), "grad", "repeats");
  CHECK_ERROR(grad(sum(real(both)), {both}), "grad", "both parts");
}

BOOST_AUTO_TEST_CASE(a_stencil_or_a_convolution_needs_no_scatter) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, {1, 2, 9, 9}),
               w = graph.variable("w", f32, {3, 2, 3, 3});
  Tensors results{conv2d(u, w, {.stride = {2, 2}, .padding = {1, 1}}), avg_pool2d(u),
                  max_pool2d(u, {.window = {3, 3}, .stride = {2, 2}}).values};
  for (const Boundary boundary :
       {Boundary::constant(1), Boundary::periodic(), Boundary::clamp(), Boundary::mirror()})
    results.push_back(shift(u, {0, 0, 2, -1}, boundary));
  for (const Tensor& result : results)
    BOOST_TEST(text(gradient_of_sum(result * result, u)).find("scatter") == std::string::npos);
}

BOOST_AUTO_TEST_CASE(bad_input) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {3}), n = graph.variable("n", i32, {3});
  CHECK_ERROR(grad(x, {x}), "grad", "f32 [3]", "sum");
  CHECK_ERROR(grad(sum(n), {x}), "grad", "i64", "real");
  CHECK_ERROR(grad(sum(make_complex(x, x)), {x}), "grad", "c64");
  CHECK_ERROR(grad(sum(x * n), {n}), "grad", "'n'", "i32");
  const Tensor halved = iterate(
      {x}, [](const Tensors& now) { return now[0] > 1; },
      [](const Tensors& now) { return Tensors{now[0] / 2}; }, 9)[0];
  CHECK_ERROR(grad(sum(halved), {x}), "grad", "iterate", "stop_gradient");
  BOOST_CHECK_NO_THROW((void)grad(sum(stop_gradient(halved) * x), {x}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tilewright::testing
