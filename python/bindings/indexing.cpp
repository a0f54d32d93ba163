// NumPy's indexing, from views and `take`.
#include <algorithm>
#include <numeric>
#include <vector>

#include "graph/base/box.hpp"
#include "graph/base/dtype.hpp"
#include "python/bindings/bindings.hpp"

namespace tilewright::python {
namespace {

bool is_integer(nb::handle item) {
  PyObject* const object = item.ptr();
  if (PyLong_Check(object)) return !PyBool_Check(object);
  // An array of one element passes for an integer too.
  return PyIndex_Check(object) != 0 && !nb::hasattr(item.type(), "__len__");
}

bool is_basic(nb::handle item) {
  return item.is_none() || item.is(nb::ellipsis()) || nb::isinstance<nb::slice>(item) ||
         is_integer(item);
}

// One part of a key. A mask has become one array for each of its axes.
struct Subscript {
  nb::object item;
  std::optional<Index> mask_extent = {};

  [[nodiscard]] bool takes_an_axis() const { return !item.is_none() && !item.is(nb::ellipsis()); }
};

std::vector<Subscript> subscripts_of(nb::handle key) {
  std::vector<Subscript> subscripts;
  const auto add = [&](nb::handle item) {
    if (is_basic(item) || nb::isinstance(item, nb::type<Tensor>())) {
      subscripts.push_back({nb::borrow(item)});
      return;
    }
    for (const nb::handle part : call(helper("_arrays", "index_arrays"), item)) {
      subscripts.push_back({part[0], nb::cast<std::optional<Index>>(part[1])});
    }
  };
  if (nb::isinstance<nb::tuple>(key)) {
    for (const nb::handle item : nb::borrow<nb::tuple>(key)) add(item);
  } else {
    add(key);
  }
  return subscripts;
}

Tensor sliced(const Tensor& x, int axis, nb::handle slice) {
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(slice.ptr(), &start, &stop, &step) != 0) {
    PyErr_Clear();
    fail("index: {} must have integers or None, and a step other than 0; for data, use take",
         nb::repr(slice).c_str());
  }
  const Index extent = x.shape()[axis];
  const Index count = PySlice_AdjustIndices(extent, &start, &stop, step);
  if (count == extent && step == 1) return x;
  if (count <= 1) return x.slice(axis, {count * start, count * (start + 1)});
  if (step > 0) return x.slice(axis, {start, stop, step});
  return x.slice(axis, {start + (count - 1) * step, start + 1, -step}).reverse(axis);
}

// Negative positions count from the end, which they do not in `take`.
Tensor positions_from(const Subscript& subscript, Index extent) {
  if (subscript.mask_extent.value_or(extent) != extent) {
    fail("index: the mask has an extent of {} where the tensor has {}", *subscript.mask_extent,
         extent);
  }
  if (!nb::isinstance(subscript.item, nb::type<Tensor>())) {
    return tensor_from(call(helper("_arrays", "positions"), subscript.item, extent));
  }
  const auto given = nb::cast<Tensor>(subscript.item);
  if (given.dtype() == boolean) {
    fail("index: a boolean tensor would make the shape depend on data; use where");
  }
  if (detail::kind_of(given.dtype()) != detail::Kind::integer) {
    fail("index: the indices are {}, not integers; cast them", printed(given.dtype()));
  }
  if (given.dtype() == u8 || given.dtype() == u32) return given;
  const Tensor wide = cast(given, i64);
  return where(wide < 0, wide + extent, wide);
}

// The indices broadcast together, and their axes come at `position` of the result.
Tensor gathered(const Tensor& x, const Axes& axes, const std::vector<Tensor>& indices,
                int position) {
  if (axes == Axes{position}) return take(x, indices[0], position);
  Axes order = axes;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
  }
  const Tensor taken = take(x.permute(order), indices);

  const int index_axes = taken.ndim() - x.ndim() + static_cast<int>(axes.size());
  order.resize(taken.ndim());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + index_axes, order.begin() + index_axes + position);
  return taken.permute(order);
}

}  // namespace

Tensor indexed(const Tensor& x, nb::handle key) {
  const std::vector<Subscript> subscripts = subscripts_of(key);
  const auto named = static_cast<int>(std::ranges::count_if(subscripts, &Subscript::takes_an_axis));
  if (named > x.ndim()) {
    fail("index: {} indices are too many for the shape {}", named, detail::text(x.shape()));
  }

  Tensor view = x;
  int axis = 0;
  bool has_ellipsis = false;
  Axes array_axes;
  std::vector<Tensor> arrays;
  // The arrays' axes stay in place if they and the integers stand in one run. Otherwise they lead.
  int runs = 0;
  int position = 0;
  for (bool was_in_run = false; const Subscript& subscript : subscripts) {
    const nb::handle item = subscript.item;
    const bool is_in_run = subscript.takes_an_axis() && !nb::isinstance<nb::slice>(item);
    if (!std::exchange(was_in_run, is_in_run) && is_in_run) position = ++runs == 1 ? axis : 0;

    if (item.is_none()) {
      view = view.expand_dims(axis++);
    } else if (item.is(nb::ellipsis())) {
      if (std::exchange(has_ellipsis, true)) fail("index: only one ... is allowed");
      axis += x.ndim() - named;
    } else if (nb::isinstance<nb::slice>(item)) {
      view = sliced(view, axis++, item);
    } else if (is_integer(item)) {
      const Py_ssize_t i = PyNumber_AsSsize_t(item.ptr(), nullptr);
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      view = view.index(axis, i);
    } else {
      arrays.push_back(positions_from(subscript, view.shape()[axis]));
      array_axes.push_back(axis++);
    }
  }
  return arrays.empty() ? view : gathered(view, array_axes, arrays, position);
}

}  // namespace tilewright::python
