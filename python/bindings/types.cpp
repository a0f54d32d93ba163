// Element types and the one exception.
#include <cstring>
#include <new>

#include "graph/base/dtype.hpp"
#include "python/bindings/bindings.hpp"

namespace tilewright::python {
namespace {

void set_error(void* type, const char* message) {
  // A message may quote a path or a file that is not UTF-8.
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(
      message, static_cast<Py_ssize_t>(std::strlen(message)), "backslashreplace"));
  PyErr_SetObject(static_cast<PyObject*>(type), text.ptr());
}

void translate(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    set_error(type, "out of host memory; use smaller tensors");
  } catch (const std::exception& error) {
    set_error(type, error.what());
  }
}

void bind_dtypes(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType",
                          "An element type. It equals its NumPy dtype, and may be used for it.");
  auto& members = nb::detail::type_caster<DType>::members();
  members.type = dtypes.inc_ref();
  for (const DType dtype : {boolean, i8, u8, i32, u32, i64, f16, bf16, f32, f64, c64, c128}) {
    const std::string name = dtype == boolean ? "boolean" : printed(dtype);
    dtypes.value(name.c_str(), dtype);
    members.by_value.push_back(nb::getattr(dtypes, name.c_str()).release());
  }
  const auto in_numpy = [](DType dtype) -> Anything {
    return call(helper("_arrays", "numpy_dtype"), "dtype", dtype);
  };
  const auto name = [](nb::handle dtype) { return nb::str(nb::getattr(dtype, "_name_")); };
  dtypes.export_values()
      .def_prop_ro("numpy", in_numpy, "The NumPy dtype. That of bf16 comes from ml_dtypes.")
      .def_prop_ro("dtype", in_numpy, "The same as `numpy`, where NumPy looks for it.")
      .def_prop_ro("itemsize", &detail::size_of, "The bytes of one element.")
      .def("__str__", name)
      .def("__repr__", name)
      .def("__hash__", [](DType dtype) { return static_cast<int>(dtype); })
      .def(
          "__eq__",
          [](DType dtype, nb::handle other) {
            DType same{};
            return nb::try_cast(other, same) && same == dtype;
          },
          nb::arg().none());
}

}  // namespace

void bind_types(nb::module_& module) {
  PyObject* const error =
      PyErr_NewExceptionWithDoc("tilewright.Error", "A mistake in a call, or a device's failure.",
                                PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(translate, error);
  bind_dtypes(module);
}

}  // namespace tilewright::python
