// Matrix products. CLBlast and OpenBLAS run beside the square f32 ones where they are installed.
#include <fmt/core.h>

#include "bench/harness/raw_device.hpp"
#include "bench/suites.hpp"

namespace bench {
namespace {

struct Product {
  Gemm gemm;
  Index batch = 1;
  tw::DType dtype = tw::f32;
  bool with_bias_and_relu = false, with_libraries = false;
};

void race_libraries(Trial& trial, const Gemm& gemm, const Tensor& a, const Tensor& b,
                    const Oracle& oracle) {
  const std::vector<float> host_a = trial.engine().read<float>(a);
  const std::vector<float> host_b = trial.engine().read<float>(b);
  const std::optional<GemmResult> result =
      trial.on_cpu() ? openblas(gemm, host_a, host_b)
                     : trial.setup().raw_device->clblast(gemm, host_a, host_b);
  if (!result) return;
  for (const Shape& index : trial.sample_indices({gemm.m, gemm.n}, 8)) {
    const Expected expected = oracle(index);
    const double error = result->c[index[0] * gemm.n + index[1]] - expected.value;
    if (!(std::abs(error) <= f32_rounding * std::sqrt(expected.squares))) {
      throw tw::Error(result->peer + " differs from plain loops");
    }
  }
  trial.record.peers[result->peer] = result->seconds;
}

void multiply(Trial& trial, const Product& product) {
  const Gemm& gemm = product.gemm;
  const auto stored = [&](Index rows, Index columns, bool transposed) {
    Shape shape = transposed ? Shape{columns, rows} : Shape{rows, columns};
    if (product.batch > 1) shape.insert(shape.begin(), product.batch);
    return trial.input(shape, product.dtype);
  };
  const Tensor a = stored(gemm.m, gemm.k, gemm.a_transposed);
  const Tensor b = stored(gemm.k, gemm.n, gemm.b_transposed);
  const auto used = [](const Tensor& x, bool transposed) {
    return !transposed ? x : x.ndim() == 2 ? x.transpose() : x.permute({0, 2, 1});
  };
  Tensor bias, c = tw::matmul(used(a, gemm.a_transposed), used(b, gemm.b_transposed));
  if (product.with_bias_and_relu) {
    bias = trial.input({gemm.n}, product.dtype);
    c = tw::maximum(c + bias, 0);
  }

  const auto oracle = [&](const Shape& i) {
    const auto line = [&](const Tensor& x, int axis, Index position) {
      return trial.read((product.batch > 1 ? x[i[0]] : x).index(axis, position));
    };
    const std::vector<double> row = line(a, gemm.a_transposed ? 1 : 0, i.end()[-2]);
    const std::vector<double> column = line(b, gemm.b_transposed ? 0 : 1, i.back());
    Expected sum;
    for (std::size_t k = 0; k < row.size(); ++k) sum.add(row[k] * column[k]);
    if (product.with_bias_and_relu)
      sum.value = std::max(sum.value + trial.at(bias, {i.back()}), 0.0);
    return sum;
  };
  trial.record.unit = Unit::teraflops;
  trial.record.work = 2 * static_cast<double>(product.batch * gemm.m * gemm.n * gemm.k);
  if (product.dtype != tw::i8) {  // the peers' products of bytes would wrap
    trial.peers_run("matmul", fmt::format(R"("a_transposed": {}, "b_transposed": {})",
                                          gemm.a_transposed, gemm.b_transposed));
  }
  const bool is_narrow = product.dtype == tw::f16 || product.dtype == tw::bf16;
  trial.measure(c, oracle, is_narrow ? 0x1p-6 : f32_rounding, 8);
  if (product.with_libraries) race_libraries(trial, gemm, a, b, oracle);
}

Case square(const char* name, const Product& product) {
  return {name, [product](Trial& trial) {
            const Shape size = trial.sized({4096, 4096, 4096}, 3, {1536, 1536, 1536});
            Product sized = product;
            sized.gemm = {size[0], size[1], size[2]};
            multiply(trial, sized);
          }};
}

// A batch shrinks or grows by its count, and a single product by its three sides.
Case awkward(const std::string& name, const Gemm& gemm, Index batch = 1) {
  return {"shapes/" + name, [=](Trial& trial) {
            const Shape sides = {gemm.m, gemm.n, gemm.k};
            const Shape size = batch > 1 ? sides : trial.sized(sides, 3);
            multiply(trial, {{size[0], size[1], size[2], gemm.a_transposed, gemm.b_transposed},
                             batch > 1 ? trial.sized({batch})[0] : 1});
          }};
}

// Tokens by weights, which lie as PyTorch keeps them.
Case layer_product(const std::string& name, const Shape& sides, tw::DType dtype = tw::f16) {
  return {"products/" + name, [=](Trial& trial) {
            const Shape size = trial.sized(sides, 3, {sides[0] / 8, sides[1] / 8, sides[2] / 8});
            multiply(trial, {{size[0], size[1], size[2], false, true}, 1, dtype});
          }};
}

}  // namespace

Cases layer_product_cases() {
  return {layer_product("f16-8192", {8192, 8192, 8192}),
          layer_product("bf16-8192", {8192, 8192, 8192}, tw::bf16),
          layer_product("f64-4096", {4096, 4096, 4096}, tw::f64),
          layer_product("i8-4096", {4096, 4096, 4096}, tw::i8),
          layer_product("bert-heads", {16384, 768, 768}),
          layer_product("bert-up", {16384, 3072, 768}),
          layer_product("bert-down", {16384, 768, 3072}),
          layer_product("7b-heads", {2048, 4096, 4096}),
          layer_product("7b-up", {2048, 11008, 4096}),
          layer_product("7b-down", {2048, 4096, 11008})};
}

Cases matmul_cases() {
  return {square("matmul", {.with_libraries = true}),
          square("matmul-bias-relu", {.with_bias_and_relu = true}),
          square("matmul-f16", {.dtype = tw::f16}),
          square("matmul-bf16", {.dtype = tw::bf16}),
          awkward("nn", {2048, 2048, 2048}),
          awkward("nt", {2048, 2048, 2048, false, true}),
          awkward("tn", {2048, 2048, 2048, true, false}),
          awkward("tt", {2048, 2048, 2048, true, true}),
          awkward("primes", {3001, 2003, 1511}),
          awkward("tall", {65536, 64, 1024}),
          awkward("shallow", {8192, 8192, 64}),
          awkward("matrix-vector", {16384, 1, 16384}),
          awkward("vector-matrix", {1, 16384, 16384}),
          awkward("long-reduction", {64, 64, 262144, false, true}),
          awkward("small-batches", {32, 32, 32}, 16384),
          awkward("attention-scores", {512, 512, 64, false, true}, 256)};
}

}  // namespace bench
