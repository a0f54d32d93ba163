// Each algorithm of the contract schedule against plain loops. The data are small integers, so all
// must give the same bits, and so agree with each other too.
#include <boost/test/unit_test.hpp>

#include "codegen/driver.hpp"
#include "codegen/passes/quirks.hpp"
#include "codegen/shard_module.hpp"
#include "mapping/devices/places.hpp"
#include "tests/support/nvidia.hpp"
#include "tests/support/products.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

using Choices = Schedule::Choices;

const Choices small_tiles = {{"tile_rows", 16},
                             {"tile_columns", 32},
                             {"tile_depth", 8},
                             {"item_rows", 4},
                             {"item_columns", 4}};

// However small the product, it is tiled unless the choices say otherwise.
Schedule tiled(DeviceKind form, Choices choices = {}, Choices more = {}) {
  choices.merge(more);
  choices.emplace("contraction", 2);
  return {.form = form, .all = std::move(choices)};
}

void check_under(Batch batch, const Schedule& schedule) {
  BOOST_TEST_CONTEXT(schedule.json()) {
    const Schedule before = std::exchange(base_options().schedule, schedule);
    batch.check({Backend::opencl});
    base_options().schedule = before;
  }
}

struct Product {
  Index batch = 1, rows, columns, depth;
  bool transposes_a = false, transposes_b = false;
  DType dtype = f32;
  bool is_fused = false;  // max((a + 1) b + bias, 0); a slab's padding must not become 1
};

void add_product(Batch& batch, const Product& product) {
  const auto [count, rows, columns, depth, transposes_a, transposes_b, dtype, is_fused] = product;
  Dice dice(rows * columns + depth);
  const Operand a(batch, dice, {count, transposes_a ? depth : rows, transposes_a ? rows : depth},
                  dtype);
  const Operand b(batch, dice,
                  {count, transposes_b ? columns : depth, transposes_b ? depth : columns}, dtype);
  const Operand bias(batch, dice, {columns}, dtype);
  Values sums;
  for (const Shape& at : indices_of({count, rows, columns})) {
    long double sum = 0;
    for (Index k = 0; k < depth; ++k) {
      const Index in_a = transposes_a ? k * rows + at[1] : at[1] * depth + k;
      const Index in_b = transposes_b ? at[2] * depth + k : k * columns + at[2];
      sum += (a.values[at[0] * rows * depth + in_a].re + (is_fused ? 1 : 0)) *
             b.values[at[0] * columns * depth + in_b].re;
    }
    sums.emplace_back(is_fused ? std::max(sum + bias.values[at[2]].re, 0.0L) : sum);
  }
  const Tensor left = transposes_a ? a.tensor.permute({0, 2, 1}) : a.tensor;
  const Tensor right = transposes_b ? b.tensor.permute({0, 2, 1}) : b.tensor;
  const Tensor result =
      is_fused ? maximum(matmul(left + 1, right) + bias.tensor, 0) : matmul(left, right);
  // bf16 holds only the integers up to 256.
  batch.expect_near(result, sums, dtype == bf16 ? 0x1p-5 : 1e-30);
}

Batch matrix_products() {
  Batch batch;
  add_product(batch, {.rows = 40, .columns = 72, .depth = 48});
  add_product(batch, {3, 19, 37, 29, true, true, f32, true});
  return batch;
}

Batch convolutions() {
  Batch batch;
  add_convolution(batch, {2, 8, 6, 5}, {8, 8, 3, 3}, {.padding = {1, 1}});
  return batch;
}

Batch gathered_products() {
  Batch batch;
  Dice dice(1);
  const Operand a(batch, dice, {9, 12}), b(batch, dice, {12, 9});
  const Values picks = {8, 0, 3, 3, 7};
  Values by_rows(5 * 9), by_columns(9 * 5);
  for (const Shape& at : indices_of({5, 9, 12})) {
    const auto pick = picks[at[0]].as<Index>();
    by_rows[at[0] * 9 + at[1]].re += a.at({pick, at[2]}) * b.at({at[2], at[1]});
    by_columns[at[1] * 5 + at[0]].re += a.at({at[1], at[2]}) * b.at({at[2], pick});
  }
  const Tensor indices = batch.input(i32, picks);
  expect_sums(batch, matmul(take(a.tensor, indices, 0), b.tensor), by_rows);
  expect_sums(batch, matmul(a.tensor, take(b.tensor, indices, 1)), by_columns);
  return batch;
}

