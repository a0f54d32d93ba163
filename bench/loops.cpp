// Loops inside a kernel: running totals, tridiagonal solves and sparse products.
#include <fmt/core.h>

#include <array>
#include <random>

#include "bench/suites.hpp"

namespace bench {
namespace {

void running_total(Trial& trial, const Shape& shape, int axis) {
  const Tensor x = trial.input(shape);
  trial.peers_run("cumsum", fmt::format(R"("axis": {})", axis));
  const auto oracle = [&](const Shape& index) {
    Shape origin = index, extents(index.size(), 1);
    origin[axis] = 0;
    extents[axis] = index[axis] + 1;
    Expected sum;
    for (const double term : trial.read(window(x, origin, extents))) sum.add(term);
    return sum;
  };
  trial.measure(tw::cumsum(x, axis), oracle, f32_rounding, 3);
}

Shape drawn_matrix(Trial& trial) {
  const Index rows = trial.draw(4000, 40'000);
  return trial.sized({rows, (Index{1} << 28) / rows}, 2);
}

Shape drawn_cube(Trial& trial) { return trial.sized(Shape(3, trial.draw(384, 640)), 3); }

// With a matrix for each line, or one for all.
void tridiagonal(Trial& trial, int axis, bool shares_matrix) {
  const Shape shape = drawn_cube(trial);
  Shape of_matrix = shares_matrix ? Shape(3, 1) : shape;
  of_matrix[axis] = shape[axis];
  const std::array rows{trial.input(shape), trial.input(of_matrix), trial.input(of_matrix),
                        trial.input(of_matrix)};
  const auto oracle = [&](const Shape& index) {
    const auto line = [&](const Tensor& x) {
      Shape origin = x.shape() == shape ? index : Shape(3), extents(3, 1);
      origin[axis] = 0;
      extents[axis] = shape[axis];
      return trial.read(window(x, origin, extents));
    };
    std::vector<double> right = line(rows[0]), diagonal = line(rows[2]);
    const std::vector<double> lower = line(rows[1]), upper = line(rows[3]);
    for (double& entry : diagonal) entry += 4;
    for (std::size_t row = 1; row < right.size(); ++row) {
      diagonal[row] -= lower[row] / diagonal[row - 1] * upper[row - 1];
      right[row] -= lower[row] / diagonal[row - 1] * right[row - 1];
    }
    double solution = 0;
    for (Index row = shape[axis]; row-- > index[axis];)
      solution = (right[row] - upper[row] * solution) / diagonal[row];
    return Expected(solution);
  };
  trial.measure(tw::solve_tridiagonal(rows[1], rows[2] + 4, rows[3], rows[0], axis), oracle,
                f32_rounding, 8);
}

struct Pattern {
  std::vector<int> starts = {0}, columns = {};

  void end_row() { starts.push_back(static_cast<int>(columns.size())); }
};

void sparse_product(Trial& trial, const Pattern& pattern) {
  const Index rows = std::ssize(pattern.starts) - 1;
  const Tensor x = trial.input({rows});
  const Tensor starts = trial.graph.variable("starts", tw::i32, {rows + 1});
  const Tensor columns = trial.graph.variable("columns", tw::i32, {std::ssize(pattern.columns)});
  const Tensor entries = trial.graph.variable("entries", tw::f32, columns.shape());
  for (const Tensor& part : {starts, columns, entries}) trial.count_bytes(part);
  trial.prepare(tw::assign(entries, tw::uniform(tw::f32, entries.shape(), 1)));

  const auto has_more = [&](const tw::Tensors& state) { return state[0] < starts.slice(0, {1}); };
  const auto add_next = [&](const tw::Tensors& state) {
    const Tensor& at = state[0];
    return tw::Tensors{at + 1,
                       state[1] + tw::take(entries, at) * tw::take(x, tw::take(columns, at))};
  };
  const Tensor y = trial.output({rows}, tw::f32);
  tw::Engine& engine = trial.start(
      tw::assign(y, tw::iterate({starts.slice(0, {0, -1}), 0.0}, has_more, add_next, rows)[1]));
  engine.write(starts, pattern.starts);
  engine.write(columns, pattern.columns);
  engine.run();
  const auto oracle = [&](const Shape& row) {
    Expected sum;
    for (int at = pattern.starts[row[0]]; at < pattern.starts[row[0] + 1]; ++at)
      sum.add(trial.at(entries, {at}) * trial.at(x, {pattern.columns[at]}));
    return sum;
  };
  trial.check(y, oracle, f32_rounding);
  trial.time();
}

void laplacian(Trial& trial) {
  const auto side = static_cast<int>(trial.sized(Shape(3, trial.draw(160, 240)), 3)[0]);
  Pattern pattern;
  for (int cell = 0; cell < side * side * side; ++cell) {
    for (const int step : {-side * side, -side, -1, 0, 1, side, side * side}) {
      const int moved = step == 0 ? 0 : cell / std::abs(step) % side + (step < 0 ? -1 : 1);
      if (moved >= 0 && moved < side) pattern.columns.push_back(cell + step);
    }
    pattern.end_row();
  }
  trial.peers_run("sparse_product", fmt::format(R"("side": {})", side));
  sparse_product(trial, pattern);
}

void random_rows(Trial& trial, Index longest) {
  const Index rows = trial.sized({trial.draw(60'000'000, 120'000'000) / longest})[0];
  std::mt19937_64 random(trial.setup().conditions.seed);
  Pattern pattern;
  for (Index row = 0; row < rows; ++row) {
    for (auto left = random() % (longest + 1); left > 0; --left)
      pattern.columns.push_back(static_cast<int>(random() % rows));
    pattern.end_row();
  }
  trial.peers_run("sparse_product", fmt::format(R"("longest": {})", longest));
  sparse_product(trial, pattern);
}

}  // namespace

Cases loop_cases() {
  Cases cases{
      {"cumsum/vector", [](Trial& trial) { running_total(trial, trial.sized({1 << 28}), 0); }},
      {"cumsum/first-axis", [](Trial& trial) { running_total(trial, drawn_matrix(trial), 0); }},
      {"cumsum/last-axis", [](Trial& trial) { running_total(trial, drawn_matrix(trial), 1); }},
      {"cumsum/cube-first-axis", [](Trial& trial) { running_total(trial, drawn_cube(trial), 0); }},
      {"cumsum/cube-last-axis", [](Trial& trial) { running_total(trial, drawn_cube(trial), 2); }},
      {"sparse/laplacian", laplacian},
      {"sparse/short-rows", [](Trial& trial) { random_rows(trial, trial.draw(8, 32)); }},
      {"sparse/long-rows", [](Trial& trial) { random_rows(trial, trial.draw(48, 200)); }}};
  for (const bool shares : {false, true}) {
    for (const int axis : {0, 1, 2}) {
      cases.push_back({fmt::format("tridiagonal/{}axis-{}", shares ? "one-matrix-" : "", axis),
                       [=](Trial& trial) { tridiagonal(trial, axis, shares); }});
    }
  }
  return cases;
}

}  // namespace bench
