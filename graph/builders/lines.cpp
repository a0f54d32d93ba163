// Ops that take each line along an axis as a whole: running totals, sorts and Fourier transforms.
#include <algorithm>

#include <tilewright/ops.hpp>
#include "graph/builders/build.hpp"
#include "graph/builders/weak_formula.hpp"

namespace tilewright {

using namespace detail;

namespace {

// The result keeps the first `kept` elements of each line.
template <class Line>
Tensor along_lines(std::string_view op, const Line& line, DType dtype, const Tensor& x,
                   Index kept) {
  Shape shape = x.shape();
  shape[line.axis] = kept;
  return tensor_of(make_node(op, line, dtype, std::move(shape), {node_of(op, x)}));
}

// Applies `build` to x, or to both precisions of it if it is weak and real.
Tensor on_settled(std::string_view op, const Tensor& x,
                  const std::function<Tensor(const Tensor&)>& build) {
  const Tensor typed = settled(op, x);
  if (!is_weak_formula(typed)) return build(typed);
  return in_both_precisions([&](DType precision) { return build(in_precision(typed, precision)); });
}

Tensor running(std::string_view op, Op combiner, const Tensor& given, int axis) {
  axis = checked_axis(op, axis, node_of(op, given)->shape);
  return on_settled(op, given, [&](const Tensor& x) {
    if (is_complex(x) && combiner == Op::add)
      return make_complex(running(op, combiner, real(x), axis),
                          running(op, combiner, imag(x), axis));
    if (is_complex(x)) {
      const auto step = [](const Tensors& total, const Tensors& at) {
        return Tensors{total[0] * at[0]};
      };
      return scan(step, {cast(1, x.dtype())}, {x}, axis)[0];
    }
    const DType wide = accumulator_of(x.dtype());
    return cast(along_lines(op, Prefix{combiner, axis}, wide, cast(x, wide), x.shape()[axis]),
                total_of(x.dtype()));
  });
}

Tensor sorted(std::string_view op, const Tensor& given, Sort sort, std::optional<Index> kept = {}) {
  sort.axis = checked_axis(op, sort.axis, node_of(op, given)->shape);
  require_ordered(op, given);
  const Index extent = given.shape()[sort.axis];
  if (kept && (*kept < 0 || *kept > extent)) {
    fail("{}: k is {}, but axis {} of the shape {} allows 0 to {}", op, *kept, sort.axis,
         text(given.shape()), extent);
  }
  const auto build = [&](const Tensor& x) {
    return along_lines(op, sort, sort.gives_positions ? i64 : x.dtype(), x, kept.value_or(extent));
  };
  if (!sort.gives_positions) return on_settled(op, given, build);
  return build(cast(given, given.dtype()));
}

// In the order in which they are transformed: the last given comes first.
Axes fourier_axes(std::string_view op, const Tensor& x, const Axes& given, bool takes_complex) {
  const Kind kind = kind_of(node_of(op, x)->dtype);
  if (kind < Kind::real || (kind == Kind::complex && !takes_complex)) {
    fail("{}: the tensor is {}; {}", op, name_of(x.dtype()),
         kind < Kind::real ? "cast it to f32 or f64" : "take its real part, or use fft");
  }
  Axes axes = checked_axes(op, given, x.shape());
  for (const int axis : axes) {
    if (x.shape()[axis] == 0) {
      fail("{}: axis {} of the shape {} is empty, so it has no transform", op, axis,
           text(x.shape()));
    }
  }
  if (axes.empty() && op.ends_with("rfft")) fail("{}: no axis is named; name at least one", op);
  std::ranges::reverse(axes);
  return axes;
}

Tensor transformed(std::string_view op, Tensor x, std::span<const int> axes, bool inverse) {
  x = cast(x, promote(x.dtype(), c64));
  for (const int axis : axes) {
    const Index extent = x.shape()[axis];
    if (extent == 1) continue;
    if (inverse) x = x * (1.0 / static_cast<double>(extent));
    x = along_lines(op, Fourier{axis, inverse}, x.dtype(), x, extent);
  }
  return x;
}

// All `length` frequencies of a real signal, from those that are not negative.
Tensor with_negative_frequencies(Tensor half, int axis, Index length) {
  const Index wanted = length / 2 + 1, given = std::min(wanted, half.shape()[axis]);
  Shape missing = half.shape();
  missing[axis] = wanted - given;
  half = concat({half.slice(axis, {0, given}), full(half.dtype(), missing, 0)}, axis);
  return concat({half, conj(half.slice(axis, {1, length - wanted + 1}).reverse(axis))}, axis);
}

}  // namespace

Tensor cumsum(const Tensor& x, int axis) { return running("cumsum", Op::add, x, axis); }
Tensor cumprod(const Tensor& x, int axis) { return running("cumprod", Op::multiply, x, axis); }

Tensor sort(const Tensor& x, int axis) { return sorted("sort", x, {axis, false, false}); }
Tensor argsort(const Tensor& x, int axis) { return sorted("argsort", x, {axis, false, true}); }

TopK top_k(const Tensor& x, Index k, int axis) {
  return {sorted("top_k", x, {axis, true, false}, k), sorted("top_k", x, {axis, true, true}, k)};
}

Tensor fft(const Tensor& given, const Axes& axes) {
  const Axes order = fourier_axes("fft", given, axes, true);
  return on_settled("fft", given,
                    [&](const Tensor& x) { return transformed("fft", x, order, false); });
}

Tensor ifft(const Tensor& given, const Axes& axes) {
  const Axes order = fourier_axes("ifft", given, axes, true);
  return on_settled("ifft", given,
                    [&](const Tensor& x) { return transformed("ifft", x, order, true); });
}

Tensor rfft(const Tensor& given, const Axes& axes) {
  const Axes order = fourier_axes("rfft", given, axes, false);
  return on_settled("rfft", given, [&](const Tensor& x) {
    const DType dtype = promote(x.dtype(), c64);
    const Tensor half = along_lines("rfft", Fourier{order[0], false}, dtype, cast(x, dtype),
                                    x.shape()[order[0]] / 2 + 1);
    return transformed("rfft", half, std::span(order).subspan(1), false);
  });
}

Tensor irfft(const Tensor& given, Index length, const Axes& axes) {
  const Axes order = fourier_axes("irfft", given, axes, true);
  if (length < 1) fail("irfft: the length is {}; it must be at least 1", length);
  return on_settled("irfft", given, [&](const Tensor& x) {
    const Tensor half = transformed("irfft", x, std::span(order).subspan(1), true);
    return real(transformed("irfft", with_negative_frequencies(half, order[0], length),
                            std::span(order).first(1), true));
  });
}

}  // namespace tilewright
