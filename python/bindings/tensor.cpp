// The class Tensor: its properties, views and operators.
#include <functional>

#include "graph/base/box.hpp"
#include "graph/base/dtype.hpp"
#include "python/bindings/bindings.hpp"

namespace tilewright::python {
namespace {

using Operator = Tensor (*)(const Tensor&, const Tensor&);

bool are_whole(const Tensor& a, const Tensor& b) {
  return detail::kind_of(detail::promote(a.dtype(), b.dtype())) <= detail::Kind::integer;
}

// C++'s `/` is Python's `//` for integers, and its `/` for the rest.
Tensor true_quotient(const Tensor& a, const Tensor& b) {
  return (are_whole(a, b) ? a * 1.0 : a) / b;
}

Tensor floor_quotient(const Tensor& a, const Tensor& b) {
  if (are_whole(a, b)) return a / b;
  // floor(a / b) would be one too high where the quotient rounds up to a whole number.
  const Tensor rest = fmod(a, b);
  const Tensor toward_zero = rint((a - rest) / b);
  const Tensor is_above = not_equal(rest, 0) & not_equal(rest < 0, b < 0);
  return where(equal(b, 0), a / b, where(is_above, toward_zero - 1, toward_zero));
}

template <class Function>
Tensor applied(const Tensor& a, const Tensor& b) {
  return Function()(a, b);
}

void bind_operators(nb::class_<Tensor>& tensor) {
  const auto one_way = [&](const std::string& name, Operator apply) {
    tensor.def(("__" + name + "__").c_str(), apply, nb::is_operator());
  };
  const auto both_ways = [&](const std::string& name, Operator apply) {
    one_way(name, apply);
    const auto reflected = [apply](const Tensor& b, const Tensor& a) { return apply(a, b); };
    tensor.def(("__r" + name + "__").c_str(), reflected, nb::is_operator());
  };
  both_ways("add", applied<std::plus<>>);
  both_ways("sub", applied<std::minus<>>);
  both_ways("mul", applied<std::multiplies<>>);
  both_ways("truediv", true_quotient);
  both_ways("floordiv", floor_quotient);
  both_ways("mod", applied<std::modulus<>>);
  both_ways("pow", pow);
  both_ways("matmul", matmul);
  both_ways("and", applied<std::bit_and<>>);
  both_ways("or", applied<std::bit_or<>>);
  both_ways("xor", applied<std::bit_xor<>>);
  both_ways("lshift", [](const Tensor& a, const Tensor& b) { return a << b; });
  both_ways("rshift", [](const Tensor& a, const Tensor& b) { return a >> b; });
  one_way("lt", applied<std::less<>>);
  one_way("le", applied<std::less_equal<>>);
  one_way("gt", applied<std::greater<>>);
  one_way("ge", applied<std::greater_equal<>>);
  tensor
      .def("__eq__", equal, nb::is_operator(),
           nb::sig("def __eq__(self, other: object, /) -> Tensor"))
      .def("__ne__", not_equal, nb::is_operator(),
           nb::sig("def __ne__(self, other: object, /) -> Tensor"))
      .def("__hash__", [](nb::handle x) { return std::hash<PyObject*>()(x.ptr()); })
      .def("__neg__", [](const Tensor& x) { return -x; })
      .def("__pos__", [](const Tensor& x) { return x; })
      .def("__invert__", [](const Tensor& x) { return ~x; })
      .def("__abs__", [](const Tensor& x) { return abs(x); });
  // NumPy then leaves `array * tensor` to the tensor.
  tensor.attr("__array_ufunc__") = nb::none();
}

// Both f(2, 3) and f((2, 3)).
template <class Integers>
Integers spread_or_not(std::string_view op, const nb::args& given) {
  Integers values;
  if (nb::try_cast(given.size() == 1 ? given[0] : nb::handle(given), values)) return values;
  fail("{}: {} are not integers", op, nb::repr(given).c_str());
}

void bind_views(nb::class_<Tensor>& tensor) {
  const auto permute = [](const Tensor& x, const nb::args& axes) {
    return x.permute(spread_or_not<Axes>("permute", axes));
  };
  tensor
      .def("__getitem__", indexed, nb::arg().none(),
           "NumPy's indexing. Integers, slices, None and ... give a view; arrays and tensors of "
           "integers, and NumPy masks, give a formula.")
      .def("index", &Tensor::index, "axis"_a, "i"_a, "The view at `i` of `axis`, which it drops.")
      .def(
          "slice", [](const Tensor& x, int axis, Range range) { return x.slice(axis, range); },
          "axis"_a, "range"_a, "A slice of one axis. A bound past the axis is an Error.")
      .def(
          "slice", [](const Tensor& x, const std::vector<Range>& all) { return x.slice(all); },
          "leading_axes"_a, "One slice for each of the leading axes.")
      .def(
          "reshape",
          [](const Tensor& x, const nb::args& shape) {
            return x.reshape(spread_or_not<Shape>("reshape", shape));
          },
          "shape"_a,
          nb::sig("def reshape(self, *shape: int | collections.abc.Sequence[int]) -> Tensor"),
          "The same elements in another shape. One -1 is inferred.")
      .def("flatten", &Tensor::flatten, "The elements on one axis, in row-major order.")
      .def("expand_dims", &Tensor::expand_dims, "axis"_a, "With a new axis of one element.")
      .def("permute", permute, "axes"_a,
           nb::sig("def permute(self, *axes: int | collections.abc.Sequence[int]) -> Tensor"),
           "With the axes in this order.")
      .def(
          "transpose",
          [permute](const Tensor& x, const nb::args& axes) {
            return axes.size() == 0 ? x.transpose() : permute(x, axes);
          },
          "axes"_a,
          nb::sig("def transpose(self, *axes: int | collections.abc.Sequence[int]) -> Tensor"),
          "With the axes reversed, or in the given order.")
      .def_prop_ro("T", &Tensor::transpose, "With the axes reversed.")
      .def("reverse", &Tensor::reverse, "axis"_a, "With one axis backward.")
      .def("broadcast_to", &Tensor::broadcast_to, "shape"_a, "Repeated to fill a shape.");
}

Index length_of(const Tensor& x) {
  if (x.ndim() == 0) throw nb::type_error("a tensor of shape [] has no length");
  return x.shape()[0];
}

[[noreturn]] void fail_for_want_of_values(std::string_view op, std::string_view remedy) {
  fail("{}: a tensor is a formula, and has no values of its own; {}", op, remedy);
}

void bind_protocols(nb::class_<Tensor>& tensor) {
  tensor.def("__len__", length_of)
      .def(
          "__iter__",
          [](nb::pointer_and_handle<Tensor> x) {
            const nb::dict builtins = nb::builtins();
            const nb::object rows = call(builtins["range"], length_of(*x.p));
            return call(builtins["map"], x.h.attr("__getitem__"), rows);
          },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[Tensor]"))
      .def("__bool__",
           [](const Tensor&) -> bool {
             fail_for_want_of_values("bool", "use where, if_else, & and |, or Engine.item");
           })
      .def("__array__",
           [](const Tensor&, const nb::args&, const nb::kwargs&) {
             fail_for_want_of_values("array", "use Engine.read, or stack for a list of tensors");
           })
      .def(
          "__setitem__",
          [](const Tensor&, nb::handle, nb::handle) {
            fail_for_want_of_values("x[...] = y", "use assign(x[...], y), or Engine.write");
          },
          nb::arg().none(), nb::arg().none())
      .def("__str__", printed<Tensor>)
      .def("__repr__", [](const Tensor& x) {
        return fmt::format("<Tensor {}{}>", printed(x.dtype()), detail::text(x.shape()));
      });
}

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> tensor(
      module, "Tensor",
      "A variable, a view or a formula. It holds no values: it is evaluated each time that an "
      "assignment which uses it runs. Indexing, operators and broadcasting are NumPy's.");
  tensor
      .def(
          "__init__", [](Unmade<Tensor> x, const Tensor& value) { new (x.place) Tensor(value); },
          "value"_a,
          "A Python number, which adopts the type of what it meets, or an array as a constant.")
      .def_prop_ro(
          "shape",
          [](const Tensor& x) {
            return nb::typed<nb::tuple, int, nb::ellipsis>(nb::tuple(nb::cast(x.shape())));
          },
          "The extent of each axis.")
      .def_prop_ro("dtype", &Tensor::dtype, "The element type.")
      .def_prop_ro("ndim", &Tensor::ndim, "The number of axes.")
      .def_prop_ro("size", &Tensor::size, "The number of elements.")
      .def_prop_ro("name", &Tensor::name, "Of a variable or a named formula; otherwise empty.")
      .def_prop_ro("real", real, "The real part.")
      .def_prop_ro("imag", imag, "The imaginary part.")
      .def("astype", cast, "dtype"_a, "The same as `cast`.");
  bind_views(tensor);
  bind_operators(tensor);
  bind_protocols(tensor);
}

}  // namespace tilewright::python
