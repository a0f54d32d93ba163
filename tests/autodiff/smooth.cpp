#include "tests/autodiff/smooth.hpp"

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cmath>

namespace tilewright::testing {
namespace {

using Function = Tensor (*)(const Tensor&);

// Each op takes one or two earlier results, of any shapes.
class SmoothOps {
 public:
  SmoothOps(Dice& dice, const Tensor& x, const Tensor& other)
      : dice_(dice),
        x_(x.ndim() == 0 ? x.expand_dims(0) : x),
        other_(other),
        y_(refilled(other_, x_.shape())),
        axis_(dice.axis(x_.ndim())),
        extent_(x_.shape()[axis_]) {}

  Tensor any() {
    return (this->*dice_.pick({&SmoothOps::unary, &SmoothOps::binary, &SmoothOps::binary,
                               &SmoothOps::viewed, &SmoothOps::shifted, &SmoothOps::reduced,
                               &SmoothOps::contracted, &SmoothOps::windowed, &SmoothOps::indexed,
                               &SmoothOps::along_lines, &SmoothOps::scanned,
                               &SmoothOps::through_complex}))();
  }

 private:
  Tensor unary() {
    if (dice_.one_in(3))
      return dice_.pick<Function>({sqrt, cbrt, log, log2, log10, log1p, acosh})(2 + sin(x_));
    if (dice_.one_in(3)) return dice_.pick<Function>({asin, acos, atanh, tan})(sin(x_) * 0.8);
    if (dice_.one_in(3)) return dice_.pick<Function>({exp, exp2, expm1, sinh, cosh})(cos(x_));
    return dice_.pick<Function>({abs, atan, asinh, tanh, erf, erfc})(x_);
  }

  Tensor binary() {
    const Tensor y = dice_.one_in(3) ? y_.slice(axis_, {0, 1}) : y_, positive = 2 + cos(y);
    return dice_.pick({x_ + y, x_ - y, x_ * y, x_ * x_, x_ / positive, minimum(x_, y),
                       maximum(x_, y), pow(positive, sin(x_)), pow(x_, 3), atan2(x_, positive),
                       hypot(x_, positive), copysign(x_ + 0.37, y + 0.11), where(x_ > 0.21, y, -x_),
                       (x_ + 3.3) % positive, fmod(x_ + 3.3, positive)});
  }

  Tensor viewed() {
    switch (dice_.below(4)) {
      case 0:
        return concat({x_, y_.slice(axis_, {extent_ / 2}), x_}, axis_);
      case 1:
        return stack({y_, x_}, axis_);
      case 2:
        return einsum("ii->i", {refilled(x_, {4, 4})});
      default:
        return dice_.writable_view(x_);
    }
  }

  Tensor shifted() {
    std::vector<Index> offsets;
    std::vector<std::pair<Index, Index>> widths;
    std::vector<Sides> sides;
    for (int axis = 0; axis < x_.ndim(); ++axis) {
      offsets.push_back(dice_.between(-2, 2));
      widths.emplace_back(dice_.below(3), dice_.below(2));
      sides.push_back({dice_.boundary(), dice_.boundary()});
    }
    return dice_.one_in(3) ? pad(x_, widths, sides) : shift(x_, offsets, sides) - x_ * y_;
  }

  Tensor reduced() {
    Axes axes = dice_.permutation(x_.ndim());
    axes.resize(dice_.between(1, x_.ndim()));
    const bool keeps = dice_.one_in(2);
    return dice_.pick({sum(x_, axes, keeps), mean(x_ * y_, axes, keeps), max(x_, axes, keeps),
                       min(x_, axes, keeps), prod(1 + 0.2 * sin(x_), axes, keeps),
                       softmax(x_, axis_), reproducible_sum(x_, axes, keeps)});
  }

  Tensor contracted() {
    const Index b = dice_.between(1, 3), m = dice_.between(1, 5), n = dice_.between(1, 5),
                k = dice_.between(1, 6);
    const Tensor left = refilled(x_, {b, m, k}), right = refilled(other_, {k, n});
    return dice_.pick({matmul(left, right), einsum("bmk,kn,bmj->nj", {left, right, left}),
                       einsum("bmk,bnk->nbm", {left, left}), dot(x_.flatten(), y_.flatten())});
  }

