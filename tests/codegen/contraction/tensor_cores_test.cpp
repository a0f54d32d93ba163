// Products on tensor cores, against the reference: on a GPU, and on a model of its instructions.
// The data are small integers, so all must give the same bits.
#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <array>
#include <string>
#include <tuple>
#include <utility>

#include "codegen/print/hopper_lines.hpp"
#include "codegen/shard_module.hpp"
#include "mapping/devices/places.hpp"
#include "runtime/opencl/build.hpp"
#include "tests/support/mock_driver.hpp"
#include "tests/support/model/modelled_gpu.hpp"
#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// In either order, and perhaps as a part of a wider array.
Tensor random_matrices(RandomInputs& test, DType dtype, Index batch, Index rows, Index columns) {
  const bool is_transposed = test.dice.one_in(2);
  if (is_transposed) std::swap(rows, columns);
  const Index first = test.dice.pick({0, 0, 0, 16, 3});
  const Index width = test.dice.one_in(2) ? first + columns : (first + columns + 15) / 16 * 16;
  const Tensor part = test.input(dtype, {batch, rows, width}).slice(2, {first, first + columns});
  return is_transposed ? part.permute({0, 2, 1}) : part;
}

Schedule::Choices tensor_core_choices(Dice& dice, Index algorithm) {
  Schedule::Choices choices = {{"contraction", algorithm},
                               {"depth_split", dice.pick({1, 1, 1, 2, 3})},
                               {"bulk_copies", dice.pick({0, 1, 1})}};
  if (dice.one_in(2)) choices["stages"] = dice.between(2, 4);
  if (algorithm == 3) {
    choices["tile_rows"] = dice.pick({64, 128, 256});
    choices["tile_columns"] = dice.pick({64, 128, 256});
  } else if (dice.one_in(2)) {
    choices["pack_rows"] = dice.below(2);
    choices["pack_columns"] = dice.below(2);
  }
  return choices;
}

void check_random_product(GpuRunner runner, Index seed) {
  RandomInputs test(seed);
  Dice& dice = test.dice;
  const DType dtype = std::array{f16, i8, bf16, f64, f16, u8, c128}[seed % 7];
  const Index algorithm = dtype == f64 || dtype == c128 || dice.one_in(3) ? 2 : 3;
  const Index most = algorithm == 3 ? 288 : 96;
  const auto side = [&] {
    return dice.one_in(2) ? 16 * dice.between(1, most / 16) : dice.between(2, most);
  };
  const Index batch = dice.between(1, 2), rows = side(), columns = side(), depth = side();
  const Tensor a = random_matrices(test, dtype, batch, rows, depth);
  Tensor result =
      matmul(a, random_matrices(test, dtype, dice.pick({Index{1}, batch}), depth, columns));
  if (dtype != c128 && dice.one_in(2)) {
    result = result + test.input(result.dtype(), {columns});
    result = maximum(result + test.input(result.dtype(), result.shape()), 0);
  }
  test.finish(result);
  Schedule::Choices choices = tensor_core_choices(dice, algorithm);
  // Without bulk copies, bytes must come in whole vectors.
  if ((dtype == i8 || dtype == u8) && depth % 16 != 0) choices["bulk_copies"] = 1;
  BOOST_TEST(test.check(runner, {.all = choices}).took("contraction", algorithm));
}

// Their channels come last between them.
void check_random_convolutions(GpuRunner runner, Index seed) {
  RandomInputs test(seed);
  Dice& dice = test.dice;
  const DType dtype = dice.pick({f16, bf16});
  const Index channels = dice.pick({8, 24, 64}), taps = dice.between(2, 3);
  const Tensor x = test.input(dtype, {2, 5, dice.between(6, 11), dice.between(6, 11)});
  const auto bounded = [](const Tensor& y) { return maximum(minimum(y, 2), -2); };
  const Tensor first = bounded(conv2d(x, test.input(dtype, {channels, 5, 1, 1})) +
                               test.input(dtype, {channels, 1, 1}));
  const Tensor second = conv2d(first, test.input(dtype, {dice.pick({16, 72}), channels, taps, 3}),
                               {.stride = {dice.between(1, 2), dice.between(1, 2)},
                                .padding = {dice.below(2), dice.below(3)},
                                .dilation = {1, dice.between(1, 2)}});
  test.finish(conv2d(bounded(second), test.input(dtype, {9, second.shape()[1], 1, 1})));
  const GpuRun run = test.check(runner, {.all = tensor_core_choices(dice, 2 + seed % 2)});
  BOOST_TEST(run.took("channels_last", 1));
  BOOST_TEST(run.took("contraction", 2 + seed % 2));
}

