// What Python may pass for the library's types, and what it gets for them. With these, binding a
// function is one call of `def`.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <tilewright/tilewright.hpp>
#include "python/bindings/arrays.hpp"
#include "python/bindings/graph_use.hpp"

namespace tilewright::python {

Program program_from(nb::handle steps);  // a list or tuple, which may nest

// A caster may not throw while nanobind picks an overload, and so could only say "no". This one
// keeps the Error, and throws it when the function is called.
template <class T>
class Converted {
 public:
  using Value = T;
  template <class Wanted>
  using Cast = std::conditional_t<std::is_pointer_v<Wanted>, T*, T&>;

  template <class>
  [[nodiscard]] bool can_cast() const noexcept {
    return !failure_;
  }
  explicit operator T*() {
    if (failure_) std::rethrow_exception(failure_);
    return instance_ != nullptr ? instance_ : &value_;
  }
  explicit operator T&() { return *operator T*(); }

 protected:
  bool convert(bool (*accepts)(nb::handle), T (*from)(nb::handle), nb::handle source) noexcept {
    instance_ = nullptr;
    try {
      if (!accepts(source)) return false;
      value_ = from(source);
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    return true;
  }

  T* instance_ = nullptr;  // where no conversion was needed
  T value_ = {};

 private:
  std::exception_ptr failure_;
};

// A handle of a bound class, or what `from` makes of another object that `accepts` lets through.
template <class T, bool (*accepts)(nb::handle), T (*from)(nb::handle)>
struct HandleCaster : Converted<T>, nb::detail::type_caster_base_tag {
  using Bound = nb::detail::type_caster_base<T>;

  bool from_python(nb::handle source, std::uint32_t flags,
                   nb::detail::cleanup_list* cleanup) noexcept {
    if (Bound bound; !source.is_none() && bound.from_python(source, flags, cleanup)) {
      this->instance_ = bound.operator T*();
      return true;
    }
    return (flags & nb::detail::cast_flags::convert) != 0 && this->convert(accepts, from, source);
  }
  static nb::handle from_cpp(T value, nb::rv_policy, nb::detail::cleanup_list* cleanup) noexcept {
    return Bound::from_cpp(std::move(value), nb::rv_policy::move, cleanup);
  }
};

// The `self` of such a class's `__init__`. nanobind knows a constructor by that argument's name.
template <class T>
struct Unmade {
  T* place;
};

// How a callback's signature and its Error name a type.
template <class T>
constexpr auto name_as_result = nb::detail::const_name("tilewright._core.Tensor");
template <>
inline constexpr auto name_as_result<std::vector<Tensor>> =
    nb::detail::const_name("list[tilewright._core.Tensor]");
template <class T>
constexpr const char* wanted = std::is_same_v<T, Program>  ? "a Program"
                               : std::is_same_v<T, Tensor> ? "a Tensor"
                                                           : "a list of tensors";

inline bool is_operand(nb::handle value) { return is_python_number(value) || is_array(value); }
inline bool is_list_or_tuple(nb::handle value) {
  return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
}

// Converting an item may run Python, and so let another thread change the list. This reads a copy.
template <class T>
struct ListCaster : nb::detail::list_caster<std::vector<T>, T> {
  bool from_python(nb::handle source, std::uint32_t flags,
                   nb::detail::cleanup_list* cleanup) noexcept {
    const nb::object items = PyList_Check(source.ptr()) ? nb::tuple(source) : nb::borrow(source);
    return nb::detail::list_caster<std::vector<T>, T>::from_python(items, flags, cleanup);
  }
};

// Shapes and axes: as in NumPy, one integer stands for a list of one.
template <class T>
struct IntegersCaster : ListCaster<T> {
  static constexpr auto Name =
      nb::detail::io_name("int | collections.abc.Sequence[int]", "list[int]");

  bool from_python(nb::handle source, std::uint32_t flags,
                   nb::detail::cleanup_list* cleanup) noexcept {
    if (nb::detail::make_caster<T> one;
        PySequence_Check(source.ptr()) == 0 && one.from_python(source, flags, cleanup)) {
      this->value = {one.value};
      return true;
    }
    return ListCaster<T>::from_python(source, flags, cleanup);
  }
};

// A struct of two fields as the NamedTuple of that name in tilewright.types.
template <class Struct, class Field, const char* name>
struct NamedPairCaster {
  using Value = Struct;
  template <class>
  using Cast = Struct&;
  template <class>
  static constexpr bool can_cast() {
    return true;
  }
  explicit operator Struct&() { return value; }

  bool from_python(nb::handle source, std::uint32_t, nb::detail::cleanup_list*) noexcept {
    std::pair<Field, Field> fields;
    if (!nb::try_cast(source, fields)) return false;
    value = {fields.first, fields.second};
    return true;
  }
  static nb::handle from_cpp(const Struct& pair, nb::rv_policy,
                             nb::detail::cleanup_list*) noexcept {
    try {
      const auto& [first, second] = pair;
      return call(helper("types", name), first, second).release();
    } catch (nb::python_error& error) {
      error.restore();
      return {};
    }
  }

