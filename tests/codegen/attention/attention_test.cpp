// Attention as one kernel, against the reference, which computes every score and weight.
#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <string>
#include <vector>

#include "codegen/driver.hpp"
#include "codegen/launches/memory_plan.hpp"
#include "codegen/passes/quirks.hpp"
#include "codegen/shard_module.hpp"
#include "mapping/devices/places.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/model/modelled_gpu.hpp"
#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// From the scores and the values to the result.
using Mixer = std::function<Tensor(const Tensor&, const Tensor&)>;

Tensor row_max(const Tensor& x) { return max(x, {-1}, true); }
Tensor row_sum(const Tensor& x) { return sum(x, {-1}, true); }
Tensor shifted_exp(const Tensor& x) { return exp(x - row_max(x)); }
Tensor is_even_key(const Tensor& s) { return equal(iota({s.shape().back()}, 0) % 2, 0); }

const std::vector<Mixer>& softmax_spellings() {
  using T = const Tensor&;
  static const std::vector<Mixer> all = {
      [](T s, T v) { return matmul(softmax(s), v); },
      [](T s, T v) { return matmul(where(isnan(softmax(s)), 0, softmax(s)), v); },
      [](T s, T v) { return matmul(shifted_exp(s), v) / row_sum(shifted_exp(s)); },
      [](T s, T v) { return matmul(shifted_exp(s) * (1 / row_sum(shifted_exp(s))), v); },
      [](T s, T v) { return matmul(exp(s - row_max(s) - log(row_sum(shifted_exp(s)))), v); },
      [](T s, T v) { return matmul(where(s > -infinity, softmax(s), 0), v); },
      [](T s, T v) { return matmul(softmax(s) * cast(is_even_key(s), s.dtype()) * 2, v); },
      [](T s, T v) { return matmul(softmax(tanh(s / 4) * 4), v); },
      [](T s, T v) {
        const Tensor e = exp2((s - row_max(s)) * std::numbers::log2e);
        return matmul(e / row_sum(e), v);
      },
      [](T s, T v) {
        const Tensor e = exp(s - where(row_max(s) > -infinity, row_max(s), 0));
        return matmul(e / maximum(row_sum(e), 1e-3), v);
      },
      [](T s, T v) {
        const Tensor e = where(is_even_key(s), shifted_exp(s), 0);
        return matmul(e / (row_sum(e) + 0.5), v);
      },
      [](T s, T v) {
        const Tensor rows = softmax(s.reshape({-1, s.shape().back()}));
        return matmul(rows.reshape(s.shape()), v);
      },
      [](T s, T v) {
        const Tensor turned = softmax(s.permute({0, 1, 3, 2}), 2);
        return einsum("bhkq,bhkc->bhqc", {turned, v});
      },
      [](T s, T v) { return matmul(exp(s) / row_sum(exp(s)), v); },
  };
  return all;
}

enum class Masking {
  none,
  causal,
  padding,
  bias,
  whole_rows,
  finite_whole_rows,
  faulty,
  looked_up,
  count,  // of those that are drawn
  window
};

struct Heads {
  Index batch = 1, heads = 2, group = 1, queries = 40, keys = 50, depth = 16, columns = 16;
  DType dtype = f32;
  Masking masking = Masking::none;
  std::size_t spelling = 0;
  bool is_strided = false;  // as slices of [batch, token, head, width], with the heads joined again
  double scale = 0.5;
  Index margin = 3;  // before those slices
};

class AttentionGraph {
 public:
  explicit AttentionGraph(const Heads& heads, const Mixer& mixer = nullptr) : heads_(heads) {
    const Tensor q = operand("q", heads.heads * heads.group, heads.queries, heads.depth);
    const Tensor k = shared(operand("k", heads.heads, heads.keys, heads.depth));
    const Tensor v = shared(operand("v", heads.heads, heads.keys, heads.columns));
    const Tensor scores = masked(matmul(q, k.permute({0, 1, 3, 2})) * heads.scale);
    Tensor result = (mixer ? mixer : softmax_spellings()[heads.spelling])(scores, v);
    if (heads.is_strided)
      result = result.permute({0, 2, 1, 3}).reshape({heads.batch, heads.queries, -1});
    graph.add_program("main", assign(graph.variable("out", heads.dtype, result.shape()), result));
  }