Choices random_choices(Dice& dice) {
  return {{"contraction", dice.pick({1, 2, 2})}, {"tile_rows", dice.pick({16, 32, 64})},
          {"tile_columns", dice.pick({32, 64})}, {"tile_depth", dice.pick({4, 8, 16, 32})},
          {"item_rows", dice.pick({4, 8})},      {"item_columns", dice.pick({4, 8})},
          {"stages", dice.between(2, 4)},        {"depth_split", dice.pick({1, 1, 2, 5})},
          {"pack_rows", dice.below(2)},          {"pack_columns", dice.below(2)},
          {"async_copies", dice.pick({0, 1, 1})}};
}

Batch random_contractions(Dice& dice) {
  Batch batch;
  const auto side = [&] { return dice.one_in(2) ? 8 * dice.between(1, 12) : dice.between(2, 90); };
  add_product(batch, {dice.between(1, 2), side(), side(), side(), dice.one_in(2), dice.one_in(2),
                      dice.pick({f32, f32, f64, f16, bf16, i32, i8}), dice.one_in(3)});
  const Index groups = dice.between(1, 2), channels = dice.pick({2, 3, 8});
  add_convolution(batch, {2, groups * channels, dice.between(5, 8), dice.between(5, 8)},
                  {groups * dice.pick({2, 5, 8}), channels, dice.between(1, 3), dice.between(1, 3)},
                  {.stride = {dice.between(1, 2), 1 + dice.below(4) / 3},
                   .padding = {dice.below(2), dice.below(3)},
                   .dilation = {1, dice.between(1, 2)},
                   .groups = groups});
  return batch;
}

const detail::DeviceTraits hopper =
    detail::with_unreported_memory({.driver = detail::Driver::nvidia, .compute_capability = 90});

Graph graph_of(const std::function<Tensor(Graph&)>& formula) {
  Graph graph(Target::uniform(1));
  const Tensor value = formula(graph);
  graph.add_program("main", assign(graph.variable("out", value.dtype(), value.shape()), value));
  return graph;
}

Batch narrow_products() {
  Batch batch;
  add_product(batch, {1, 24, 24, 40, false, true, f16});
  add_product(batch, {1, 13, 16, 35, true, false, bf16, true});
  return batch;
}

detail::DeviceCode code_for(const std::function<Tensor(Graph&)>& formula,
                            const Schedule& schedule = {},
                            const detail::DeviceTraits& device = hopper) {
  using namespace detail;
  const Plan plan = partition(lower(dataflow_of(graph_of(formula))), Places{});
  return generate(module_of(plan), device, schedule, true);
}

std::function<Tensor(Graph&)> layer(DType dtype, Index depth = 1024) {
  return [=](Graph& graph) {
    const Tensor sums = matmul(graph.variable("a", dtype, {1536, depth}),
                               graph.variable("b", dtype, {depth, 1408}));
    return maximum(sums + graph.variable("bias", dtype, {1408}), 0);
  };
}

