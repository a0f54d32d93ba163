// Leaving the interpreter for a long call, and calling back into it.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <utility>

#include "graph/base/interrupt.hpp"

namespace tilewright::python {

namespace nb = nanobind;

// Releases the GIL while it lives. Signal handlers still run, and what they raise stops the call.
class LongCall {
 public:
  LongCall();
  ~LongCall();

 private:
  detail::InterruptScope interrupts_;
  PyThreadState* thread_;
};

// The function as a LongCall: module.def("estimate", long_call(&estimate), ...)
template <class Result, class... Arguments>
auto long_call(Result (*function)(Arguments...)) {
  return [function](Arguments... arguments) {
    const LongCall call;
    return function(std::forward<Arguments>(arguments)...);
  };
}
template <class Result, class Self, class... Arguments>
auto long_call(Result (Self::*method)(Arguments...) const) {
  return [method](const Self& self, Arguments... arguments) {
    const LongCall call;
    return (self.*method)(std::forward<Arguments>(arguments)...);
  };
}

// For callbacks from inside a LongCall.
void with_gil(const std::function<void()>&);

// Python code must be called through these, which survive the interpreter's exit.
nb::object call_with(nb::handle function, const nb::tuple& arguments);
template <class... Arguments>
nb::object call(nb::handle function, Arguments&&... arguments) {
  return call_with(function, nb::make_tuple(std::forward<Arguments>(arguments)...));
}

// Something that one of the package's own Python modules defines.
nb::object helper(const char* module, const char* name);

// Finds the package, and makes the interpreter stop the calls of daemon threads at its exit.
void join_interpreter();

}  // namespace tilewright::python
