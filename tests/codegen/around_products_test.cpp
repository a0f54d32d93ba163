// What changes around products, against the reference: the layouts and types of temporaries, and
// the work that a small product takes in.
#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <string>
#include <vector>

#include "tests/support/model/modelled_gpu.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

Tensor normalised(const Tensor& x, bool centres) {
  const Tensor centred = centres ? x - mean(x, {-1}, true) : x;
  return centred / sqrt(mean(centred * centred, {-1}, true) + 1e-3);
}

// A norm, one or two products of its vector, and the update of a cache from parts of the first.
struct DecodingStep : RandomInputs {
  explicit DecodingStep(Index seed) : RandomInputs(seed) {
    const DType dtype = dice.pick({f32, f16});
    const Index depth = dice.one_in(2) ? 8 * dice.between(32, 100) : dice.between(20, 700);
    const Index heads = dice.between(1, 3), width = dice.pick({5, 8, 16}), each = heads * width;
    const Tensor x = normalised(input(dtype, {1, depth}), dice.one_in(2)) * input(dtype, {depth});
    const auto projected = [&](Index columns) {
      const Tensor weights = dice.one_in(3) ? input(dtype, {columns, depth}).transpose()
                                            : input(dtype, {depth, columns});
      return (matmul(x, weights) / 256 + input(dtype, {columns})).flatten();
    };
    const Tensor all = projected(3 * each), position = input(i32, {1});
    arrays[position.name()] = {dice.below(7)};
    std::vector<Program> steps;
    for (const Index part : {1, 2}) {
      const Tensor cache = input(dtype, {heads, 7, width});
      const Tensor entry =
          all.slice(0, {part * each, (part + 1) * each}).reshape({heads, 1, width});
      steps.push_back(assign(cache, scatter(cache, position, part == 1 ? entry : entry * 2, 1)));
    }
    steps.push_back(assign(input(dtype, {each}), cumsum(all.slice(0, {0, each}), 0) / 8));
    if (dice.one_in(2)) {
      const Index columns = dice.pick({Index{11}, 3 * each});
      steps.insert(steps.begin() + dice.pick({0, 2, 3}),
                   assign(input(dtype, {columns}), projected(columns)));
    }
    graph.add_program("main", sequence(steps));
    tolerance = dtype == f32 ? 1e-5 : 8e-3;
    position_name = position.name();
  }

  std::string position_name;
};

// A block of a residual network, with its gradients or with a pooling after it.
struct ResidualBlock : RandomInputs {
  explicit ResidualBlock(Index seed) : RandomInputs(seed) {
    const Index channels = dice.pick({8, 16}), groups = dice.pick<Index>({1, 1, 2, channels});
    const auto bounded = [](const Tensor& y) { return maximum(minimum(y, 2), -2); };
    const Tensor image = input(f32, {2, 3, dice.between(4, 7), dice.between(4, 7)});
    Tensor x = bounded(conv2d(image, input(f32, {channels, 3, 1, 1})));
    if (dice.one_in(3)) x = input(f32, x.shape());
    const Tensor filters = input(f32, {channels, channels, 3, 3});
    const Conv same{.padding = {1, 1}};
    Tensor y = bounded(conv2d(x, filters, same) + input(f32, {channels, 1, 1}));
    switch (dice.below(4)) {
      case 0:
        y = conv2d(y, input(f32, {channels, channels / groups, 3, 3}),
                   {.padding = {1, 1}, .groups = groups}) +
            x;
        break;
      case 1:
        y = sum(max_pool2d(y + x, {.window = {2, 2}}).values, {2, 3});
        break;
      case 2:
        y = conv2d_weight_grad(y, x, filters.shape(), same);
        break;
      default:
        y = conv2d_input_grad(y, filters, x.shape(), same).reshape({2, -1}) * 2;
    }
    finish(y);
  }
};

