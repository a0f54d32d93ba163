// Natural spellings that the generator rewrites keep their values.
#include <boost/test/unit_test.hpp>

#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/trial.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

struct Rewritten {
  Tensor integers(DType dtype, const Shape& shape) {
    return trial.variable(dtype, shape, dice.small_integers(dtype, size_of(shape)));
  }

  // Gives the program as it is before its kernels are scheduled.
  std::string check(const Program& main) {
    trial.finish(main, 1);
    for (const DeviceKind form : {DeviceKind::cpu, DeviceKind::gpu}) {
      Options options = options_for(Backend::opencl);
      options.schedule.form = form;
      BOOST_TEST(trial.disagreement(trial.graph(), options) == "");
    }
    return printed_after("fuse", trial.graph());
  }

  Dice dice{2};
  Trial trial{Target::uniform(1), {}};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(spellings, Rewritten)

BOOST_AUTO_TEST_CASE(small_axes_are_plain_arithmetic) {
  const Tensor links = integers(c64, {2, 2, 30, 36}), field = integers(c64, {2, 30, 36});
  const auto turned = [](const Tensor& by, const Tensor& x) {
    return einsum("ab...,b...->a...", {by, x});
  };
  const Tensor forward = turned(links, shift(field, {0, 1, 1}, Boundary::periodic()));
  const Tensor back = shift(turned(conj(links), field), {0, 0, -1}, Boundary::periodic());
  const std::string tasks =
      check(assign(field, forward + back + shift(turned(links, field), {0, -2, 0}) + 1));
  BOOST_TEST(tasks.find("nest") == tasks.rfind("nest"));
}

BOOST_AUTO_TEST_CASE(rows_with_ends_and_rows_that_start_within_a_line) {
  const Tensor u = integers(f32, {9, 10, 53}), v = integers(f32, u.shape());
  const Tensor matrix = integers(f32, {37, 21}), turned = integers(f32, {21, 37});
  Tensor total = v;
  for (const Index by : {-2, -1, 1, 3}) {
    total = total * 2 + shift(u, {by, 0, 0}) - shift(u, {0, by, by}, Boundary::periodic()) +
            shift(u, {0, 0, by}, Boundary::clamp());
  }
  trial.finish({assign(v, total), assign(turned, matrix.transpose())}, 1);
  Options options = options_for(Backend::opencl);
  options.schedule = {.form = DeviceKind::cpu,
                      .all = {{"vector_width", 16}, {"bypass_cache", 1}, {"steps_per_pass", 0}}};
  const std::string source = opencl_source(trial.graph(), options.schedule);
  BOOST_TEST(
      (source.find("side") != std::string::npos && source.find("% 16u") != std::string::npos));
  BOOST_TEST(trial.disagreement(trial.graph(), options) == "");
}

BOOST_AUTO_TEST_CASE(a_leapfrog_step_overwrites_the_field_that_it_retires) {
  const Tensor u = integers(i32, {9, 21}), old = integers(i32, u.shape());
  check(repeat(3, assign({{u, shift(u, {1, -1}) + u - old}, {old, u}})));
  const std::string source = opencl_source(trial.graph(), {.form = DeviceKind::cpu});
  BOOST_TEST(source.find("swap(") < source.find("kernel0("));
}

BOOST_AUTO_TEST_CASE(variables_that_trade_places_are_not_copied) {
  const Tensor a = integers(i32, {130, 131}), b = integers(i32, a.shape());
  const Tensor c = integers(i32, a.shape());
  const std::string form = check({assign({{a, b}, {b, a}}), assign({{a, b}, {b, c}, {c, a}})});
  BOOST_TEST(form.find("swap") != std::string::npos);
  BOOST_TEST(form.find("store") == std::string::npos);
}

BOOST_AUTO_TEST_CASE(a_step_into_a_spare_grid_that_trades_places) {
  const Tensor u = integers(i32, {130, 131}), spare = integers(i32, u.shape());
  const Tensor count = integers(i32, {});
  const Program step{assign(spare, spare + shift(u, {1, -1})), assign({{u, spare}, {spare, u}})};
  check(
      {repeat(3, step), assign(count, 0), while_loop(count < 3, {step, assign(count, count + 1)})});
}

// A point then has several stores, and its first may lie outside the array while others do not.
BOOST_AUTO_TEST_CASE(interleaved_stores_that_follow_tiles_reach_both_ends) {
  const Tensor cycle = integers(i32, {4}).broadcast_to({49, 4}).flatten();
  std::vector<Program> steps;
  for (const Index turn : {1, 2, 6, 59}) {
    const Tensor x = integers(i32, {3, 64});
    const Tensor rolled = concat({x.slice(1, {-turn}), x.slice(1, {0, -turn})}, 1);
    steps.push_back(assign(rolled.flatten(), cycle.slice(0, {2, 194})));
  }
  trial.finish(sequence(steps), 1);
  for (const DeviceKind form : {DeviceKind::cpu, DeviceKind::gpu}) {
    Options options = options_for(Backend::opencl);
    options.schedule = {.form = form, .all = {{"follow_tiles", 1}}};
    BOOST_TEST(trial.disagreement(trial.graph(), options) == "");
  }
}

BOOST_AUTO_TEST_CASE(interleaved_stacks_choose_nothing) {
  Tensor fine = integers(f32, {6, 20});
  for (int axis = 0; axis < 2; ++axis) {
    Shape offset(2), longer = fine.shape();
    offset[axis] = 1;
    longer[axis] *= 2;
    fine =
        stack({fine, fine + shift(fine, offset, Boundary::periodic())}, axis + 1).reshape(longer);
  }
  const Tensor total = integers(f32, fine.shape());
  check(assign(total, total + fine));
  BOOST_TEST(printed_after("schedule", trial.graph()).find("/ 2") == std::string::npos);
}

BOOST_AUTO_TEST_CASE(short_loops_are_unrolled) {
  const Tensor blocks = integers(f32, {70, 2, 67, 2}), v = integers(f32, {3, 50});
  check({assign(integers(f32, {70, 67}), sum(blocks, {1, 3}) + max(blocks, {1, 3})),
         assign(integers(f32, v.shape()), v * shift(v, {1, 0}, Boundary::periodic()))});
}

BOOST_AUTO_TEST_CASE(lanes_gather) {
  const Tensor at = abs(integers(i32, {3, 37})) % 5;
  std::vector<Program> steps;
  for (const DType dtype : {boolean, u8, f16, f64, c64})
    steps.push_back(
        assign(integers(dtype, at.shape()), shift(take(integers(dtype, {5}), at), {1, -2})));
  check(sequence(steps));
}

BOOST_AUTO_TEST_CASE(real_remainders_are_exact) {
  constexpr Index count = 4099;
  std::vector<Program> steps;
  for (const DType dtype : {f32, f64}) {
    Values dividends = dice.data(dtype, count), divisors = dice.data(dtype, count);
    // Most vectors have no extreme, and many quotients are next to a whole number.
    for (Index at = count / 4; at < count; ++at) {
      const auto divisor = static_cast<float>(dice.between(-9999, 9999)) / 977;
      const float multiple = divisor * static_cast<float>(dice.between(-9, 9) << (at * 20 / count));
      divisors[at] = divisor;
      dividends[at] =
          dice.one_in(2) ? multiple : std::nextafter(multiple, dice.pick({-1e9F, 1e9F}));
    }
    const Tensor a = trial.variable(dtype, {count}, dividends),
                 b = trial.variable(dtype, {count}, divisors);
    steps.push_back(assign(integers(dtype, {2, count}), stack({a % b, fmod(a, b)})));
  }
  check(sequence(steps));
}

BOOST_AUTO_TEST_CASE(small_powers_are_within_16_ulp) {
  std::vector<float> bases{
      0.F, -0.F, 1e-10F, -1e10F, static_cast<float>(infinity), -static_cast<float>(infinity)};
  for (const Value& value : dice.smooth_data(f32, 200)) bases.push_back(4 * value.as<float>());
  const std::vector<double> exponents{-4, -3, -1, 0.5, 1, 3, 7, 16};
  Graph graph;
  const Tensor x = graph.variable("x", f32, {std::ssize(bases)});
  Engine engine(graph, options_for(Backend::opencl));
  engine.write(x, bases);
  Tensors powers;
  for (const double exponent : exponents) powers.push_back(pow(x, exponent));
  const std::vector<float> all = engine.read<float>(stack(powers));
  for (std::size_t at = 0; at < all.size(); ++at) {
    const auto exact = static_cast<float>(
        std::pow(double{bases[at % bases.size()]}, exponents[at / bases.size()]));
    const float ulp =
        std::nextafter(std::abs(exact), std::numeric_limits<float>::max()) - std::abs(exact);
    const bool is_right = std::isnan(exact)
                              ? std::isnan(all[at])
                              : std::signbit(all[at]) == std::signbit(exact) &&
                                    (all[at] == exact || std::abs(all[at] - exact) <= 16 * ulp);
    BOOST_TEST(is_right, "element " << at << " is " << all[at] << ", not " << exact);
  }
}

BOOST_AUTO_TEST_SUITE_END()