bool has_tensor_cores(const detail::DeviceCode& code) {
  return code.source.find("mma.sync") != std::string::npos ||
         code.source.find("wgmma") != std::string::npos;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(contract_schedule)

BOOST_AUTO_TEST_CASE(as_a_reduction) {
  check_under(matrix_products(), {.all = {{"contraction", 0}}});
}

BOOST_AUTO_TEST_CASE(gpu_form) {
  check_under(matrix_products(), tiled(DeviceKind::gpu, small_tiles));
  check_under(convolutions(), tiled(DeviceKind::gpu, small_tiles, {{"pack_rows", 1}}));
}

BOOST_AUTO_TEST_CASE(cpu_form) {
  check_under(matrix_products(), tiled(DeviceKind::cpu, small_tiles));
  check_under(convolutions(), tiled(DeviceKind::cpu));
  check_under(matrix_products(), tiled(DeviceKind::cpu, small_tiles, {{"pack_columns", 1}}));
}

BOOST_AUTO_TEST_CASE(split_depth) {
  for (const DeviceKind form : {DeviceKind::gpu, DeviceKind::cpu}) {
    Batch batch;
    add_product(batch, {2, 20, 33, 83, false, true, f32, true});
    check_under(std::move(batch), tiled(form, small_tiles, {{"depth_split", 3}, {"stages", 3}}));
  }
}

// On NVIDIA's GPUs this takes tensor cores, and elsewhere the portable form.
BOOST_AUTO_TEST_CASE(narrow_factors_without_tensor_cores) {
  check_under(narrow_products(), tiled(DeviceKind::gpu, {{"contraction", 1}}));
}

// Large enough to be prefetched, with ragged ends on every side.
BOOST_AUTO_TEST_CASE(cpu_panels_that_are_turned) {
  Batch batch;
  add_product(batch, {1, 123, 141, 277, false, true, f32, true});
  add_product(batch, {2, 23, 21, 45, true, true, f16, true});
  check_under(std::move(batch), tiled(DeviceKind::cpu, {{"tile_columns", 64}}));
}

BOOST_AUTO_TEST_CASE(constants_are_packed_once) {
  constexpr Index side = 24;
  std::vector<float> reversal(side * side);
  for (Index at = 0; at < side; ++at) reversal[at * side + side - 1 - at] = 2;
  const Tensor weights = constant({side, side}, reversal);
  Graph graph;
  const Tensor x = graph.variable("x", f32, {side, side});
  graph.add_program("main", assign(x, matmul(matmul(x, weights), weights) + 1));
  const Schedule schedule =
      tiled(DeviceKind::gpu, small_tiles, {{"pack_rows", 1}, {"pack_columns", 1}});
  Engine engine(graph, {.schedule = schedule, .profile = true});
  const auto launches = [&] {
    engine.run();
    Index count = 0;
    for (const RunProfile::Entry& entry : engine.profile().entries)
      count += entry.kind == RunProfile::Kind::kernel ? entry.calls : 0;
    return count;
  };
  const Index at_first = launches();
  BOOST_TEST(launches() == at_first - 2);
  engine.run();
  check_tensor(engine, x, Values(side * side, 21));

  const detail::Module module = module_of(plan_for_one_device(detail::dataflow_of(graph)));
  BOOST_TEST(generate(module, {}, schedule, true).notes.empty());
  BOOST_TEST(generate(module, {.spare_bytes = 8192}, schedule, true).notes.size() == 1);
}

BOOST_AUTO_TEST_CASE(a_cpu_packs_large_constants_if_there_is_room) {
  const auto packs = [](Index spare_bytes) {
    const auto formula = [](Graph& graph) {
      return matmul(graph.variable("x", f32, {32, 256}),
                    constant({256, 256}, std::vector<float>(std::size_t{256} * 256, 2)));
    };
    const detail::DeviceCode code =
        code_for(formula, {}, {.kind = DeviceKind::cpu, .spare_bytes = spare_bytes});
    return std::ranges::any_of(code.routines[0], &detail::Launch::runs_once);
  };
  BOOST_TEST(packs(1 << 30));
  BOOST_TEST(!packs(1 << 20));
}

BOOST_AUTO_TEST_CASE(gathered_factors) {
  for (const DeviceKind form : {DeviceKind::gpu, DeviceKind::cpu}) {
    check_under(gathered_products(), tiled(form, {{"fuse", 0}}));
  }
}

BOOST_AUTO_TEST_CASE(random_shapes_and_schedules) {
  const Index first = setting("TILEWRIGHT_TEST_SEED", 1);
  for (Index seed = first; seed < first + setting("TILEWRIGHT_TEST_COUNT", 2); ++seed) {
    Dice dice(seed);
    const DeviceKind form = seed % 4 == 0 ? DeviceKind::cpu : DeviceKind::gpu;
    const Schedule schedule = tiled(form, random_choices(dice));
    BOOST_TEST_CONTEXT("seed " << seed) { check_under(random_contractions(dice), schedule); }
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(tensor_cores, *needs_nvidia_gpu(80))

BOOST_AUTO_TEST_CASE(narrow_factors) {
  const Schedule schedule = tiled(DeviceKind::gpu);
  const Schedule before = std::exchange(base_options().schedule, schedule);
  Batch batch = narrow_products();
  batch.check({Backend::opencl});
  const Schedule taken = Engine(batch.graph, options_for(Backend::opencl)).schedule();
  base_options().schedule = before;
  BOOST_TEST(std::ranges::count_if(taken.kernels, [](const auto& kernel) {
               return kernel.second.contains("contraction") && kernel.second.at("contraction") == 2;
             }) == 2);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(contract_plans)

BOOST_AUTO_TEST_CASE(bias_and_activation_share_the_kernel) {
  for (const DType dtype : {f32, f16}) BOOST_TEST(code_for(layer(dtype)).kernels == 1);
  BOOST_TEST(code_for(layer(f32), {.form = DeviceKind::cpu}).kernels == 1);
}

BOOST_AUTO_TEST_CASE(tensor_cores_take_narrow_factors_alone) {
  BOOST_TEST(has_tensor_cores(code_for(layer(f16))));
  BOOST_TEST(has_tensor_cores(code_for(layer(bf16))));
  BOOST_TEST(!has_tensor_cores(code_for(layer(f32), {.all = {{"contraction", 2}}})));
  BOOST_TEST(!has_tensor_cores(code_for(layer(f16), {.all = {{"contraction", 1}}})));
  BOOST_TEST(code_for(layer(f16), {}, {}).source.find("asm") == std::string::npos);
}

BOOST_AUTO_TEST_CASE(ampere_s_copies_keep_to_ptx_7_0) {
  const detail::DeviceTraits ampere{.driver = detail::Driver::nvidia, .compute_capability = 80};
  const std::string source = code_for(layer(f32, 1001), {}, ampere).source;
  BOOST_TEST(source.find(", %2;") != std::string::npos);
  BOOST_TEST(source.find(", p; }") == std::string::npos);
}

BOOST_AUTO_TEST_CASE(a_long_depth_is_never_one_chain) {
  BOOST_TEST(
      code_for(layer(f32, 100000)).decisions.at("out").outcomes.at("depth_split").values.at(0) >
      12);
}

BOOST_AUTO_TEST_CASE(windows_are_never_copied) {
  const detail::DeviceCode code = code_for(
      [](Graph& graph) {
        return conv2d(graph.variable("x", f32, {64, 64, 56, 56}),
                      graph.variable("w", f32, {64, 64, 3, 3}), {.padding = {1, 1}});
      },
      {.all = {{"pack_rows", 1}, {"pack_columns", 1}}});
  for (const detail::Buffer& array : code.arrays) {
    BOOST_TEST(size_of(array.shape) <= 64 * 64 * 56 * 56);
  }
}

BOOST_AUTO_TEST_CASE(choices_that_cannot_apply) {
  const auto with = [](const Choices& choices) {
    return opencl_source(graph_of(layer(f32)), {.kernels = {{"out", choices}}});
  };
  CHECK_ERROR(with({{"contraction", 2}}), "out", "f16 or bf16");
  CHECK_ERROR(with({{"tile_rows", 96}}), "tile_rows 96", "powers of two");
  CHECK_ERROR(with({{"tile_rows", 4096}}), "tile_rows 4096", "too many work-items");
}

BOOST_AUTO_TEST_CASE(every_candidate_of_the_tuner_generates) {
  for (const DType dtype : {f32, f16}) {
    const std::vector<Choices> candidates = code_for(layer(dtype)).decisions.at("out").candidates;
    std::set<std::string> sources;
    for (const Choices& choices : candidates) {
      sources.insert(code_for(layer(dtype), {.all = choices}).source);
    }
    BOOST_TEST(sources.size() >= 8);
  }
}

BOOST_AUTO_TEST_SUITE_END()
