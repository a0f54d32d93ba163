#include "tests/support/random_formula.hpp"

#include <cmath>

#include "tests/support/idioms.hpp"

namespace tilewright::testing {
namespace {

Shape with_extent(Shape shape, int axis, Index extent) {
  shape[axis] = extent;
  return shape;
}

Shape with_new_axis(Shape shape, int axis, Index extent) {
  shape.insert(shape.begin() + axis, extent);
  return shape;
}

bool rounds(DType dtype) { return kind_of(dtype) >= Kind::real; }

Tensor convert(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const bool drops_imaginary =
      kind_of(x.dtype()) == Kind::complex && kind_of(dtype) != Kind::complex;
  return cast(drops_imaginary ? real(x) : x, dtype);
}

// The sign of a reduction's zero depends on its order, and adding zero makes it positive.
Tensor without_negative_zero(const Tensor& x) { return rounds(x.dtype()) ? x + 0 : x; }

}  // namespace

Formulas::Formulas(Dice& dice, Trial& trial, bool is_large)
    : dice_(dice),
      trial_(trial),
      is_large_(is_large),
      usual_dtypes_{dice.pick(all_dtypes), dice.pick({f32, i32, f64})} {}

Shape Formulas::shape() {
  if (!is_large_ || dice_.one_in(6)) return dice_.shape();
  Shape shape(dice_.pick({1, 2, 2, 2, 3}));
  const Index longest = shape.size() == 1 ? 32768 : shape.size() == 2 ? 192 : 32;
  for (Index& extent : shape) {
    extent = dice_.one_in(2) ? dice_.between(1, longest) : longest / 4 * dice_.between(1, 4);
  }
  return shape;
}

// Of an axis to sum over, for a result of this many elements.
Index Formulas::long_axis(Index results) {
  const Index longest = std::max<Index>(100'000 / std::max<Index>(results, 1), 2);
  return dice_.one_in(2) ? dice_.between(1, longest)
                         : Index{1} << dice_.between(0, std::ilogb(longest));
}

DType Formulas::dtype() {
  return dice_.one_in(6) ? dice_.pick(all_dtypes) : dice_.pick(usual_dtypes_);
}

Tensor Formulas::new_variable(const Shape& shape, DType type) {
  return variables.emplace_back(trial_.variable(type, shape, dice_.data(type, size_of(shape))));
}

// A view of `x` with the given shape: a window where there is room for one.
Tensor Formulas::fit(const Tensor& x, const Shape& shape) {
  if (std::ranges::equal(shape, x.shape(), std::less_equal())) {
    std::vector<Range> window;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const Index begin = dice_.between(0, x.shape()[axis] - shape[axis]);
      window.push_back({begin, begin + shape[axis]});
    }
    return x.slice(window);
  }
  const Index size = size_of(shape);
  const Index copies = size / x.size() + 1;
  const Tensor flat =
      (size <= x.size() ? x : x.flatten().broadcast_to({copies, x.size()})).flatten();
  const Index begin = dice_.between(0, flat.size() - size);
  return flat.slice(0, {begin, begin + size}).reshape(shape);
}

Tensor Formulas::leaf(const Shape& shape, DType type) {
  const Index choice = dice_.below(16);
  if (choice == 0) return full(type, shape, true);
  if (choice == 1 && !shape.empty()) return convert(iota(shape, dice_.axis(shape.size())), type);
  if (choice == 2 && kind_of(type) == Kind::real) return uniform(type, shape, dice_.below(100));
  if (choice == 3) {
    std::vector<Index> numbers(size_of(shape));
    for (Index& number : numbers) number = dice_.between(-9, 9);
    return convert(fixed.emplace_back(trial_.storage(constant(shape, numbers))), type);
  }
  if (choice < 7) return new_variable(shape, type);
  const Tensor x = dice_.pick(choice < 13 && !favourite_.empty() ? favourite_ : variables);
  return x.size() == 0 ? new_variable(shape, type) : convert(fit(x, shape), type);
}

// Of an idiom. Most are loaded from memory, so that a compiler sees the idiom and nothing else.
Tensor Formulas::operand(const Shape& shape, DType type, int depth) {
  if (dice_.one_in(3)) return new_variable(shape, type);
  return formula(shape, type, dice_.one_in(4) ? depth : 0);
}

// Small integers, which add up exactly in any order.
Tensor Formulas::summable(const Shape& shape, DType type, int depth) {
  if (!rounds(type)) return formula(shape, type, depth);
  if (dice_.one_in(2)) return cast(formula(shape, i32, depth) % 5 - 2, type);
  const bool transposed = dice_.one_in(3);
  const Shape stored = transposed ? Shape(shape.rbegin(), shape.rend()) : shape;
  const Tensor x =
      fixed.emplace_back(trial_.variable(type, stored, dice_.small_integers(type, size_of(shape))));
  return transposed ? x.transpose() : x;
}

Tensor Formulas::view(const Shape& shape, DType type, int depth) {
  const auto of = [&](const Shape& input) { return formula(input, type, depth); };
  if (shape.empty() || dice_.one_in(8)) {
    const int axis = dice_.axis(shape.size() + 1);
    return of(with_new_axis(shape, axis, 3)).index(axis, dice_.between(-3, 2));
  }
  const int axis = dice_.axis(shape.size());
  switch (dice_.below(5)) {
    case 0: {
      const Axes order = dice_.permutation(shape.size());
      Shape input(shape.size());
      for (std::size_t i = 0; i < shape.size(); ++i) input[order[i]] = shape[i];
      return of(input).permute(order);
    }
    case 1:
      return of(shape).reverse(axis);
    case 2:
      return of(dice_.shape_of_size(size_of(shape))).reshape(shape);
    case 3:
      return of(with_extent(shape, axis, 1)).broadcast_to(shape);
    default: {
      const Index begin = dice_.below(4), step = dice_.between(1, 3);
      const Index end = begin + shape[axis] * step;
      return of(with_extent(shape, axis, end + dice_.below(3))).slice(axis, {begin, end, step});
    }
  }
}

Tensor Formulas::joined(const Shape& shape, DType type, int depth) {
  const int axis = dice_.axis(shape.size());
  const Index extent = shape[axis];
  const auto part = [&](Index n) { return formula(with_extent(shape, axis, n), type, depth); };
  switch (dice_.below(4)) {
    case 0: {
      const Index cut = dice_.between(0, extent);
      return concat({part(cut), part(extent - cut)}, axis);
    }
    case 1: {
      Shape inner = shape;
      std::vector<std::pair<Index, Index>> widths;
      for (Index& kept : inner) {
        const Index extra = dice_.one_in(2) ? 0 : dice_.below(kept);
        const Index before = dice_.between(0, extra);
        widths.emplace_back(before, extra - before);
        kept -= extra;
      }
      const Tensor x = formula(inner, type, depth);
      return pad(x, widths, dice_.boundary());
    }
    default: {
      Shape offsets(shape.size());
      for (Index& offset : offsets) offset = dice_.between(-1, 1);
      if (dice_.one_in(3)) offsets[axis] = dice_.between(-2 * extent, 2 * extent);
      const Tensor x = part(extent);
      if (dice_.one_in(2)) return shift(x, offsets, dice_.boundary());
      std::vector<Sides> sides;
      while (sides.size() < shape.size()) sides.push_back({dice_.boundary(), dice_.boundary()});
      return shift(x, offsets, sides);
    }
  }
}

// Too wide or too deep for one stage, so that the compiler has to cut it.
Tensor Formulas::sprawling(const Shape& shape, DType type) {
  const auto mix = [&](const Tensor& a, const Tensor& b) { return rounds(type) ? a - b : a ^ b; };
  std::vector<Tensor> parts(dice_.between(30, 45));
  const Shape part_shape = dice_.one_in(2) ? shape : Shape{dice_.between(1, 3)};
  for (Tensor& part : parts) part = formula(part_shape, type, dice_.one_in(8) ? 1 : 0);
  if (dice_.one_in(2)) {
    const int axis = dice_.axis(part_shape.size());
    const Tensor all_parts = dice_.one_in(2) ? stack(parts, axis) : concat(parts, axis);
    const Tensor result = mix(all_parts, leaf(all_parts.shape(), type));
    earlier_.push_back(result);
    return fit(dice_.one_in(2) ? result : all_parts, shape);
  }
  Tensor chain = parts[0];
  for (Index links = dice_.between(30, 250); links > 0; --links) {
    const Tensor other = dice_.pick(parts);
    chain = mix(other, dice_.one_in(6) ? chain.reverse(0) : chain);
    if (dice_.one_in(20)) parts.push_back(chain);
  }
  return fit(chain, shape);
}

Tensor Formulas::unary(const Shape& shape, DType type, int depth) {
  if (dice_.one_in(3)) return convert(formula(shape, dtype(), depth), type);
  const Tensor x = formula(shape, type, depth);
  switch (kind_of(type)) {
    case Kind::boolean:
      return !x;
    case Kind::integer:
      return dice_.pick({-x, ~x, abs(x)});
    case Kind::real:
      return dice_.pick(
          {-x, abs(x), sqrt(abs(x)), floor(x * 4), ceil(x), trunc(x), round(x * 4), rint(x * 4)});
    default:
      return dice_.pick({-x, conj(x), make_complex(imag(x), real(x))});
  }
}

Tensor Formulas::binary(const Shape& shape, DType type, int depth) {
  const Tensor a = formula(shape, type, depth);
  const Shape trailing(shape.begin() + dice_.axis(shape.size() + 1), shape.end());
  Tensor b = formula(dice_.one_in(3) ? trailing : shape, type, depth);
  if (type != boolean && dice_.one_in(4)) b = rounds(type) ? Tensor(0.3) : dice_.between(0, 9);
  if (dice_.one_in(6)) return where(formula(shape, boolean, depth), a, b);
  switch (kind_of(type)) {
    case Kind::boolean:
      return dice_.pick({a & b, a | b, a ^ b});
    case Kind::integer:
      return dice_.pick({a + b, a + b, a - b, b - a, a * b, a / b, a % b, a & b, a | b, a ^ b,
                         a << b, a >> b, minimum(a, b), maximum(a, b)});
    case Kind::real:
      return dice_.pick({a + b, a + b, a - b, b - a, a * b, a * b + a, a / b, b / a, a % b,
                         minimum(a, b) + 0, maximum(a, b) + 0});
    default:
      return dice_.pick({a + b, a - b, a * b, a / b});
  }
}

Tensor Formulas::comparison(const Shape& shape, int depth) {
  const Tensor a = formula(shape, dtype(), depth);
  const Tensor b = formula(shape, dtype(), depth);
  if (kind_of(a.dtype()) == Kind::complex || kind_of(b.dtype()) == Kind::complex) {
    return dice_.pick({equal(a, b), not_equal(a, b)});
  }
  return dice_.pick({a<b, a <= b, a> b, a >= b, equal(a, b), not_equal(a, b)});
}

Tensor Formulas::idiom(const Shape& shape, DType type, int depth) {
  const bool is_ordered = kind_of(type) == Kind::integer || kind_of(type) == Kind::real;
  const DType inner =
      is_ordered && !dice_.one_in(3) ? type : dice_.pick({i32, i32, i32, i8, u8, u32, i64, f32});
  Idioms idioms(dice_, inner, [&] { return operand(shape, inner, depth); });
  if (type == boolean) return idioms.condition();
  const Tensor x = idioms.any();
  // Integers scaled to coordinates, in the precision of the result.
  return rounds(type) && !rounds(inner) && dice_.one_in(2) ? 0.5 + x * 0.001 : x;
}

// What a maximum or minimum is taken of. Negating turns the one into the other.
Tensor Formulas::contenders(const Shape& shape, DType type, int depth) {
  if (type == boolean || dice_.one_in(2)) return formula(shape, type, depth);
  const Tensor x = -operand(shape, dice_.one_in(2) ? type : dice_.pick({i32, i32, i8}), depth);
  return dice_.one_in(4) && !rounds(x.dtype()) ? cast(x, i64) : x;
}

Tensor Formulas::reduction(const Shape& shape, DType type, int depth) {
  const int axis = dice_.axis(shape.size() + 1);
  const Index length = is_large_                               ? long_axis(size_of(shape))
                       : size_of(shape) < 8 && dice_.one_in(2) ? dice_.between(30, 700)
                                                               : dice_.pick({1, 2, 3, 5, 8, 17});
  Shape input = with_new_axis(shape, axis, length);
  if (kind_of(type) != Kind::complex && dice_.one_in(6)) {
    const Tensor x = contenders(input, type, depth);
    return dice_.pick({argmin(x, axis), argmax(x, axis)});
  }
  Axes axes = {axis};
  if (dice_.one_in(3)) {
    input.push_back(dice_.between(1, 4));
    axes.push_back(-1);
  }
  if (kind_of(type) == Kind::complex || dice_.one_in(2)) {
    if (rounds(type) && dice_.one_in(4)) return reproducible_sum(formula(input, type, depth), axes);
    const Tensor x = summable(input, type, depth);
    return rounds(type) && dice_.one_in(4) ? mean(x, axes) : sum(x, axes);
  }
  if (kind_of(type) == Kind::integer && dice_.one_in(3)) {
    return prod(formula(input, type, depth), axes);
  }
  const Tensor x = contenders(input, type, depth);
  if (type == boolean) return dice_.pick({any(x, axes), all(x, axes)});
  return dice_.pick({min(x, axes), max(x, axes)});
}

Tensor Formulas::contraction(const Shape& shape, DType type, int depth) {
  const Index inner = is_large_ ? long_axis(size_of(shape) / (shape.size() < 2 ? 1 : 16) + 8)
                                : dice_.pick({0, 1, 2, 3, 4, 7, 16});
  if (shape.size() < 2) {
    const Tensor a =
        summable(with_new_axis(shape, static_cast<int>(shape.size()), inner), type, depth);
    const Tensor b = summable({inner}, type, depth);
    return shape.empty() ? dot(a, b) : matmul(a, b);
  }
  const int last = static_cast<int>(shape.size()) - 1;
  const Tensor a = summable(with_extent(shape, last, inner), type, depth);
  const Shape right =
      dice_.one_in(2) ? Shape{inner, shape[last]} : with_extent(shape, last - 1, inner);
  return matmul(a, summable(right, type, depth));
}

// A convolution or a pooling whose result has the shape, which has one to three axes.
Tensor Formulas::windowed(const Shape& shape, DType type, int depth) {
  Shape result = shape;
  result.insert(result.begin(), 4 - shape.size(), 1);
  Shape images = result, window(2), stride(2), padding(2);
  for (const int axis : {0, 1}) {
    window[axis] = dice_.between(1, 3);
    stride[axis] = dice_.between(1, 2);
    padding[axis] = dice_.between(0, (window[axis] - 1) / 2);
    images[2 + axis] = (result[2 + axis] - 1) * stride[axis] + window[axis] - 2 * padding[axis];
  }
  if (kind_of(type) != Kind::complex && dice_.one_in(2)) {
    const Pooled pooled = max_pool2d(contenders(images, type, depth), {window, stride, padding});
    return dice_.pick({pooled.values, pooled.selectors}).reshape(shape);
  }
  images[1] = dice_.between(1, 3);
  const Tensor x = summable(images, type, depth);
  const Tensor filters = summable({result[1], images[1], window[0], window[1]}, type, 0);
  return conv2d(x, filters, {stride, padding}).reshape(shape);
}

Tensor Formulas::indices(const Shape& shape, Index extent) {
  if (dice_.one_in(2)) return cast(formula(shape, i32, 1) % extent, dice_.pick({i32, i64, u32}));
  const DType type = dice_.pick({i32, i64});
  const auto start = [&] {
    if (shape.empty() || dice_.one_in(2)) return cast(operand(shape, i32, 1), type);
    return cast(iota(shape, dice_.axis(shape.size())), type);
  };
  return Idioms(dice_, type, start).position(extent);
}

Tensor Formulas::taken(const Shape& shape, DType type, int depth) {
  if (dice_.one_in(4)) {
    const Shape table{dice_.between(1, 9), dice_.between(1, is_large_ ? 900 : 9)};
    const Tensor x = formula(table, type, depth);
    return take(x,
                {indices(shape, table[0]), indices(dice_.one_in(2) ? shape : Shape{}, table[1])});
  }
  const int axis = dice_.axis(shape.size() + 1);
  const auto first = shape.begin() + axis;
  const auto last = first + dice_.between(0, std::min<Index>(2, shape.end() - first));
  const Index extent = dice_.between(1, 9);
  Shape input(shape.begin(), first);
  input.push_back(extent);
  input.insert(input.end(), last, shape.end());
  const Tensor x = formula(input, type, depth);
  return take(x, indices(Shape(first, last), extent), axis);
}

Tensor Formulas::scattered(const Tensor& base, int depth) {
  const int axis = dice_.axis(base.ndim());
  const Index count =
      is_large_ ? long_axis(base.size() / base.shape()[axis] * 8) : dice_.between(1, 6);
  const Tensor at = indices({count}, base.shape()[axis]);
  const Shape shape = dice_.one_in(4) ? Shape{} : with_extent(base.shape(), axis, count);
  const DType type = base.dtype();
  if (type == boolean || dice_.one_in(2))
    return scatter(base, at, formula(shape, type, depth), axis);
  const Tensor exact_base = rounds(type) ? summable(base.shape(), type, depth) : base;
  return scatter_add(exact_base, at, summable(shape, type, depth), axis);
}

Tensor Formulas::formula(const Shape& shape, DType type, int depth) {
  if (depth-- <= 0 || size_of(shape) > (is_large_ ? 120'000 : 3000) || shape.size() > 5) {
    return leaf(shape, type);
  }
  // Formulas that several assignments share, with writes between them.
  if (!earlier_.empty() && dice_.one_in(8)) return convert(fit(dice_.pick(earlier_), shape), type);

  const bool has_axis = !shape.empty() && size_of(shape) > 0;
  const Index choice = dice_.below(35);
  Tensor result;
  if (has_axis && size_of(shape) < 200 && dice_.one_in(150)) {
    result = sprawling(shape, type);
  } else if (choice >= 32 && has_axis) {
    result = choice == 32 ? scanned(shape, type, depth) : along_lines(shape, type, depth);
  } else if (choice >= 31) {
    result = iterated(shape, type, depth);
  } else if (choice >= 25) {
    result = idiom(shape, type, depth);
  } else if (choice < 5) {
    result = view(shape, type, depth);
  } else if (choice < 9 && has_axis) {
    result = joined(shape, type, depth);
  } else if (choice < 11) {
    result = unary(shape, type, depth);
  } else if (choice < 18) {
    result = type == boolean && choice < 15 ? comparison(shape, depth) : binary(shape, type, depth);
  } else if (choice < 21) {
    result = without_negative_zero(reduction(shape, type, depth));
  } else if (choice < 23) {
    const bool slides = has_axis && shape.size() < 4 && dice_.one_in(2);
    result = without_negative_zero(slides ? windowed(shape, type, depth)
                                          : contraction(shape, type, depth));
  } else if (choice < 24 || !has_axis) {
    result = taken(shape, type, depth);
  } else {
    result = scattered(formula(shape, type, depth), depth);
  }
  result = convert(result, type);
  if (result.size() > 0) earlier_.push_back(result);
  return result;
}

}  // namespace tilewright::testing
