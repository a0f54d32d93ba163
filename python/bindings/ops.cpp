// The functions that build formulas.
#include "python/bindings/bindings.hpp"

namespace tilewright::python {
namespace {

using ByAxis = std::vector<std::variant<Boundary, std::pair<Boundary, Boundary>>>;

std::vector<Sides> sides_of(const ByAxis& boundaries) {
  std::vector<Sides> sides;
  for (const auto& given : boundaries) {
    const auto* pair = std::get_if<1>(&given);
    sides.push_back(pair != nullptr ? Sides(pair->first, pair->second) : std::get<0>(given));
  }
  return sides;
}

template <class Reach>
void def_extension(nb::module_& module, const char* name,
                   Tensor (*alike)(const Tensor&, const Reach&, Boundary),
                   Tensor (*by_side)(const Tensor&, const Reach&, const std::vector<Sides>&),
                   auto reach_name, const char* doc) {
  module.def(name, alike, "x"_a, reach_name,
             "boundary"_a.sig("Boundary.constant(0)") = Boundary::constant(0), doc);
  const auto by_axis = [by_side](const Tensor& x, const Reach& reach, const ByAxis& boundary) {
    return by_side(x, reach, sides_of(boundary));
  };
  module.def(name, by_axis, "x"_a, reach_name, "boundary"_a,
             "With a boundary, or a (before, after) pair of them, for each axis.");
}

void bind_joining(nb::module_& module) {
  using Widths = std::vector<std::pair<Index, Index>>;
  nb::class_<Boundary>(module, "Boundary", "What lies past the ends of an axis.")
      .def_static("constant", &Boundary::constant, "value"_a, "v v | a b c | v v")
      .def_static("periodic", &Boundary::periodic, "b c | a b c | a b")
      .def_static("clamp", &Boundary::clamp, "a a | a b c | c c")
      .def_static("mirror", &Boundary::mirror, "c b | a b c | b a");

  module.def("concat", concat, "parts"_a, "axis"_a = 0, "Joins tensors along one of their axes.");
  module.def("stack", stack, "parts"_a, "axis"_a = 0, "Joins tensors along a new axis.");
  def_extension<Widths>(module, "pad", pad, pad, "widths"_a,
                        "Extends each axis by (before, after).");
  def_extension<Shape>(module, "shift", shift, shift, "offsets"_a, "result[i] = x[i + offsets].");
}

void bind_sources(nb::module_& module) {
  const auto given = [](nb::handle dtype) {
    return dtype.is_none() ? std::nullopt : std::optional(dtype_from(dtype));
  };
  module.def(
      "constant",
      [given](const ArrayLike& values, const DTypeLike& dtype) {
        if (!dtype.is_none() && !names_a_dtype(dtype)) throw nb::next_overload();
        return constant_from(values, {}, given(dtype));
      },
      "values"_a, "dtype"_a = nb::none(), "A copy of an array, which is kept in the graph.");
  module.def(
      "constant",
      [given](const Shape& shape, const ArrayLike& values, const DTypeLike& dtype) {
        return constant_from(values, shape, given(dtype));
      },
      "shape"_a, "row_major"_a, "dtype"_a = nb::none(), "The same, in a shape of its own.");
  module.def("full", full, "dtype"_a, "shape"_a, "scalar"_a, "One value in every element.");
  module.def("iota", iota, "shape"_a, "axis"_a, "Each element's index on `axis`, as i64.");
  module.def("uniform", uniform, "dtype"_a, "shape"_a, "seed"_a, "Random numbers in [0, 1).");
  module.def("normal", normal, "dtype"_a, "shape"_a, "seed"_a,
             "Gaussian, of mean 0 and variance 1.");
}

void bind_elementwise(nb::module_& module) {
  const auto unary = [&](const char* name, Tensor (*op)(const Tensor&), const char* doc) {
    module.def(name, op, "x"_a, doc);
  };
  const auto binary = [&](const char* name, Tensor (*op)(const Tensor&, const Tensor&),
                          const char* doc) { module.def(name, op, "a"_a, "b"_a, doc); };
  binary("equal", equal, "a == b.");
  binary("not_equal", not_equal, "a != b.");
  binary("minimum", minimum, "The smaller of each pair. NaN wins.");
  binary("maximum", maximum, "The larger of each pair. NaN wins.");
  binary("pow", pow, "a ** b.");
  binary("atan2", atan2, "The angle of the point (b, a).");
  binary("hypot", hypot, "sqrt(a * a + b * b), without overflow.");
  binary("fmod", fmod, "The remainder of a / b, with a's sign.");
  binary("copysign", copysign, "a's magnitude with b's sign.");
  binary("dot", dot, "The inner product of two vectors, not conjugated.");
  binary("matmul", matmul, "a @ b, batched as in NumPy.");

  unary("logical_not", [](const Tensor& x) { return !x; }, "Whether each element is zero.");
  unary("abs", abs, "The magnitude.");
  unary("sqrt", sqrt, "The square root.");
  unary("cbrt", cbrt, "The cube root.");
  unary("exp", exp, "e ** x.");
  unary("exp2", exp2, "2 ** x.");
  unary("expm1", expm1, "exp(x) - 1, accurate near 0.");
  unary("log", log, "The natural logarithm.");
  unary("log2", log2, "The logarithm to base 2.");
  unary("log10", log10, "The logarithm to base 10.");
  unary("log1p", log1p, "log(1 + x), accurate near 0.");
  unary("sin", sin, "The sine.");
  unary("cos", cos, "The cosine.");
  unary("tan", tan, "The tangent.");
  unary("asin", asin, "The inverse sine.");
  unary("acos", acos, "The inverse cosine.");
  unary("atan", atan, "The inverse tangent.");
  unary("sinh", sinh, "The hyperbolic sine.");
  unary("cosh", cosh, "The hyperbolic cosine.");
  unary("tanh", tanh, "The hyperbolic tangent.");
  unary("asinh", asinh, "The inverse hyperbolic sine.");
  unary("acosh", acosh, "The inverse hyperbolic cosine.");
  unary("atanh", atanh, "The inverse hyperbolic tangent.");
  unary("erf", erf, "The error function.");
  unary("erfc", erfc, "1 - erf(x), accurate for large x.");
  unary("floor", floor, "Rounds down.");
  unary("ceil", ceil, "Rounds up.");
  unary("trunc", trunc, "Rounds toward zero.");
  unary("round", round, "Rounds ties away from zero, as C does. NumPy's round is `rint`.");
  unary("rint", rint, "Rounds ties to even.");
  unary("isnan", isnan, "Whether each element is NaN.");
  unary("isinf", isinf, "Whether each element is infinite.");
  unary("isfinite", isfinite, "Whether each element is neither infinite nor NaN.");
  unary("real", real, "The real part.");
  unary("imag", imag, "The imaginary part.");
  unary("conj", conj, "The complex conjugate.");

  module.def("make_complex", make_complex, "real"_a, "imag"_a, "real + imag * 1j.");
  module.def("where", where, "condition"_a, "a"_a, "b"_a, "a where the condition holds, else b.");
  module.def("cast", cast, "x"_a, "dtype"_a, "Converts each element. Reals saturate as integers.");
}

void bind_reductions(nb::module_& module) {
  // Each is also a method, and takes NumPy's keywords beside its own.
  const auto reduction = [&]<class List>(const char* name, Tensor (*over_all)(const Tensor&),
                                         Tensor (*over)(const Tensor&, List, bool),
                                         const std::string& what) {
    const auto reduce = [=](const Tensor& x, const std::optional<Axes>& axes, bool keep_dims,
                            const std::optional<Axes>& axis, bool keepdims) {
      if (axes && axis) fail("{}: give axes or axis, not both", name);
      if (axes || axis) return over(x, axes ? *axes : *axis, keep_dims || keepdims);
      return keep_dims || keepdims ? over_all(x).reshape(Shape(x.ndim(), 1)) : over_all(x);
    };
    const std::string doc = what + " over `axes`, or over all. `axis` and `keepdims` are synonyms.";
    const auto define = [&](auto scope, auto... first) {
      scope.def(name, reduce, first..., "axes"_a = nb::none(), "keep_dims"_a = false, nb::kw_only(),
                "axis"_a = nb::none(), "keepdims"_a = false, doc.c_str());
    };
    define(module, "x"_a);
    define(nb::borrow<nb::class_<Tensor>>(nb::type<Tensor>()));
  };
  reduction("sum", sum, sum, "The sum");
  reduction("reproducible_sum", reproducible_sum, reproducible_sum,
            "The sum, with the same bits everywhere,");
  reduction("prod", prod, prod, "The product");
  reduction("mean", mean, mean, "The mean");
  reduction("min", min, min, "The smallest element");
  reduction("max", max, max, "The largest element");
  reduction("any", any, any, "Whether any element is true,");
  reduction("all", all, all, "Whether every element is true,");

  module.def("argmin", argmin, "x"_a, "axis"_a, "The first position of the smallest, as i64.");
  module.def("argmax", argmax, "x"_a, "axis"_a, "The first position of the largest, as i64.");
  module.def("softmax", softmax, "x"_a, "axis"_a = -1, "exp(x) over its sum along `axis`.");
  module.def("einsum", einsum, "spec"_a, "operands"_a, "A contraction in NumPy's notation.");
  module.def(
      "einsum",
      [](std::string_view spec, const nb::args& given) {
        std::vector<Tensor> operands;
        if (!nb::try_cast(given, operands)) throw nb::next_overload();
        return einsum(spec, operands);
      },
      "spec"_a, "operands"_a, "The same, with the operands one by one.");
}

void bind_indexing_by_data(nb::module_& module) {
  using Scatter = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, int);
  module.def("take", nb::overload_cast<const Tensor&, const Tensor&, int>(take), "x"_a, "indices"_a,
             "axis"_a = 0, "Replaces `axis` by the indices' axes. No index may be negative.");
  module.def("scatter", static_cast<Scatter>(scatter), "base"_a, "indices"_a, "values"_a,
             "axis"_a = 0, "`base` with the values put at the indices. The last one wins.");
  module.def("scatter_add", static_cast<Scatter>(scatter_add), "base"_a, "indices"_a, "values"_a,
             "axis"_a = 0, "`base` with the values added at the indices.");

