// Formulas that memory should limit, written the obvious way.
#include <fmt/core.h>

#include <algorithm>

#include "bench/cpu_loops.hpp"
#include "bench/harness/chunks.hpp"
#include "bench/harness/timing.hpp"
#include "bench/suites.hpp"

namespace bench {
namespace {

const Shape rows_shape = {65536, 4096}, square_shape = {16384, 16384};
const Shape images_shape = {256, 64, 112, 112};

Expected total(const std::vector<double>& terms) {
  Expected sum;
  for (const double term : terms) sum.add(term);
  return sum;
}

void softmax(Trial& trial) {
  const Tensor x = trial.input(trial.sized(rows_shape));
  const Tensor e = tw::exp(x - tw::max(x, {1}, true));
  const auto oracle = [&](const Shape& i) {
    std::vector<double> row = trial.read(x[i[0]]);
    for (double& value : row) value = std::exp(value);
    return row[i[1]] / total(row).value;
  };
  trial.peers_run("softmax");
  trial.measure(e / tw::sum(e, {1}, true), oracle, f32_rounding);
}

void layer_norm(Trial& trial) {
  const Tensor x = trial.input(trial.sized(rows_shape));
  const Tensor gain = trial.input({rows_shape[1]}), bias = trial.input({rows_shape[1]});
  const Tensor centred = x - tw::mean(x, {1}, true);
  const Tensor variance = tw::mean(centred * centred, {1}, true);
  const auto oracle = [&](const Shape& i) {
    const std::vector<double> row = trial.read(x[i[0]]);
    const Expected sums = total(row);
    const auto n = static_cast<double>(row.size());
    const double mean = sums.value / n,
                 deviation = std::sqrt(sums.squares / n - mean * mean + 1e-5);
    return (row[i[1]] - mean) / deviation * trial.at(gain, {i[1]}) + trial.at(bias, {i[1]});
  };
  trial.peers_run("layer_norm");
  trial.measure(centred / tw::sqrt(variance + 1e-5) * gain + bias, oracle, f32_rounding);
}

// Over every axis but one.
void sum_keeping(Trial& trial, const Shape& shape, int kept) {
  const Tensor x = trial.input(shape);
  tw::Axes axes;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (axis != kept) axes.push_back(axis);
  }
  const auto oracle = [&](const Shape& i) { return total(trial.read(x.index(kept, i[0]))); };
  trial.peers_run("sum_over", R"("axes": )" + text({axes.begin(), axes.end()}));
  trial.measure(tw::sum(x, axes), oracle, f32_rounding, 4);
}

// x = s x, then z = Σ a x. s has modulus 1, so that x keeps its size however often this runs.
template <class Number>
void update_and_sum(Trial& trial, tw::DType dtype, Index elements, Number factor) {
  const Shape shape = trial.sized({elements});
  const Tensor x = trial.input(shape, dtype), a = trial.input(shape, dtype);
  const Tensor s = trial.input({}, dtype), z = trial.output({}, dtype);
  trial.count_bytes(x);
  trial.peers_run("update_and_sum");
  trial.prepare(tw::assign(s, factor));
  tw::Engine& engine = trial.start({tw::assign(x, s * x), tw::assign(z, tw::sum(a * x))});

  const Tensor last = x[-1];
  const Number expected_last = factor * engine.item<Number>(last);
  engine.run();
  Expected real, imag;
  const auto add = [&](Index, Number p, Number q) {
    real.add(double{std::real(p)} * std::real(q) - double{std::imag(p)} * std::imag(q));
    imag.add(double{std::real(p)} * std::imag(q) + double{std::imag(p)} * std::real(q));
  };
  for_each_element<Number>(trial, add, a, x);
  const std::complex<double> error =
      engine.item<std::complex<double>>(z) - std::complex(real.value, imag.value);
  if (!(std::abs(error) <= f32_rounding * std::sqrt(real.squares + imag.squares)) ||
      !(std::abs(engine.item<Number>(last) - expected_last) <= f32_rounding)) {
    throw tw::Error("the update or its sum differs from plain loops");
  }
  trial.time();
}

void adam(Trial& trial) {
  constexpr float rate = 1e-3F, beta1 = 0.9F, beta2 = 0.999F, epsilon = 1e-8F;
  const Shape shape = trial.sized({1 << 26});
  const Tensor p = trial.input(shape), m = trial.input(shape), v = trial.input(shape);
  const Tensor g = trial.input(shape);
  trial.count_bytes(p, 3);
  trial.peers_run("adam");
  trial.prepare(tw::assign(v, tw::abs(v)));
  trial.start({tw::assign(m, beta1 * m + (1 - beta1) * g),
               tw::assign(v, beta2 * v + (1 - beta2) * g * g),
               tw::assign(p, p - rate * m / (tw::sqrt(v) + epsilon))});

  std::map<Shape, std::array<float, 3>> after;
  for (const Shape& i : trial.sample_indices(shape, 16)) {
    const auto at = [&](const Tensor& variable) {
      return static_cast<float>(trial.at(variable, i));
    };
    const float new_m = beta1 * at(m) + (1 - beta1) * at(g);
    const float new_v = beta2 * at(v) + (1 - beta2) * at(g) * at(g);
    after[i] = {at(p) - rate * new_m / (std::sqrt(new_v) + epsilon), new_m, new_v};
  }
  trial.engine().run();
  for (std::size_t which = 0; const Tensor& variable : {p, m, v}) {
    trial.check(variable, [&](const Shape& i) { return after.at(i)[which]; }, same_bits, 16);
    ++which;
  }
  trial.time();
}

void narrow_add(Trial& trial, tw::DType dtype, double rounding) {
  const Shape shape = trial.sized({1 << 28});
  const Tensor a = trial.input(shape, dtype), b = trial.input(shape, dtype);
  trial.peers_run("add");
  trial.measure(a + b, [&](const Shape& i) { return trial.at(a, i) + trial.at(b, i); }, rounding);
}

void permute(Trial& trial, const Shape& shape, const tw::Axes& axes) {
  const Tensor x = trial.input(shape);
  const auto oracle = [&](const Shape& i) {
    Shape source(i.size());
    for (std::size_t axis = 0; axis < i.size(); ++axis) source[axes[axis]] = i[axis];
    return trial.at(x, source);
  };
  trial.peers_run("permute", R"("axes": )" + text({axes.begin(), axes.end()}));
  trial.measure(x.permute(axes), oracle, same_bits, 64);
  if (!trial.on_cpu() || shape.size() != 2) return;
  const std::vector<float> matrix = trial.engine().read<float>(x);
  std::vector<float> out(matrix.size());
  trial.record.peers[cpu::peer] = median_seconds([&] { cpu::transpose(matrix, shape[1], out); });
  if (out != trial.engine().read<float>(x.transpose())) throw tw::Error("the C++ peer differs");
}

void argmax(Trial& trial) {
  const Tensor x = trial.input(trial.sized({1 << 28}));
  const auto oracle = [&](const Shape&) {
    float best = -INFINITY;
    Index winner = 0;
    const auto challenge = [&](Index position, float value) {
      if (value > best) std::tie(best, winner) = std::pair(value, position);
    };
    for_each_element<float>(trial, challenge, x);
    return static_cast<double>(winner);
  };
  trial.peers_run("argmax");
  trial.measure(tw::argmax(x, 0), oracle, same_bits);
}

void odd_add(Trial& trial) {
  const Index size = trial.sized({1 << 28})[0] | 13;
  const Tensor a = trial.input({size + 1}), b = trial.input({size + 3});
  const auto oracle = [&](const Shape& i) {
    return static_cast<float>(trial.at(a, {i[0] + 1}) + trial.at(b, {i[0] + 3}));
  };
  trial.peers_run("odd_add");
  trial.measure(a.slice(0, {1}) + b.slice(0, {3}), oracle, same_bits);
}

void gather(Trial& trial) {
  const Shape shape = trial.sized({1 << 20, 256});
  const Tensor table = trial.input(shape), rows = trial.input({shape[0]}, tw::i32);
  const Tensor fractions = tw::uniform(tw::f32, {shape[0]}, trial.setup().conditions.seed);
  trial.prepare(tw::assign(rows, tw::cast(fractions * shape[0], tw::i32) % shape[0]));
  const auto oracle = [&](const Shape& i) {
    return trial.at(table, {static_cast<Index>(trial.at(rows, {i[0]})), i[1]});
  };
  trial.peers_run("gather");
  trial.measure(tw::take(table, rows), oracle, same_bits);
}

}  // namespace