// The image is a variable, and so is copied. The gradient of the filters sums along the batch.
void check_convolution_of_variables(GpuRunner runner, Index seed) {
  RandomInputs test(seed);
  Dice& dice = test.dice;
  const Conv conv{.stride = {dice.between(1, 2), 1}, .padding = {dice.below(2), 1}};
  const Tensor x = test.input(f16, {8, dice.pick({8, 16}), dice.between(4, 7), dice.between(4, 7)});
  const Tensor w = test.input(f16, {dice.pick({8, 24}), x.shape()[1], 3, 3});
  const Tensor y = conv2d(x, w, conv), dy = test.input(f16, y.shape());
  test.finish(seed % 3 == 0   ? y
              : seed % 3 == 1 ? conv2d_input_grad(dy, w, x.shape(), conv)
                              : conv2d_weight_grad(dy, x, w.shape(), conv));
  const Schedule schedule{.all = {{"contraction", 3}, {"channels_last", 1}}};
  BOOST_TEST(test.check(runner, schedule).took("contraction", 3));
}

// A run that is one element four times must not be copied as four neighbours.
void check_repeated_columns(GpuRunner runner) {
  RandomInputs test(1);
  const Tensor b = test.input(f32, {24, 8, 1}).broadcast_to({24, 8, 4}).reshape({24, 32});
  test.finish(matmul(test.input(f32, {64, 24}), b));
  BOOST_TEST(test.check(runner, {.all = {{"contraction", 1}}}).took("async_copies", 1));
}

// With so many launches, literals and offsets become arguments, and the layers share their kernels.
void check_encoder(GpuRunner runner) {
  constexpr Index layers = 13, tokens = 24, heads = 2, width = 32 * heads;
  RandomInputs test(1);
  const Tensor weights = test.input(f16, {layers, 4 * width, width});
  Tensor x = test.input(f16, {tokens, width});
  for (Index layer = 0; layer < layers; ++layer) {
    const Tensor all = matmul(x, weights[layer].slice(0, {0, 3 * width}).transpose()) / 256;
    const Tensor parts = all.reshape({tokens, 3, heads, -1}).permute({1, 2, 0, 3});
    const Tensor mixed =
        matmul(softmax(matmul(parts[0], parts[1].permute({0, 2, 1})) / 3), parts[2]);
    x = x + matmul(mixed.permute({1, 0, 2}).reshape({tokens, width}),
                   weights[layer].slice(0, {3 * width, 4 * width})) /
                64;
    x = x / sqrt(mean(x * x, {1}, true));
  }
  test.finish(x);
  test.tolerance = 2e-2;
  const Schedule schedule{.all = {{"contraction", 3}, {"attention", 3}}};
  BOOST_TEST(hopper_code(test.graph, schedule).kernels < layers);
  const GpuRun run = test.check(runner, schedule);
  BOOST_TEST((run.took("attention", 3) && !run.took("contraction", 2)));
}

