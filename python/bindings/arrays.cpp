#include "python/bindings/arrays.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <new>

#include "python/bindings/bindings.hpp"
#include "runtime/host/host_values.hpp"

namespace tilewright::python {
namespace {

// Enough for every framework to take the memory through DLPack without a copy.
constexpr std::align_val_t array_alignment{64};

nb::object array_helper(const char* name) { return helper("_arrays", name); }

detail::HostType host_type_from(std::string_view op, nb::handle numpy_dtype) {
  const nb::object found = call(array_helper("host_type"), op, numpy_dtype);
  return {nb::cast<DType>(found[0]), nb::cast<std::size_t>(found[1]), nb::cast<bool>(found[2])};
}

Tensor weak_number_from(nb::handle number) {
  PyObject* const object = number.ptr();
  if (PyBool_Check(object)) return object == Py_True;
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (PyComplex_Check(object)) {
    return std::complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  }
  int overflow = 0;
  const Index value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow == 0) return value;
  fail("Tensor: {} does not fit i64, the widest integer type; pass it as a float",
       nb::str(number).c_str());
}

}  // namespace

HostArray::HostArray(std::string_view op, nb::handle values)
    : HostArray(call(array_helper("dense"), op, values)) {}

HostArray::HostArray(std::string_view op, nb::handle values, const Shape& shape)
    : HostArray(call(array_helper("dense"), op, values, shape)) {}

HostArray::HostArray(nb::handle dense) : type_(host_type_from("array", dense.attr("dtype"))) {
  if (PyObject_GetBuffer(dense.ptr(), &buffer_, PyBUF_C_CONTIGUOUS) != 0) throw nb::python_error();
}

NewArray::NewArray(std::string_view op, nb::handle wanted, DType own)
    : dtype_(call(array_helper("numpy_dtype"), op,
                  wanted.is_none() ? nb::cast(own) : nb::borrow(wanted))),
      type_(host_type_from(op, dtype_)) {}

void* NewArray::allocate(std::size_t count) {
  bytes_ = count * type_.bytes;
  memory_.reset(operator new(bytes_, array_alignment));
  return memory_.get();
}

void NewArray::release(void* memory) noexcept { operator delete(memory, array_alignment); }

nb::object NewArray::finish(const Shape& shape) {
  if (!memory_) allocate(0);
  const nb::capsule owner(memory_.get(), release);
  const nb::ndarray<nb::memview, std::uint8_t> bytes(memory_.release(), {bytes_}, owner);
  return call(array_helper("from_bytes"), bytes, dtype_, shape);
}

bool is_python_number(nb::handle value) {
  PyObject* const object = value.ptr();
  if (PyLong_Check(object) || PyFloat_CheckExact(object)) return true;
  return (PyFloat_Check(object) || PyComplex_Check(object)) && !nb::hasattr(value, "dtype");
}

bool is_array(nb::handle value) {
  if (nb::isinstance<nb::list>(value)) {
    // A list of tensors or of arrays means several operands.
    return std::all_of(value.begin(), value.end(), [](nb::handle item) {
      return nb::isinstance<nb::list>(item) || is_python_number(item) ||
             nb::isinstance(item, array_helper("Scalar"));
    });
  }
  return PyObject_CheckBuffer(value.ptr()) != 0 || nb::hasattr(value.type(), "__dlpack__");
}

bool names_a_dtype(nb::handle value) {
  return nb::isinstance(value, array_helper("DTYPE_SPELLINGS"));
}

DType dtype_from(nb::handle name) { return nb::cast<DType>(call(array_helper("dtype_of"), name)); }

Tensor constant_from(nb::handle values, const std::optional<Shape>& shape,
                     std::optional<DType> dtype) {
  const HostArray array("constant", values);
  const DType to = dtype.value_or(array.type().dtype);
  detail::check_conversion("constant", array.type().dtype, to, "convert the array with astype");
  const detail::Imported imported("constant", array.data(), array.type(),
                                  detail::Box::whole(array.shape()), to);
  return detail::constant_from(shape.value_or(array.shape()), to, imported.bytes().data(),
                               array.size());
}

Tensor tensor_from(nb::handle value) {
  if (is_python_number(value)) return weak_number_from(value);
  const Tensor array = constant_from(value, {}, {});
  if (array.ndim() > 0) return array;
  // A literal needs no storage.
  const auto& bytes = detail::node_of("constant", array)->as<detail::Constant>()->bytes;
  return detail::literal(detail::load_scalar(array.dtype(), bytes.data()), array.dtype(), {});
}

nb::object python_number(DType dtype, const std::byte* bytes) {
  const detail::Scalar value = detail::load_scalar(dtype, bytes);
  switch (detail::kind_of(dtype)) {
    case detail::Kind::boolean:
      return nb::bool_(value.integer != 0);
    case detail::Kind::integer:
      return nb::int_(value.integer);
    case detail::Kind::real:
      return nb::float_(value.real);
    case detail::Kind::complex:
      return nb::steal(PyComplex_FromDoubles(value.real, value.imag));
  }
  detail::broken();
}

void bind_arrays(nb::module_& module) {
  // NumPy cannot take bf16 through DLPack.
  module.def("_bits_of_bf16", [](nb::handle source) -> Anything {
    constexpr nb::dlpack::dtype bfloat = {static_cast<int>(nb::dlpack::dtype_code::Bfloat), 16, 1};
    const auto bits_of = [&]<class... Access>(nb::ndarray<nb::device::cpu, Access...> array) {
      if (!nb::try_cast(source, array, false) || array.dtype() != bfloat) return nb::object();
      const std::vector<std::size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
      return nb::cast(nb::ndarray<nb::numpy, Access...>(array.data(), shape.size(), shape.data(),
                                                        nb::cast(array), array.stride_ptr(),
                                                        nb::dtype<std::uint16_t>()));
    };
    nb::object bits = bits_of(nb::ndarray<nb::device::cpu>());
    if (!bits.is_valid()) bits = bits_of(nb::ndarray<nb::device::cpu, nb::ro>());
    return bits.is_valid() ? bits : nb::object(nb::none());
  });
}

}  // namespace tilewright::python