  [[nodiscard]] Arrays arrays() const {
    Dice dice(heads_.queries + heads_.keys);
    Arrays all = {{"out", Values(graph.find("out").size())}};
    for (const Tensor& x : inputs_) all[x.name()] = dice.smooth_data(x.dtype(), x.size());
    return all;
  }

  Graph graph;

 private:
  Tensor input(const std::string& name, const Shape& shape) {
    return inputs_.emplace_back(graph.variable(name, heads_.dtype, shape));
  }

  Tensor operand(const std::string& name, Index heads, Index tokens, Index width) {
    if (!heads_.is_strided) return input(name, {heads_.batch, heads, tokens, width});
    const Tensor wider = input(name, {heads_.batch, tokens, heads * width + heads_.margin});
    return wider.slice(2, {heads_.margin, heads * width + heads_.margin})
        .reshape({heads_.batch, tokens, heads, width})
        .permute({0, 2, 1, 3});
  }

  [[nodiscard]] Tensor shared(const Tensor& x) const {
    const Shape& shape = x.shape();
    return x.expand_dims(2)
        .broadcast_to({shape[0], shape[1], heads_.group, shape[2], shape[3]})
        .reshape({shape[0], -1, shape[2], shape[3]});
  }

  Tensor masked(const Tensor& scores) {
    const Tensor query = iota({heads_.queries, 1}, 0), key = iota({heads_.keys}, 0);
    switch (heads_.masking) {
      case Masking::causal:
        return where(key <= query + std::max<Index>(heads_.keys - heads_.queries, 0), scores,
                     -infinity);
      case Masking::window:
        return where((key > query + 200) | (key + 70 < query), -10000, scores);
      case Masking::padding: {
        const Tensor lengths = (input("lengths", {heads_.batch, 1, 1, 1}) + 1) * (heads_.keys / 2);
        return scores + cast(where(key <= lengths, 0.0, -infinity), heads_.dtype);
      }
      case Masking::bias:
        return scores + input("bias", {scores.shape()[1], heads_.queries, heads_.keys});
      case Masking::whole_rows:
        return where((query % 3 > 0) & (key >= query), scores, -infinity);
      case Masking::finite_whole_rows:
        return where(query % 3 > 0, scores, -60000);
      case Masking::faulty:
        return where(equal(key, query) & (query % 4 < 2),
                     cast(where(query % 4 < 1, not_a_number, infinity), heads_.dtype), scores);
      case Masking::looked_up: {
        const Tensor distance =
            cast(abs(input("spread", {heads_.keys})) * 3, i64) + (key + query) % 5;
        return scores + take(input("table", {9}), distance);
      }
      default:
        return scores;
    }
  }

  Heads heads_;
  std::vector<Tensor> inputs_;
};

detail::DeviceCode attention_code(const Graph& graph, const Schedule& schedule = {},
                                  const detail::DeviceTraits& device = {}) {
  return detail::generate(
      detail::module_of(detail::plan_for_one_device(detail::dataflow_of(graph))), device, schedule,
      true);
}

bool is_fused(const detail::DeviceCode& code) {
  return std::ranges::any_of(code.decisions, [](const auto& decision) {
    return decision.second.outcomes.contains("tile_keys");
  });
}

void check_heads(const Heads& heads, DeviceKind form, Schedule::Choices choices = {},
                 GpuRunner runner = run_on_opencl) {
  const AttentionGraph attention(heads);
  choices.emplace("attention", 1);
  const Schedule schedule{.form = form, .all = choices};
  const double tolerance = heads.dtype == f64   ? 1e-12
                           : heads.dtype == f32 ? 2e-5 * std::max(heads.scale, 1.0)
                           : heads.dtype == f16 ? 8e-3
                                                : 6e-2;
  BOOST_TEST_CONTEXT(schedule.json()
                     << "spelling " << heads.spelling << ", masking "
                     << static_cast<int>(heads.masking) << ", "
                     << text(Shape{heads.batch, heads.heads, heads.group, heads.queries, heads.keys,
                                   heads.depth, heads.columns})) {
    const GpuRun run = runner(attention.graph, schedule, attention.arrays());
    BOOST_TEST(run.took("attention", choices.at("attention")));
    check_values(run.arrays.at("out"),
                 run_on_reference(attention.graph, attention.arrays()).at("out"), tolerance);
  }
}