  Tensor windowed() {
    const auto two = [&](Index low, Index high) {
      return Shape{dice_.between(low, high), dice_.between(low, high)};
    };
    const Index groups = dice_.between(1, 2);
    const Shape size = two(5, 8), taps = two(1, 3);
    // Without ties, which rounding would break at random.
    const Shape shape{dice_.between(1, 2), 2, size[0], size[1]};
    const Tensor images = refilled(x_, shape) + uniform(f64, shape, 1);
    const Pool pool{two(2, 3), two(1, 3), two(0, 1), dice_.one_in(2)};
    if (dice_.one_in(4)) return max_pool2d(images, pool).values;
    if (dice_.one_in(4)) return avg_pool2d(images, pool);
    return conv2d(images, refilled(other_, {2, 2 / groups, taps[0], taps[1]}),
                  {two(1, 3), two(0, 2), two(1, 2), groups});
  }

  Tensor indexed() {
    std::vector<Index> places(dice_.between(1, 6));
    for (Index& place : places) place = dice_.below(extent_);
    const Tensor indices = constant({std::ssize(places)}, places);
    const Tensor values = take(y_, indices.reverse(0), axis_), table = refilled(x_, {extent_, 3});
    return dice_.pick({take(x_, indices, axis_), scatter(x_, indices, values, axis_),
                       scatter_add(x_, indices, values, axis_),
                       take(table, {indices, indices % 3})});
  }

  Tensor along_lines() {
    const Tensor distinct = x_ + uniform(f64, x_.shape(), 2);
    return dice_.pick({cumsum(x_, axis_), cumprod(sin(x_), axis_), sort(distinct, axis_),
                       top_k(distinct, dice_.between(1, extent_), axis_).values,
                       solve_tridiagonal(sin(y_), 4 + cos(x_), cos(y_.reverse(axis_)), x_, axis_)});
  }

  Tensor scanned() {
    const Tensor outside = other_.flatten()[0], table = refilled(other_, {3});
    const auto step = [&](const Tensors& state, const Tensors& at) {
      return Tensors{sin(state[1] * at[0] + outside), state[0] * cos(at[1]) + take(table, state[2]),
                     (state[2] + 1) % 3};
    };
    const Tensors states =
        scan(step, {y_.index(axis_, 0), outside, cast(0, i64)}, {x_, y_}, axis_, dice_.one_in(2));
    return dice_.one_in(2) ? states[0] : states[0] * states[1];
  }

  Tensor through_complex() {
    const Tensor z = make_complex(x_, y_), w = make_complex(2 + sin(y_), cos(x_));
    const Tensor small = make_complex(sin(x_), sin(y_)) * 0.4;
    const Tensor result =
        dice_.pick({z * w, z / w, conj(z) * z, abs(w), pow(w, small + 1), pow(z, 2),
                    fft(z, {axis_}), ifft(z * w, dice_.permutation(x_.ndim())), rfft(x_, {axis_}),
                    sum(z, {axis_}), irfft(z, 2 * extent_ - 1, {axis_}), cumprod(small, axis_),
                    dice_.pick<Function>({sqrt, log, acosh})(w),
                    dice_.pick<Function>({exp, expm1, log1p, sin, tanh, asin, atan})(small)});
    return real(result) - 0.7 * imag(result);
  }