Index launches_in(const detail::DeviceCode& code) { return std::ssize(code.routines[0]); }

}  // namespace

BOOST_AUTO_TEST_SUITE(around_products)

BOOST_AUTO_TEST_CASE(random_decoding_steps) {
  for_each_seed(
      2, [](Index seed) { DecodingStep(seed).check(run_on_opencl, {.form = DeviceKind::gpu}); });
}

BOOST_AUTO_TEST_CASE(a_cache_s_position_is_still_checked) {
  DecodingStep step(1);
  step.arrays[step.position_name] = {7};
  BOOST_CHECK_THROW(run_on_opencl(step.graph, {.form = DeviceKind::gpu}, step.arrays), Error);
}

BOOST_AUTO_TEST_CASE(a_norm_a_product_and_a_cache_s_update_are_one_launch) {
  const auto launches = [](bool overwrites_the_vector) {
    Graph graph;
    const Tensor x = graph.variable("x", f16, {768}),
                 cache = graph.variable("cache", f16, {64, 384});
    const Tensor y = matmul(normalised(x, true), graph.variable("w", f16, {768, 768})) +
                     graph.variable("b", f16, {768});
    const Tensor result = overwrites_the_vector ? x : graph.variable("y", f16, {768});
    const Tensor stored = result.slice(0, {384, 768}).reshape({1, 384});
    graph.add_program(
        "main",
        sequence({assign(result, y),
                  assign(cache, scatter(cache, graph.variable("at", i32, {1}), stored, 0))}));
    return launches_in(hopper_code(graph));
  };
  BOOST_TEST(launches(false) == 1);
  BOOST_TEST(launches(true) == 2);
}

BOOST_AUTO_TEST_CASE(random_blocks_with_channels_last) {
  for_each_seed(2, [](Index seed) {
    const Schedule schedule{.form = seed % 2 == 0 ? DeviceKind::cpu : DeviceKind::gpu,
                            .all = {{"channels_last", 1}}};
    BOOST_TEST(ResidualBlock(seed).check(run_on_opencl, schedule).took("channels_last", 1));
  });
}

BOOST_AUTO_TEST_CASE(a_variable_is_copied_again_once_it_has_changed) {
  RandomInputs test(1);
  const Tensor x = test.input(f32, {2, 8, 4, 5}), y = test.input(f32, x.shape());
  const auto blurred = [&] {
    return conv2d(x, test.input(f32, {8, 8, 3, 3}), {.padding = {1, 1}});
  };
  test.graph.add_program("main", sequence({assign(y, blurred() - blurred()),
                                           assign(x, minimum(y, 3)), assign(y, blurred())}));
  const Schedule schedule{.all = {{"channels_last", 1}}};
  test.check(run_on_opencl, schedule);
  const std::vector<detail::Buffer> arrays = hopper_code(test.graph, schedule).arrays;
  BOOST_TEST(std::ranges::count(arrays, Shape{2, 4, 5, 8}, &detail::Buffer::shape) == 2);
}

BOOST_AUTO_TEST_CASE(sums_are_stored_rounded_only_if_all_read_them_so) {
  for (const bool is_read_whole : {false, true}) {
    RandomInputs test(1);
    const Tensor sums = matmul(test.input(f32, {9, 40}) * 37, test.input(f32, {40, 9}));
    const Tensor rounded = cast(cast(sums, bf16), f32);
    test.finish(rounded.transpose() + (is_read_whole ? sums : rounded));
    test.check(run_on_opencl, {});
    const detail::DeviceCode code = hopper_code(test.graph);
    BOOST_TEST(std::ranges::count(code.arrays, bf16, &detail::Buffer::dtype) ==
               (is_read_whole ? 0 : 1));
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(random_decoding_steps_on_the_model) {
  for_each_seed(1, [](Index seed) { DecodingStep(seed).check(run_on_model, {}); });
}

BOOST_AUTO_TEST_SUITE_END()