Heads random_heads(Dice& dice) {
  return {.batch = dice.between(1, 2),
          .heads = dice.between(1, 2),
          .group = dice.pick<Index>({1, 1, 3}),
          .queries = dice.one_in(4) ? 1 : dice.between(2, 70),
          .keys = dice.between(5, 150),
          .depth = dice.one_in(2) ? 32 : dice.between(5, 20),
          .columns = dice.one_in(2) ? 64 : dice.between(2, 20),
          .dtype = dice.pick({f32, f32, f32, f16, bf16, f64}),
          .masking = static_cast<Masking>(dice.below(static_cast<Index>(Masking::count))),
          .spelling = static_cast<std::size_t>(dice.below(std::ssize(softmax_spellings()))),
          .is_strided = dice.one_in(2)};
}

void check_on_tensor_cores(GpuRunner runner, Index count) {
  for_each_seed(count, [&](Index seed) {
    Dice dice(seed);
    Heads heads = random_heads(dice);
    heads.queries = dice.between(2, 150);
    heads.keys = dice.between(5, 300);
    heads.depth = dice.pick({16, 48, 64, 64, 128});
    heads.columns = dice.pick({13, 40, 64, 64, 128});
    heads.dtype = dice.pick({f16, f16, bf16});
    heads.margin = dice.pick({3, 8});
    heads.scale = 0.125;
    if (heads.spelling == 10) heads.spelling = 0;  // tensor cores take no gate on the total
    check_heads(heads, DeviceKind::gpu,
                {{"attention", 2 + seed % 2},
                 {"tile_queries", dice.pick<Index>({16, 64, 128})},
                 {"tile_keys", dice.pick<Index>({16, 64, 128})},
                 {"key_split", dice.pick<Index>({1, 1, 3})}},
                runner);
  });
}

// Some tiles of keys lie clear of the mask's edge, and two warpgroups take turns.
void check_long_rows(GpuRunner runner) {
  for (const Masking masking : {Masking::causal, Masking::window}) {
    check_heads({.heads = 1,
                 .queries = 130,
                 .keys = 330,
                 .depth = 64,
                 .columns = 64,
                 .dtype = f16,
                 .masking = masking,
                 .scale = 0.125},
                DeviceKind::gpu,
                {{"attention", 3},
                 {"tile_queries", 128},
                 {"tile_keys", 64},
                 {"key_split", masking == Masking::window ? 2 : 1}},
                runner);
  }
}

// The last group to end joins the splits, so there is one launch.
void check_decoding(GpuRunner runner, Index count) {
  for_each_seed(count, [&](Index seed) {
    Dice dice(seed);
    Heads heads = random_heads(dice);
    heads.queries = dice.between(1, 2);
    heads.keys = dice.between(40, 150);
    const Schedule::Choices choices{
        {"attention", 1}, {"tile_keys", 16}, {"key_split", dice.between(2, 7)}};
    BOOST_TEST(
        hopper_code(AttentionGraph(heads).graph, {.all = choices}).source.find("arrives_last") !=
        std::string::npos);
    check_heads(heads, DeviceKind::gpu, choices, runner);
  });
}

}  // namespace

BOOST_AUTO_TEST_SUITE(tensor_cores)

BOOST_AUTO_TEST_CASE(few_queries_in_one_launch, *needs_nvidia_gpu(90, 90)) {
  check_decoding(run_on_opencl, 12);
}

BOOST_AUTO_TEST_CASE(long_rows, *needs_nvidia_gpu(90, 90)) { check_long_rows(run_on_opencl); }