Cases memory_cases() {
  return {
      {"fused/softmax", softmax},
      {"fused/layer-norm", layer_norm},
      {"fused/row-sums", [](Trial& t) { sum_keeping(t, t.sized(square_shape, 2), 0); }},
      {"fused/column-sums", [](Trial& t) { sum_keeping(t, t.sized(square_shape, 2), 1); }},
      {"fused/update-and-sum", [](Trial& t) { update_and_sum(t, tw::f32, 1 << 28, -1.0F); }},
      {"fused/update-and-sum-c64",
       [](Trial& t) { update_and_sum(t, tw::c64, 1 << 27, std::complex(0.6F, 0.8F)); }},
      {"fused/adam", adam},
      {"fused/add-f16", [](Trial& t) { narrow_add(t, tw::f16, 0x1p-11); }},
      {"fused/add-bf16", [](Trial& t) { narrow_add(t, tw::bf16, 0x1p-8); }},
      {"access/transpose", [](Trial& t) { permute(t, t.sized(square_shape, 2), {1, 0}); }},
      {"access/nchw-to-nhwc", [](Trial& t) { permute(t, t.sized(images_shape), {0, 2, 3, 1}); }},
      {"access/channel-sums", [](Trial& t) { sum_keeping(t, t.sized(images_shape), 1); }},
      {"access/argmax", argmax},
      {"access/odd-add", odd_add},
      {"access/gather", gather},
      {"odd-transpose",
       [](Trial& t) { permute(t, t.sized({70001, 2999}, 1, {11003, 2999}), {1, 0}); }},
  };
}

}  // namespace bench