  using ScatterAt = Tensor (*)(const Tensor&, const Tensors&, const Tensor&);
  const char* const by_axis = "With one tensor of indices for each of the leading axes.";
  module.def("take", nb::overload_cast<const Tensor&, const Tensors&>(take), "x"_a, "indices"_a,
             by_axis);
  module.def("scatter", static_cast<ScatterAt>(scatter), "base"_a, "indices"_a, "values"_a,
             by_axis);
  module.def("scatter_add", static_cast<ScatterAt>(scatter_add), "base"_a, "indices"_a, "values"_a,
             by_axis);
}

void bind_loops(nb::module_& module) {
  module.def("iterate", iterate, "state"_a, "condition"_a, "body"_a, "max_passes"_a,
             "Each element replaces its state, a list of tensors, by `body(state)` while "
             "`condition(state)` holds. The callbacks run once, here.");
  module.def(
      "scan", scan, "step"_a, "initial"_a, "inputs"_a, "axis"_a, "reverse"_a = false,
      "The state after each `step(state, inputs_at)` along `axis`. The callback runs once, here.");
  module.def("cumsum", cumsum, "x"_a, "axis"_a = -1, "The running sums along `axis`.");
  module.def("cumprod", cumprod, "x"_a, "axis"_a = -1, "The running products along `axis`.");
  module.def("solve_tridiagonal", solve_tridiagonal, "lower"_a, "diagonal"_a, "upper"_a, "right"_a,
             "axis"_a = -1, "Solves one system on each line along `axis`, without pivoting.");
}

void bind_order_and_spectra(nb::module_& module) {
  module.def("sort", sort, "x"_a, "axis"_a = -1, "Rising and stable, with NaN last.");
  module.def("argsort", argsort, "x"_a, "axis"_a = -1, "The positions that would sort it, as i64.");
  module.def("grad", grad, "loss"_a, "with_respect_to"_a,
             "The gradients of a real scalar, as formulas.");
  module.def("top_k", top_k, "x"_a, "k"_a, "axis"_a = -1, "The k largest, and their positions.");
  module.def("fft", fft, "x"_a, "axes"_a = -1, "NumPy's fftn over `axes`.");
  module.def("ifft", ifft, "x"_a, "axes"_a = -1, "NumPy's ifftn over `axes`.");
  module.def("rfft", rfft, "x"_a, "axes"_a = -1, "NumPy's rfftn over `axes`.");
  module.def("irfft", irfft, "x"_a, "length"_a, "axes"_a = -1,
             "NumPy's irfftn. `length` is the result's extent on the last of `axes`.");
}

void bind_annotations(nb::module_& module) {
  module.def("named", named, "x"_a, "name"_a,
             "Reports and profiles list the formula's work under this name. A / nests.");
  module.def("on_tiles", on_tiles, "x"_a, "first"_a, "count"_a,
             "Keeps the formula's work and temporaries on these tiles.");
  module.def("with_layout", with_layout, "x"_a, "layout"_a, "Stores the formula in this layout.");
  module.def("stop_gradient", stop_gradient, "x"_a, "A constant to differentiation.");
}

}  // namespace

void bind_ops(nb::module_& module) {
  bind_joining(module);
  bind_sources(module);
  bind_elementwise(module);
  bind_reductions(module);
  bind_indexing_by_data(module);
  bind_loops(module);
  bind_order_and_spectra(module);
  bind_annotations(module);
}

}  // namespace tilewright::python