BOOST_AUTO_TEST_CASE(random_attention, *needs_nvidia_gpu(90, 90)) {
  check_on_tensor_cores(run_on_opencl, 12);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(few_queries_in_one_launch_on_the_model) { check_decoding(run_on_model, 4); }

BOOST_AUTO_TEST_CASE(random_attention_on_the_model) { check_on_tensor_cores(run_on_model, 2); }

BOOST_AUTO_TEST_CASE(long_rows_on_the_model) { check_long_rows(run_on_model); }

BOOST_AUTO_TEST_CASE(attention_keeps_its_sums_in_registers) {
  const AttentionGraph attention({.heads = 32,
                                  .queries = 1024,
                                  .keys = 1024,
                                  .depth = 64,
                                  .columns = 64,
                                  .dtype = f16,
                                  .masking = Masking::causal});
  check_assembly(hopper_code(attention.graph, {.all = {{"attention", 3}}}).source,
                 "HGMMA.64x64x16");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(attention_kernels)

BOOST_AUTO_TEST_CASE(random_shapes_masks_and_strides) {
  const Index first = setting("TILEWRIGHT_TEST_SEED", 1);
  for (Index seed = first; seed < first + setting("TILEWRIGHT_ATTENTION_COUNT", 6); ++seed) {
    Dice dice(seed);
    const Heads heads = random_heads(dice);
    BOOST_TEST_CONTEXT("seed " << seed) {
      check_heads(heads, seed % 2 == 0 ? DeviceKind::cpu : DeviceKind::gpu,
                  {{"tile_queries", dice.pick<Index>({4, 16, 64})},
                   {"tile_keys", dice.pick<Index>({8, 32, 64})},
                   {"key_split", dice.pick<Index>({1, 1, 3})}});
    }
  }
}

BOOST_AUTO_TEST_CASE(a_row_that_is_masked_whole) {
  const Schedule::Choices small = {{"tile_queries", 8}, {"tile_keys", 16}, {"key_split", 1}};
  check_heads({.masking = Masking::whole_rows}, DeviceKind::cpu, small);                 // NaN
  check_heads({.masking = Masking::whole_rows, .spelling = 1}, DeviceKind::gpu, small);  // zero
  // Weights that a mask has chosen: NaN if it keeps any, and zero if it keeps none.
  check_heads({.masking = Masking::whole_rows, .spelling = 10}, DeviceKind::cpu, small);
  check_heads({.masking = Masking::whole_rows, .spelling = 5}, DeviceKind::cpu,
              {{"tile_keys", 16}, {"key_split", 2}});
}

BOOST_AUTO_TEST_CASE(scores_whose_exponentials_would_overflow) {
  for (const DeviceKind form : {DeviceKind::cpu, DeviceKind::gpu}) {
    check_heads({.queries = 8, .masking = Masking::causal, .scale = 300}, form,
                {{"tile_keys", 8}, {"key_split", form == DeviceKind::cpu ? 2 : 1}});
  }
}

BOOST_AUTO_TEST_CASE(a_score_that_is_not_finite_spoils_its_row_alone) {
  check_heads({.masking = Masking::faulty}, DeviceKind::cpu, {{"tile_keys", 16}, {"key_split", 2}});
}

BOOST_AUTO_TEST_CASE(keys_and_values_in_pages) {
  Graph graph;
  const Tensor q = graph.variable("q", f32, {11, 8}),
               pool = graph.variable("pool", f32, {6, 5, 12});
  const Tensor pages = graph.variable("pages", i32, {4}), out = graph.variable("out", f32, {11, 4});
  const Tensor cache = take(pool, pages).reshape({20, 12});
  const Tensor scores = matmul(q, cache.slice(1, {0, 8}).transpose());
  const Tensor weights = softmax(where(iota({20}, 0) < 7, scores, -infinity));
  graph.add_program("main", assign(out, matmul(weights, cache.slice(1, {8, 12}))));
  std::vector<Values> results;
  const Schedule::Choices choices = {{"attention", 1}, {"tile_keys", 8}, {"key_split", 1}};
  for (const Options& options : {Options{.backend = Backend::reference},
                                 Options{.schedule = {.form = DeviceKind::cpu, .all = choices}},
                                 Options{.schedule = {.form = DeviceKind::gpu, .all = choices}}}) {
    Engine engine(graph, options);
    Dice dice(1);
    for (const Tensor& input : {q, pool}) write(engine, input, dice.smooth_data(f32, input.size()));
    write(engine, pages, {5, 0, 3, 1});
    engine.run();
    results.push_back(read(engine, out));
    check_values(results.back(), results.front(), 1e-5);
    write(engine, pages, {5, 0, 3, 6});  // in a page that is masked
    BOOST_CHECK_THROW(engine.run(), Error);
  }
  BOOST_TEST(is_fused(attention_code(graph)));
}

BOOST_AUTO_TEST_CASE(a_bias_from_a_table) {
  check_heads({.queries = 13, .masking = Masking::looked_up}, DeviceKind::cpu);
}

BOOST_AUTO_TEST_CASE(the_result_may_replace_the_keys) {
  Graph graph;
  const Tensor k = graph.variable("k", f32, {90, 8}), x = graph.variable("x", f32, {90, 8});
  graph.add_program("main", assign(k, matmul(softmax(matmul(x, k.transpose())), x)));
  const auto results = [&](Backend backend) {
    Options options = options_for(backend);
    options.schedule.all = {{"attention", 1}, {"tile_queries", 16}, {"key_split", 1}};
    Engine engine(graph, options);
    Dice dice(1);
    for (const Tensor& input : {k, x}) write(engine, input, dice.smooth_data(f32, input.size()));
    engine.run();
    return read(engine, k);
  };
  BOOST_TEST(is_fused(attention_code(graph)));
  check_values(results(Backend::opencl), results(Backend::reference), 1e-5);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(attention_plans)

BOOST_AUTO_TEST_CASE(every_spelling_is_one_kernel_in_linear_memory) {
  constexpr Index length = 1 << 15;
  for (std::size_t spelling = 0; spelling < softmax_spellings().size(); ++spelling) {
    const AttentionGraph attention({.group = 2,
                                    .queries = length,
                                    .keys = length,
                                    .columns = 7,
                                    .dtype = spelling % 2 == 0 ? f16 : f32,
                                    .masking = Masking::causal,
                                    .spelling = spelling,
                                    .is_strided = spelling % 3 != 0});
    const detail::DeviceCode code = attention_code(attention.graph);
    BOOST_TEST_INFO_SCOPE("spelling " << spelling);
    BOOST_TEST(is_fused(code));
    for (const detail::Launch& launch : code.routines[0]) {
      for (const int array : launch.arrays)
        BOOST_TEST(size_of(code.arrays[array].shape) < 100 * length);
    }
  }
}

BOOST_AUTO_TEST_CASE(what_is_not_a_softmax_stays_apart) {
  using T = const Tensor&;
  for (const Mixer& mixer : std::vector<Mixer>{
           [](T s, T v) { return matmul(softmax(s) + 0.01, v); },
           [](T s, T v) { return matmul(softmax(s, 2), v); },
           [](T s, T v) { return matmul(softmax(s) * softmax(s), v); },
           [](T s, T v) { return matmul(shifted_exp(s) / row_sum(exp(s * 2 - row_max(s))), v); },
           [](T s, T v) { return matmul(exp(row_max(s) - s), v); },
           [](T s, T v) { return matmul(s / (1 + exp(-s)), v); },
           [](T s, T v) { return matmul(where(is_even_key(s), exp(s), 0), v); },
           [](T s, T v) { return matmul(softmax(s), v) + sum(s); },
       }) {
    BOOST_TEST(!is_fused(attention_code(AttentionGraph({.keys = 40}, mixer).graph)));
  }
}

BOOST_AUTO_TEST_CASE(each_gpu_gets_its_best_form) {
  const auto form = [](int compute_capability, Heads heads) {
    heads.heads = 64;
    heads.columns = heads.depth;
    const detail::DeviceTraits device = detail::with_unreported_memory(
        {.driver = detail::Driver::nvidia, .compute_capability = compute_capability});
    const detail::DeviceCode code = attention_code(AttentionGraph(heads).graph, {}, device);
    return code.decisions.at("out").outcomes.at("attention").values.at(0);
  };
  BOOST_TEST(form(90, {.queries = 1024, .keys = 1024, .depth = 128, .dtype = f16}) == 3);
  BOOST_TEST(form(80, {.queries = 1024, .keys = 1024, .depth = 64, .dtype = bf16}) == 2);
  BOOST_TEST(form(90, {.queries = 1024, .keys = 1024, .depth = 128, .dtype = f32}) == 1);
  BOOST_TEST(form(90, {.queries = 1, .keys = 1024, .depth = 128, .dtype = f16}) == 1);
  // Heads too wide for the fused form leave tensor cores to separate products, while scores fit.
  BOOST_TEST(form(90, {.queries = 1024, .keys = 1024, .depth = 160, .dtype = f16}) == 0);
  BOOST_TEST(form(90, {.queries = 1 << 15, .keys = 1 << 15, .depth = 160, .dtype = f16}) == 1);
}

BOOST_AUTO_TEST_SUITE_END()
