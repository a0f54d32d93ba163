// The Yee update equals plain loops bit for bit.
#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

constexpr int steps = 5;

// Component c of a curl differentiates component c + 2 along axis c + 1, less the reverse.
Tensor curl(const std::array<Tensor, 3>& field, int c, Index direction, Boundary boundary) {
  const auto slope = [&](int component, int axis) {
    Shape offsets(3);
    offsets[axis % 3] = direction;
    return shift(field[component % 3], offsets, boundary) - field[component % 3];
  };
  return slope(c + 2, c + 1) - slope(c + 1, c + 2);
}

template <class Real>
using Field = std::array<std::vector<Real>, 3>;

template <class Real>
void plain_step(const Shape& cells, bool periodic, Field<Real>& e, Field<Real>& h,
                const Field<Real>& weight) {
  const auto curl_at = [&](const Field<Real>& field, int c, Index direction, const Shape& at) {
    const auto slope = [&](int component, int axis) {
      Shape next = at;
      const Index moved = at[axis] + direction;
      next[axis] = (moved + cells[axis]) % cells[axis];
      const Real there =
          periodic || next[axis] == moved ? field[component][flat_index(next, cells)] : 0;
      return there - field[component][flat_index(at, cells)];
    };
    return slope((c + 2) % 3, (c + 1) % 3) - slope((c + 1) % 3, (c + 2) % 3);
  };
  const std::vector<Shape> points = indices_of(cells);
  for (int c = 0; c < 3; ++c) {
    for (std::size_t i = 0; i < points.size(); ++i)
      h[c][i] -= Real(0.3) * curl_at(e, c, 1, points[i]);
  }
  for (int c = 0; c < 3; ++c) {
    for (std::size_t i = 0; i < points.size(); ++i)
      e[c][i] -= weight[c][i] * curl_at(h, c, -1, points[i]);
  }
}

template <class Real>
void check_yee(DType dtype, const Shape& cells, bool periodic, const Shape& grid) {
  Graph graph(Target::preset("ipu-mk2"));
  Dice dice(1);
  std::array<Tensor, 3> e, h, weight;
  Field<Real> plain_e, plain_h, plain_weight;
  std::vector<std::pair<Tensor, std::vector<Real>>> initial;
  const auto add = [&](std::array<Tensor, 3>& field, Field<Real>& plain) {
    for (int c = 0; c < 3; ++c) {
      field[c] = graph.variable("field" + text(initial.size()), dtype, cells);
      if (!grid.empty()) graph.map(field[c], Layout::blocks(grid));
      for (const Value& value : dice.smooth_data(dtype, size_of(cells)))
        plain[c].push_back(value.as<Real>());
      initial.emplace_back(field[c], plain[c]);
    }
  };
  add(e, plain_e);
  add(h, plain_h);
  add(weight, plain_weight);

  const Boundary boundary = periodic ? Boundary::periodic() : Boundary::constant(0);
  std::vector<std::pair<Tensor, Tensor>> next_h, next_e;
  for (int c = 0; c < 3; ++c) {
    next_h.emplace_back(h[c], h[c] - 0.3 * curl(e, c, 1, boundary));
    next_e.emplace_back(e[c], e[c] - weight[c] * curl(h, c, -1, boundary));
  }
  graph.add_program("main", repeat(steps, {assign(next_h), assign(next_e)}));

  for (int step = 0; step < steps; ++step)
    plain_step(cells, periodic, plain_e, plain_h, plain_weight);
  on_each(all_backends(), graph, [&](Engine& engine) {
    for (const auto& [variable, values] : initial) engine.write(variable, values);
    engine.run();
    for (int c = 0; c < 3; ++c) {
      check_tensor(engine, e[c], values_of(plain_e[c]));
      check_tensor(engine, h[c], values_of(plain_h[c]));
    }
  });
}

}  // namespace

BOOST_AUTO_TEST_SUITE(yee_update)

BOOST_AUTO_TEST_CASE(f32_in_a_metal_box) { check_yee<float>(f32, {9, 10, 32}, false, {3, 4, 5}); }
BOOST_AUTO_TEST_CASE(f64_periodic_and_unmapped) { check_yee<double>(f64, {7, 6, 13}, true, {}); }

BOOST_AUTO_TEST_SUITE_END()