  Dice& dice_;
  Tensor x_, other_, y_;
  int axis_;
  Index extent_;
};

long double along(const Values& gradient, const Values& direction) {
  long double slope = 0;
  for (std::size_t at = 0; at < gradient.size(); ++at)
    slope += gradient[at].re * direction[at].re + gradient[at].im * direction[at].im;
  return slope;
}

}  // namespace

Tensor refilled(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const Index count = size_of(shape), copies = count / x.size() + 1;
  const Tensor enough = count <= x.size() ? x : x.flatten().broadcast_to({copies, x.size()});
  return enough.flatten().slice(0, {0, count}).reshape(shape);
}

Tensor smooth_formula(Dice& dice, const Tensors& leaves, int ops) {
  const auto real_of = [](const Tensor& x) { return real(x) + imag(x) * real(x); };
  Tensors made;
  for (const Tensor& leaf : leaves) made.push_back(leaf.dtype() == f64 ? leaf : real_of(leaf));
  Tensor last = dice.pick(made);
  for (; ops > 0; --ops) {
    const Tensor next = SmoothOps(dice, last, dice.pick(made)).any();
    if (next.size() == 0) continue;
    last = made.emplace_back(next.size() > 300 ? refilled(next, {7, 11}) : next);
    if (ops % 2 == 0) last = asinh(last);
  }
  return last;
}

Tensor weighted_total(Dice& dice, const Tensor& x) {
  return sum(x * (uniform(f64, x.shape(), dice.below(1000)) - 0.3));
}

Tensor Derivation::input(Dice& dice, DType dtype, const Shape& shape) {
  const std::string name = "x" + text(inputs.size());
  initial.push_back(dice.smooth_data(dtype, size_of(shape)));
  gradients.push_back(graph.variable("d" + name, dtype, shape));
  return inputs.emplace_back(graph.variable(name, dtype, shape));
}

std::vector<Values> Derivation::results(const Options& options) const {
  Engine engine(graph, options);
  // A second run must not see what the first left.
  for (int run = 0; run < 2; ++run) {
    for (std::size_t at = 0; at < inputs.size(); ++at) write(engine, inputs[at], initial[at]);
    engine.run();
  }
  std::vector<Values> all;
  for (const Tensors* some : {&gradients, &inputs}) {
    for (const Tensor& variable : *some) all.push_back(read(engine, variable));
  }
  return all;
}

void Derivation::check_against_differences(Dice& dice) const {
  const std::vector<Values> got = results(options_for(Backend::reference));
  Engine engine(graph, options_for(Backend::reference));
  const auto loss_after = [&](std::size_t moved, const Values& direction, double step) {
    for (std::size_t at = 0; at < inputs.size(); ++at) {
      Values values = initial[at];
      for (std::size_t one = 0; at == moved && one < values.size(); ++one) {
        values[one].re += step * direction[one].re;
        values[one].im += step * direction[one].im;
      }
      write(engine, inputs[at], values);
    }
    engine.run("loss");
    return engine.item<double>(loss);
  };
  for (std::size_t at = 0; at < inputs.size(); ++at) {
    const Values direction = dice.smooth_data(inputs[at].dtype(), inputs[at].size());
    const auto slope = static_cast<double>(along(got[at], direction));
    // A long step may cross a kink, and a short one drown in rounding.
    double error = infinity;
    for (double step = 1e-5; step > 5e-12 && !(error < 1e-6); step /= 10) {
      const double rise = loss_after(at, direction, step) - loss_after(at, direction, -step);
      error = std::abs(rise / (2 * step) - slope) / std::max(1.0, std::abs(slope));
    }
    BOOST_TEST(error < 1e-6, "by x" << at << ": off by " << error << " from " << slope);
  }
  loss_after(inputs.size(), {}, 0);
  for (std::size_t at = 0; at < inputs.size(); ++at)
    check_tensor(engine, inputs[at], got[inputs.size() + at]);
}

void Derivation::check_against_reference(const Options& options) const {
  const std::vector<Values> got = results(options),
                            right = results(options_for(Backend::reference));
  for (std::size_t at = 0; at < got.size(); ++at) check_values(got[at], right[at], 1e-9);
}

void for_seeds(Index count, const std::function<void(Index)>& check) {
  const Index first = setting("TILEWRIGHT_TEST_SEED", 1);
  for (Index seed = first; seed < first + setting("TILEWRIGHT_TEST_COUNT", count); ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      BOOST_TEST_CHECKPOINT("seed " << seed);
      try {
        check(seed);
      } catch (const Error& error) {
        BOOST_ERROR(error.what());
      }
    }
  }
}

}  // namespace tilewright::testing
