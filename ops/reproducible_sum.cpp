// Sums that do not depend on their order, after Demmel and Nguyen. Terms that are rounded to one
// grid, coarse enough for their number and their largest, add up exactly in f64. What the rounding
// leaves is summed likewise on a finer grid. So any plan may split these sums as it likes.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include <tilewright/ops.hpp>
#include "graph/builders/build.hpp"
#include "graph/builders/weak_formula.hpp"

namespace tilewright {

using namespace detail;

namespace {

// A row is read twice, for its largest term and for its sums, so it should stay in registers.
constexpr Index shortest_row = 256, longest_row = 4096, cut_row = 2048;

Index last_extents(const Tensor& x, int axes) {
  return product({x.shape().end() - axes, x.shape().end()});
}

// Sums over the last `axes` axes, largest first, that together make the total.
Tensors folds_of(const Tensor& x, int axes, int count) {
  Axes over(axes);
  std::iota(over.begin(), over.end(), x.ndim() - axes);
  const auto terms = static_cast<std::uint64_t>(std::max<Index>(last_extents(x, axes), 4));
  const auto headroom = static_cast<int>(std::bit_width(terms - 1));

  Tensor rest = cast(x, f64), factor = 1.0;
  Tensor largest = maximum(cast(max(abs(x), over, true), f64), std::numeric_limits<double>::min());
  if (x.dtype() == f64) {  // the grid needs room above the largest term
    constexpr int room = 128;
    const Tensor scale =
        where(largest > std::ldexp(1.0, 1023 - room), std::ldexp(1.0, -room), cast(1, f64));
    rest = rest * scale;
    largest = largest * scale;
    factor = (1 / scale).reshape({x.shape().begin(), x.shape().end() - axes});
  }
  const Tensor bits = elementwise("reproducible_sum", Op::bitcast, i64, {largest});
  const Tensor power = elementwise("reproducible_sum", Op::bitcast, f64, {bits >> 52 << 52});
  // Adding it rounds to the grid. Infinities and NaN need none, and decide the first sum alone.
  Tensor shifter = where(isfinite(largest), power, 0.0) * std::ldexp(1.5, headroom);
  Tensors folds;
  while (std::ssize(folds) < count) {
    const Tensor rounded = (rest + shifter) - shifter;
    const Tensor total = sum(rounded, over) * factor;
    folds.push_back(folds.empty() ? total : where(isfinite(total), total, 0.0));
    rest = rest - rounded;
    shifter = shifter * std::ldexp(1.0, headroom - 54);
  }
  return folds;
}

// Two folds of each row over the last axes, along a new last axis. A long row is cut.
Tensor folds_of_rows(const Tensor& x, int axes) {
  Shape shape(x.shape().begin(), x.shape().end() - axes);
  const Index length = last_extents(x, axes), cuts = length > longest_row ? length / cut_row : 0;
  shape.push_back(length);
  const Tensor rows = x.reshape(shape);
  shape.back() = cuts;
  shape.push_back(cut_row);
  Tensors folds;
  for (const Tensor& part : {rows.slice(-1, {0, cuts * cut_row}).reshape(shape),
                             rows.slice(-1, {cuts * cut_row}).expand_dims(-2)}) {
    if (part.size() > 0) std::ranges::copy(folds_of(part, 1, 2), std::back_inserter(folds));
  }
  return concat(folds, -1);
}

Tensor exact_total(Tensor x, int axes) {
  if (last_extents(x, axes) > longest_row) {
    int row_axes = 1;
    while (last_extents(x, row_axes) < shortest_row) ++row_axes;
    x = folds_of_rows(x, row_axes);
    axes -= row_axes - 1;
  }
  const Tensors folds = folds_of(x, axes, 3);
  return folds[0] + (folds[1] + folds[2]);
}

}  // namespace

Tensor reproducible_sum(const Tensor& x, const Axes& axes, bool keep_dims) {
  Axes summed = checked_axes("reproducible_sum", axes, node_of("reproducible_sum", x)->shape);
  if (kind_of(x.dtype()) < Kind::real || x.size() == 0 || summed.empty())
    return sum(x, axes, keep_dims);
  if (is_weak(x)) {
    return in_both_precisions([&](DType precision) {
      return reproducible_sum(in_precision(x, precision), axes, keep_dims);
    });
  }
  if (is_complex(x)) {
    return make_complex(reproducible_sum(real(x), axes, keep_dims),
                        reproducible_sum(imag(x), axes, keep_dims));
  }
  std::ranges::sort(summed);
  Axes order = all_axes("reproducible_sum", x);
  std::ranges::stable_partition(
      order, [&](int axis) { return !std::ranges::binary_search(summed, axis); });
  const Tensor total =
      cast(exact_total(x.permute(order), static_cast<int>(summed.size())), x.dtype());
  Shape with_ones = x.shape();
  for (const int axis : summed) with_ones[axis] = 1;
  return keep_dims ? total.reshape(with_ones) : total;
}

Tensor reproducible_sum(const Tensor& x) {
  return reproducible_sum(x, all_axes("reproducible_sum", x));
}

}  // namespace tilewright
