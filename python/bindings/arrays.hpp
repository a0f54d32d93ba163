// Python's numbers and arrays as the library's host values, and back.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include <tilewright/engine.hpp>
#include "python/bindings/interpreter.hpp"

namespace tilewright::python {

// The dense, row-major memory of a NumPy array, which stays where it is while this lives.
class HostArray {
 public:
  // Anything that NumPy, DLPack or the buffer protocol can read. It is copied only if it must be.
  HostArray(std::string_view op, nb::handle values);
  // Likewise, broadcast to a shape.
  HostArray(std::string_view op, nb::handle values, const Shape&);
  HostArray(const HostArray&) = delete;
  HostArray& operator=(const HostArray&) = delete;
  ~HostArray() { PyBuffer_Release(&buffer_); }

  [[nodiscard]] detail::HostType type() const { return type_; }
  [[nodiscard]] Shape shape() const { return {buffer_.shape, buffer_.shape + buffer_.ndim}; }
  [[nodiscard]] std::size_t size() const { return buffer_.len / buffer_.itemsize; }
  [[nodiscard]] void* data() const { return buffer_.buf; }

 private:
  explicit HostArray(nb::handle dense);

  detail::HostType type_;
  Py_buffer buffer_ = {};
};

// Memory that is filled without the GIL, and then becomes a NumPy array.
class NewArray {
 public:
  // `wanted` is anything that names a NumPy dtype, or None for `own`.
  NewArray(std::string_view op, nb::handle wanted, DType own);

  [[nodiscard]] detail::HostType type() const { return type_; }
  void* allocate(std::size_t count);
  [[nodiscard]] bool is_allocated() const { return memory_ != nullptr; }
  nb::object finish(const Shape&);

 private:
  static void release(void* memory) noexcept;

  nb::object dtype_;
  detail::HostType type_;
  std::unique_ptr<void, void (*)(void*) noexcept> memory_{nullptr, release};
  std::size_t bytes_ = 0;
};

bool is_python_number(nb::handle);  // NumPy's scalars are not: they have a dtype
bool is_array(nb::handle);          // or a NumPy scalar, or a list of numbers
bool names_a_dtype(nb::handle);
DType dtype_from(nb::handle);

Tensor constant_from(nb::handle values, const std::optional<Shape>&, std::optional<DType>);
Tensor tensor_from(nb::handle number_or_array);
nb::object python_number(DType, const std::byte*);

}  // namespace tilewright::python