Graph dense_layer(DType dtype, Index rows, Index columns, Index depth) {
  Graph graph;
  const Tensor sums = matmul(graph.variable("a", dtype, {rows, depth}),
                             graph.variable("b", dtype, {depth, columns}));
  const Tensor result = maximum(sums + graph.variable("bias", sums.dtype(), {columns}), 0);
  graph.add_program("main", assign(graph.variable("out", result.dtype(), result.shape()), result));
  return graph;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(tensor_cores)

BOOST_AUTO_TEST_CASE(repeated_columns) { check_repeated_columns(run_on_opencl); }

BOOST_AUTO_TEST_CASE(random_products, *needs_nvidia_gpu(90, 90)) {
  for_each_seed(14, [](Index seed) { check_random_product(run_on_opencl, seed); });
}

BOOST_AUTO_TEST_CASE(random_convolutions, *needs_nvidia_gpu(90, 90)) {
  for_each_seed(4, [](Index seed) { check_random_convolutions(run_on_opencl, seed); });
  for_each_seed(3, [](Index seed) { check_convolution_of_variables(run_on_opencl, seed); });
}

// Too large for the reference, so the portable form is the judge.
BOOST_AUTO_TEST_CASE(groups_that_take_many_tiles, *needs_nvidia_gpu(90, 90)) {
  RandomInputs test(1);
  test.finish(matmul(test.input(f16, {5000, 520}), test.input(f16, {520, 2056})));
  const auto run = [&](const Schedule::Choices& choices) {
    return run_on_opencl(test.graph, {.all = choices}, test.arrays);
  };
  const Values expected = run({{"contraction", 1}}).arrays.at("out");
  for (const Index columns : {128, 256}) {
    for (const Index bulk : {0, 1}) {
      const GpuRun got = run({{"contraction", 3},
                              {"tile_rows", 128},
                              {"tile_columns", columns},
                              {"bulk_copies", bulk}});
      BOOST_TEST(got.took("contraction", 3));
      check_values(got.arrays.at("out"), expected, 1e-30);
    }
  }
}

BOOST_AUTO_TEST_CASE(an_encoder, *needs_nvidia_gpu(90, 90)) { check_encoder(run_on_opencl); }

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(repeated_columns_on_the_model) { check_repeated_columns(run_on_model); }

BOOST_AUTO_TEST_CASE(random_products_on_the_model) {
  for_each_seed(6, [](Index seed) { check_random_product(run_on_model, seed); });
}

BOOST_AUTO_TEST_CASE(random_convolutions_on_the_model) {
  for_each_seed(1, [](Index seed) { check_random_convolutions(run_on_model, seed); });
  for_each_seed(2, [](Index seed) { check_convolution_of_variables(run_on_model, seed); });
}

BOOST_AUTO_TEST_CASE(an_encoder_on_the_model) { check_encoder(run_on_model); }

BOOST_AUTO_TEST_CASE(products_keep_their_sums_in_registers) {
  for (const auto& [rows, columns] : {std::pair<Index, Index>(128, 256), {256, 128}}) {
    const Schedule schedule{
        .all = {{"contraction", 3}, {"tile_rows", rows}, {"tile_columns", columns}}};
    check_assembly(hopper_code(dense_layer(f16, 4096, 4096, 4096), schedule).source,
                   "HGMMA.64x" + text(columns) + "x16");
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(contract_plans)

BOOST_AUTO_TEST_CASE(each_type_gets_its_fastest_unit_and_the_tuner_may_try_tiles) {
  for (const auto& [dtype, usual] : {std::pair(f16, 3), {i8, 3}, {f64, 2}}) {
    const detail::Decision decision =
        hopper_code(dense_layer(dtype, 512, 512, 512)).decisions.at("out");
    BOOST_TEST(decision.outcomes.at("contraction").values.at(0) == usual);
    BOOST_TEST(std::ranges::count(decision.candidates, Schedule::Choices{{"contraction", 1}}) == 1);
  }
}

BOOST_AUTO_TEST_CASE(sums_of_bytes_are_split_before_they_could_overflow) {
  for (const Index algorithm : {2, 3}) {
    const Schedule schedule{.all = {{"contraction", algorithm}, {"depth_split", 1}}};
    const detail::DeviceCode code = hopper_code(dense_layer(u8, 64, 64, 70000), schedule);
    BOOST_TEST(code.decisions.at("out").outcomes.at("depth_split").values.at(0) == 3);
  }
}

// PoCL's front end passes the inline PTX for bytes, and the kernels are never launched.
BOOST_AUTO_TEST_CASE(a_driver_may_refuse_warpgroups) {
  using namespace detail;
  const ChangedVariable no_cache("TILEWRIGHT_CACHE", "");
  OpenClDevice device = open_device(best_devices().front());
  device.traits.compute_capability = 90;
  DeviceOptions options;
  options.schedule = {.form = DeviceKind::gpu, .all = {{"contraction", 3}}};
  const Module module = module_of(plan_for_one_device(dataflow_of(dense_layer(i8, 64, 64, 128))));
  mock_driver.builds_to_fail = 1;
  const DeviceCode code = build(device, module, options).code;
  BOOST_TEST(code.source.find("mma.sync") != std::string::npos);
  BOOST_TEST(code.notes.at(0).find("wgmma") != std::string::npos);
}

BOOST_AUTO_TEST_CASE(hopper_s_lines_are_switched_on_in_the_ptx) {
  const std::string ptx =
      ".version 8.7\n.target sm_90, texmode_independent\n//sm_90a wgmma.fence.sync.aligned;\n";
  BOOST_TEST(detail::ir::ptx_version(ptx) == 87);
  BOOST_TEST(detail::ir::with_hopper_lines_on(ptx) ==
             ".version 8.7\n.target sm_90a, texmode_independent\nwgmma.fence.sync.aligned;\n");
}

BOOST_AUTO_TEST_SUITE_END()
