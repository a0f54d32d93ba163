// The operations that build formulas. docs/semantics.md gives their types and edge cases.
#pragma once

#include <functional>
#include <string_view>
#include <utility>

#include <tilewright/tensor.hpp>

namespace tilewright {

using Tensors = std::vector<Tensor>;

// ---- Joining and extending ----------------------------------------------------------------------

// What lies past the ends of an axis.
class Boundary {
 public:
  [[nodiscard]] static Boundary constant(double value) { return {Kind::constant, value}; }
  [[nodiscard]] static Boundary periodic() { return {Kind::periodic, 0}; }
  [[nodiscard]] static Boundary clamp() { return {Kind::clamp, 0}; }
  // The edge is not repeated: c b | a b c | b a
  [[nodiscard]] static Boundary mirror() { return {Kind::mirror, 0}; }

 private:
  friend detail::Internals;
  enum class Kind { constant, periodic, clamp, mirror };
  Boundary(Kind kind, double value) : kind_(kind), value_(value) {}
  [[maybe_unused]] Kind kind_;
  [[maybe_unused]] double value_;
};

// The boundaries of one axis: `Boundary::periodic()` for both ends, or `{wall, outflow}`.
struct Sides {
  Sides(Boundary both) : before(both), after(both) {}
  Sides(Boundary low, Boundary high) : before(low), after(high) {}
  Boundary before, after;
};

[[nodiscard]] Tensor concat(const std::vector<Tensor>&, int axis = 0);
[[nodiscard]] Tensor stack(const std::vector<Tensor>&, int axis = 0);
// `widths` has one pair, before and after, per axis.
[[nodiscard]] Tensor pad(const Tensor&, const std::vector<std::pair<Index, Index>>& widths,
                         Boundary = Boundary::constant(0));
// result[i] = x[i + offsets], with one offset per axis.
[[nodiscard]] Tensor shift(const Tensor& x, const std::vector<Index>& offsets,
                           Boundary = Boundary::constant(0));
// With one entry per axis. In a corner, the later axis extends what the earlier one gave.
[[nodiscard]] Tensor pad(const Tensor&, const std::vector<std::pair<Index, Index>>& widths,
                         const std::vector<Sides>&);
[[nodiscard]] Tensor shift(const Tensor& x, const std::vector<Index>& offsets,
                           const std::vector<Sides>&);

// ---- Sources ------------------------------------------------------------------------------------

namespace detail {
Tensor constant_from(Shape, DType, const void* values, std::size_t count);
}

[[nodiscard]] Tensor full(DType, Shape, const Tensor& scalar);
[[nodiscard]] Tensor iota(Shape, int axis);  // i64: each element's index on `axis`
[[nodiscard]] Tensor uniform(DType, Shape, const Tensor& seed);  // [0, 1)
[[nodiscard]] Tensor normal(DType, Shape, const Tensor& seed);   // mean 0, variance 1

template <Number T>
[[nodiscard]] Tensor constant(Shape shape, const std::vector<T>& row_major) {
  return detail::on_wire<T>(row_major, [&](const void* values) {
    return detail::constant_from(std::move(shape), detail::host_dtype<T>(), values,
                                 row_major.size());
  });
}
template <Number T>
[[nodiscard]] Tensor constant(Shape shape, std::initializer_list<T> row_major) {
  return constant(std::move(shape), std::vector<T>(row_major));
}

// ---- Elementwise, with NumPy's broadcasting -----------------------------------------------------

[[nodiscard]] Tensor equal(const Tensor&, const Tensor&);
[[nodiscard]] Tensor not_equal(const Tensor&, const Tensor&);
[[nodiscard]] Tensor minimum(const Tensor&, const Tensor&);
[[nodiscard]] Tensor maximum(const Tensor&, const Tensor&);
[[nodiscard]] Tensor pow(const Tensor&, const Tensor&);
[[nodiscard]] Tensor atan2(const Tensor&, const Tensor&);
[[nodiscard]] Tensor hypot(const Tensor&, const Tensor&);
[[nodiscard]] Tensor fmod(const Tensor&, const Tensor&);
[[nodiscard]] Tensor copysign(const Tensor&, const Tensor&);

[[nodiscard]] Tensor abs(const Tensor&);
[[nodiscard]] Tensor sqrt(const Tensor&);
[[nodiscard]] Tensor cbrt(const Tensor&);
[[nodiscard]] Tensor exp(const Tensor&);
[[nodiscard]] Tensor exp2(const Tensor&);
[[nodiscard]] Tensor expm1(const Tensor&);
[[nodiscard]] Tensor log(const Tensor&);
[[nodiscard]] Tensor log2(const Tensor&);
[[nodiscard]] Tensor log10(const Tensor&);
[[nodiscard]] Tensor log1p(const Tensor&);
[[nodiscard]] Tensor sin(const Tensor&);
[[nodiscard]] Tensor cos(const Tensor&);
[[nodiscard]] Tensor tan(const Tensor&);
[[nodiscard]] Tensor asin(const Tensor&);
[[nodiscard]] Tensor acos(const Tensor&);
[[nodiscard]] Tensor atan(const Tensor&);
[[nodiscard]] Tensor sinh(const Tensor&);
[[nodiscard]] Tensor cosh(const Tensor&);
[[nodiscard]] Tensor tanh(const Tensor&);
[[nodiscard]] Tensor asinh(const Tensor&);
[[nodiscard]] Tensor acosh(const Tensor&);
[[nodiscard]] Tensor atanh(const Tensor&);
[[nodiscard]] Tensor erf(const Tensor&);
[[nodiscard]] Tensor erfc(const Tensor&);
[[nodiscard]] Tensor floor(const Tensor&);
[[nodiscard]] Tensor ceil(const Tensor&);
[[nodiscard]] Tensor trunc(const Tensor&);
[[nodiscard]] Tensor round(const Tensor&);  // ties away from zero
[[nodiscard]] Tensor rint(const Tensor&);   // ties to even
[[nodiscard]] Tensor isnan(const Tensor&);
[[nodiscard]] Tensor isinf(const Tensor&);
[[nodiscard]] Tensor isfinite(const Tensor&);

[[nodiscard]] Tensor real(const Tensor&);
[[nodiscard]] Tensor imag(const Tensor&);
[[nodiscard]] Tensor conj(const Tensor&);
[[nodiscard]] Tensor make_complex(const Tensor& real, const Tensor& imag);

[[nodiscard]] Tensor where(const Tensor& condition, const Tensor&, const Tensor&);
[[nodiscard]] Tensor cast(const Tensor&, DType);

// ---- Reductions ---------------------------------------------------------------------------------

// Over every axis, or over those named. No overload takes one int: max(x, 0) would read as a ReLU.
[[nodiscard]] Tensor sum(const Tensor&);
[[nodiscard]] Tensor sum(const Tensor&, Axes, bool keep_dims = false);
[[nodiscard]] Tensor prod(const Tensor&);
[[nodiscard]] Tensor prod(const Tensor&, Axes, bool keep_dims = false);
[[nodiscard]] Tensor mean(const Tensor&);
[[nodiscard]] Tensor mean(const Tensor&, Axes, bool keep_dims = false);
[[nodiscard]] Tensor min(const Tensor&);
[[nodiscard]] Tensor min(const Tensor&, Axes, bool keep_dims = false);
[[nodiscard]] Tensor max(const Tensor&);
[[nodiscard]] Tensor max(const Tensor&, Axes, bool keep_dims = false);
[[nodiscard]] Tensor any(const Tensor&);
[[nodiscard]] Tensor any(const Tensor&, Axes, bool keep_dims = false);
[[nodiscard]] Tensor all(const Tensor&);
[[nodiscard]] Tensor all(const Tensor&, Axes, bool keep_dims = false);
[[nodiscard]] Tensor argmin(const Tensor&, int axis);  // i64, first on a tie
[[nodiscard]] Tensor argmax(const Tensor&, int axis);
[[nodiscard]] Tensor softmax(const Tensor&, int axis = -1);
// Its bits depend on the values, the shape and the axes alone, and on no backend, mapping or
// schedule.
[[nodiscard]] Tensor reproducible_sum(const Tensor&);
[[nodiscard]] Tensor reproducible_sum(const Tensor&, const Axes&, bool keep_dims = false);

// ---- Loops inside a kernel ----------------------------------------------------------------------

// The callbacks run once, here, and may use any tensor from outside. Within them the state may meet
// elementwise ops and `iterate`, and be the index of `take`.

// Each element replaces its state by `body`'s while `condition` holds, at most `max_passes` times.
// The tensors of the state are broadcast together.
[[nodiscard]] Tensors iterate(const Tensors& state,
                              const std::function<Tensor(const Tensors&)>& condition,
                              const std::function<Tensors(const Tensors&)>& body, Index max_passes);
// The state after each step along `axis`, in the shape that all inputs have. A step sees the state
// and the inputs without that axis.
[[nodiscard]] Tensors scan(
    const std::function<Tensors(const Tensors& state, const Tensors& at)>& step,
    const Tensors& initial, const Tensors& inputs, int axis, bool reverse = false);

[[nodiscard]] Tensor cumsum(const Tensor&, int axis = -1);
[[nodiscard]] Tensor cumprod(const Tensor&, int axis = -1);
// Solves lower[i] x[i - 1] + diagonal[i] x[i] + upper[i] x[i + 1] = right[i] along `axis`, without
// pivoting. The four are broadcast together.
[[nodiscard]] Tensor solve_tridiagonal(const Tensor& lower, const Tensor& diagonal,
                                       const Tensor& upper, const Tensor& right, int axis = -1);

// ---- Order --------------------------------------------------------------------------------------

// Rising and stable, with NaN above every number. Positions are i64.
[[nodiscard]] Tensor sort(const Tensor&, int axis = -1);
[[nodiscard]] Tensor argsort(const Tensor&, int axis = -1);
struct TopK {
  Tensor values, indices;  // falling, and the earlier of equals first
};
[[nodiscard]] TopK top_k(const Tensor&, Index k, int axis = -1);

// ---- Fourier transforms -------------------------------------------------------------------------

// NumPy's fftn, ifftn, rfftn and irfftn. `length` is the result's extent on the last of the axes.
[[nodiscard]] Tensor fft(const Tensor&, const Axes& = {-1});
[[nodiscard]] Tensor ifft(const Tensor&, const Axes& = {-1});
[[nodiscard]] Tensor rfft(const Tensor&, const Axes& = {-1});
[[nodiscard]] Tensor irfft(const Tensor&, Index length, const Axes& = {-1});

// ---- Indexing by data ---------------------------------------------------------------------------

[[nodiscard]] Tensor take(const Tensor&, const Tensor& indices, int axis = 0);
[[nodiscard]] Tensor scatter(const Tensor& base, const Tensor& indices, const Tensor& values,
                             int axis = 0);
[[nodiscard]] Tensor scatter_add(const Tensor& base, const Tensor& indices, const Tensor& values,
                                 int axis = 0);
// As x[i, j, k] in NumPy: the indices are broadcast together, and replace the leading axes.
[[nodiscard]] Tensor take(const Tensor& x, const Tensors& indices);
[[nodiscard]] Tensor scatter(const Tensor& base, const Tensors& indices, const Tensor& values);
[[nodiscard]] Tensor scatter_add(const Tensor& base, const Tensors& indices, const Tensor& values);

// ---- Contractions -------------------------------------------------------------------------------

[[nodiscard]] Tensor dot(const Tensor&, const Tensor&);     // vectors; not conjugated
[[nodiscard]] Tensor matmul(const Tensor&, const Tensor&);  // batched as in NumPy
[[nodiscard]] Tensor einsum(std::string_view spec, const std::vector<Tensor>&);

// Cross-correlation of [N, C, H, W] images with [O, C / groups, KH, KW] filters.
struct Conv {
  std::vector<Index> stride = {1, 1}, padding = {0, 0}, dilation = {1, 1};
  Index groups = 1;
};
[[nodiscard]] Tensor conv2d(const Tensor& x, const Tensor& w, const Conv& = {});
[[nodiscard]] Tensor conv2d_input_grad(const Tensor& dy, const Tensor& w, Shape x_shape,
                                       const Conv& = {});
[[nodiscard]] Tensor conv2d_weight_grad(const Tensor& dy, const Tensor& x, Shape w_shape,
                                        const Conv& = {});

struct Pool {
  std::vector<Index> window = {2, 2}, stride = {}, padding = {0, 0};  // no stride: the window
  bool ceil_mode = false;
};
struct Pooled {
  Tensor values, selectors;  // selectors: i32, row-major position in the window, first on a tie
};
[[nodiscard]] Pooled max_pool2d(const Tensor& x, const Pool& = {});
[[nodiscard]] Tensor max_pool2d_grad(const Tensor& dy, const Tensor& selectors, Shape x_shape,
                                     const Pool& = {});
// Padding counts as zeros in the average.
[[nodiscard]] Tensor avg_pool2d(const Tensor& x, const Pool& = {});
[[nodiscard]] Tensor avg_pool2d_grad(const Tensor& dy, Shape x_shape, const Pool& = {});

}  // namespace tilewright