  Struct value = {};
};

}  // namespace tilewright::python

namespace nanobind::detail {

namespace tw = tilewright;

template <>
struct type_caster<tw::Tensor>
    : tw::python::HandleCaster<tw::Tensor, tw::python::is_operand, tw::python::tensor_from> {
  static constexpr auto Name = io_name("tilewright.types.TensorLike", "tilewright._core.Tensor");
};

template <>
struct type_caster<tw::Program>
    : tw::python::HandleCaster<tw::Program, tw::python::is_list_or_tuple,
                               tw::python::program_from> {
  static constexpr auto Name = io_name("tilewright.types.ProgramLike", "tilewright._core.Program");
};

template <class T>
struct type_caster<tw::python::Unmade<T>> {
  NB_TYPE_CASTER(tw::python::Unmade<T>, const_name<T>())

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept {
    type_caster_base<T> bound;
    if (source.is_none() || !bound.from_python(source, flags, cleanup)) return false;
    value.place = bound.operator T*();
    return true;
  }
};

template <>
struct type_caster<tw::DType> : tw::python::Converted<tw::DType> {
  static constexpr auto Name = io_name("tilewright.types.DTypeLike", "tilewright._core.DType");

  bool from_python(handle source, std::uint32_t, cleanup_list*) noexcept {
    if (source.type().is(members().type)) {
      value_ = static_cast<tw::DType>(PyLong_AsLong(getattr(source, "_value_").ptr()));
      return true;
    }
    return convert(tw::python::names_a_dtype, tw::python::dtype_from, source);
  }
  static handle from_cpp(tw::DType dtype, rv_policy, cleanup_list*) noexcept {
    return members().by_value[static_cast<std::size_t>(dtype)].inc_ref();
  }

  // Filled when the enum is bound, and kept for good.
  struct Members {
    handle type;
    std::vector<handle> by_value;
  };
  static Members& members() {
    static Members all;
    return all;
  }
};

template <>
struct type_caster<std::vector<tw::Tensor>> : tw::python::ListCaster<tw::Tensor> {
  // A tensor or an array is a sequence too, but nobody means its rows.
  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept {
    return tw::python::is_list_or_tuple(source) && ListCaster::from_python(source, flags, cleanup);
  }
};
template <class Second>
struct type_caster<std::vector<std::pair<tw::Tensor, Second>>>
    : tw::python::ListCaster<std::pair<tw::Tensor, Second>> {};
template <>
struct type_caster<tw::Shape> : tw::python::IntegersCaster<tw::Index> {};
template <>
struct type_caster<tw::Axes> : tw::python::IntegersCaster<int> {};

// For callbacks that the library calls before it returns, and with the GIL held.
template <class Result, class... Arguments>
struct type_caster<std::function<Result(Arguments...)>> {
  NB_TYPE_CASTER(std::function<Result(Arguments...)>,
                 const_name("collections.abc.Callable[[") +
                     concat(tw::python::name_as_result<std::decay_t<Arguments>>...) +
                     const_name("], ") + make_caster<Result>::Name + const_name("]"))

  bool from_python(handle source, std::uint32_t, cleanup_list*) noexcept {
    if (PyCallable_Check(source.ptr()) == 0) return false;
    value = [source](Arguments... arguments) {
      const object returned = tw::python::call(source, arguments...);
      if (Result result; try_cast(returned, result)) return result;
      throw tw::Error(std::string("a callback returned a ") + inst_name(returned).c_str() +
                      "; return " + tw::python::wanted<Result>);
    };
    return true;
  }
};

// Every function that takes a graph holds a GraphUse until it returns.
template <>
struct type_caster<tw::Graph> : type_caster_base<tw::Graph> {
  template <class T>
  using Cast = T;

  explicit operator const tw::Graph*() { return used(tw::python::GraphUse::reading); }
  explicit operator const tw::Graph&() { return *used(tw::python::GraphUse::reading); }
  explicit operator tw::Graph*() { return used(tw::python::GraphUse::changing); }
  explicit operator tw::Graph&() { return *used(tw::python::GraphUse::changing); }

 private:
  tw::Graph* used(tw::python::GraphUse::Kind kind) {
    tw::Graph* const graph = type_caster_base::operator tw::Graph*();
    use_.emplace(graph, kind);
    return graph;
  }

  std::optional<tw::python::GraphUse> use_;
};

template <>
struct type_caster<tw::Range> {
  NB_TYPE_CASTER(tw::Range, const_name("tilewright.types.Range"))

  bool from_python(handle source, std::uint32_t, cleanup_list*) noexcept {
    std::optional<tw::Index> step;
    const bool is_read = isinstance<slice>(source) && try_cast(source.attr("start"), value.begin) &&
                         try_cast(source.attr("stop"), value.end) &&
                         try_cast(source.attr("step"), step);
    value.step = step.value_or(1);
    return is_read;
  }
  static handle from_cpp(const tw::Range& range, rv_policy, cleanup_list*) noexcept {
    const object step = range.step == 1 ? none() : object(int_(range.step));
    return PySlice_New(cast(range.begin).ptr(), cast(range.end).ptr(), step.ptr());
  }
};

#define TILEWRIGHT_NAMED_PAIR(Struct, Field)                                   \
  inline constexpr char name_of_##Struct[] = #Struct;                          \
  template <>                                                                  \
  struct type_caster<tw::Struct>                                               \
      : tw::python::NamedPairCaster<tw::Struct, tw::Field, name_of_##Struct> { \
    static constexpr auto Name = const_name("tilewright.types." #Struct);      \
  }

TILEWRIGHT_NAMED_PAIR(Interval, Index);
TILEWRIGHT_NAMED_PAIR(Pooled, Tensor);
TILEWRIGHT_NAMED_PAIR(TopK, Tensor);

#undef TILEWRIGHT_NAMED_PAIR

}  // namespace nanobind::detail
