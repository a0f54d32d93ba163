// What every file of bindings needs.
#pragma once

#include <sstream>
#include <string>
#include <variant>

#include "graph/base/error.hpp"
#include "python/bindings/casters.hpp"

namespace tilewright::python {

using detail::fail;
using namespace nb::literals;

// In the order in which they run. A class comes before the defaults that are of it.
void bind_types(nb::module_&);
void bind_arrays(nb::module_&);
void bind_tensor(nb::module_&);
void bind_ops(nb::module_&);
void bind_convolution(nb::module_&);
void bind_programs(nb::module_&);
void bind_graph(nb::module_&);
void bind_schedule(nb::module_&);
void bind_reports(nb::module_&);
void bind_ranks(nb::module_&);
void bind_engine(nb::module_&);

Tensor indexed(const Tensor&, nb::handle key);  // NumPy's x[key]

// Any object, under a type's name in signatures and stubs.
#define TILEWRIGHT_TYPED_OBJECT(Type, name)                    \
  struct Type : nb::object {                                   \
    static constexpr auto Name = nb::detail::const_name(name); \
    using nb::object::object;                                  \
    Type(nb::object other) : nb::object(std::move(other)) {}   \
    static bool check_(nb::handle) { return true; }            \
  }
TILEWRIGHT_TYPED_OBJECT(ArrayLike, "tilewright.types.ArrayLike");
TILEWRIGHT_TYPED_OBJECT(DTypeLike, "tilewright.types.DTypeLike");
TILEWRIGHT_TYPED_OBJECT(NumpyArray, "tilewright.types.Array");
TILEWRIGHT_TYPED_OBJECT(Anything, "typing.Any");
#undef TILEWRIGHT_TYPED_OBJECT

template <class T>
std::string printed(const T& value) {
  std::ostringstream text;
  text << value;
  return std::move(text).str();
}

// "Traffic(messages_sent=2, ...)", for a class whose properties say it all.
inline nb::str record_text(nb::handle record) {
  return nb::str(call(helper("_display", "record_text"), record));
}

// A member of an enum, or its name.
template <class Enum>
using Choice = std::variant<Enum, std::string>;

template <class Enum>
Enum chosen(std::string_view op, const Choice<Enum>& choice) {
  if (const Enum* member = std::get_if<Enum>(&choice)) return *member;
  const nb::handle type = nb::cast(Enum{}).type();
  return nb::cast<Enum>(call(helper("_display", "member_named"), op, type, std::get<1>(choice)));
}

}  // namespace tilewright::python
