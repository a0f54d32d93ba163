// Schedules, and the code that the compiler makes with one.
#include "python/bindings/bindings.hpp"

namespace tilewright::python {
namespace {

// A change to a dict would be lost, since it is a copy.
Anything read_only(nb::handle dict) { return nb::steal(PyDictProxy_New(dict.ptr())); }

Anything choices_by_kernel(const Schedule& schedule) {
  const nb::dict kernels;
  for (const auto& [name, choices] : schedule.kernels) {
    kernels[nb::cast(name)] = read_only(nb::cast(choices));
  }
  return read_only(kernels);
}

}  // namespace

void bind_schedule(nb::module_& module) {
  nb::enum_<DeviceKind>(module, "DeviceKind", nb::is_str(), "A device's kind, or a kernel's form.")
      .str_value("gpu", DeviceKind::gpu, "gpu")
      .str_value("cpu", DeviceKind::cpu, "cpu");

  nb::class_<Schedule>(module, "Schedule",
                       "How kernels are laid out on a device. The compiler chooses the rest.")
      .def(
          "__init__",
          [](Schedule* schedule, const std::optional<Choice<DeviceKind>>& form,
             const Schedule::Choices& all, const decltype(Schedule::kernels)& kernels) {
            new (schedule) Schedule{form ? std::optional(chosen("Schedule", *form)) : std::nullopt,
                                    all, kernels};
          },
          "form"_a = nb::none(), "all"_a = nb::dict(), "kernels"_a = nb::dict())
      .def_ro("form", &Schedule::form, "None means the device's own kind.")
      .def_prop_ro(
          "all", [](const Schedule& schedule) { return read_only(nb::cast(schedule.all)); },
          "Choices for every kernel to which they can apply.")
      .def_prop_ro("kernels", choices_by_kernel, "Choices for the kernels that write each array.")
      .def_ro("revision", &Schedule::revision,
              "Of the compiler that made these choices; 0 if a person did.")
      .def("json", &Schedule::json, "The text that `save` writes.")
      .def("save", long_call(&Schedule::save), "json"_a, "Writes a schedule file.")
      .def_static("load", long_call(&Schedule::load), "json"_a, "Reads a schedule file.")
      .def(
          "__eq__", [](const Schedule& a, const Schedule& b) { return a == b; }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__repr__", record_text);

  const auto automatic = "schedule"_a.sig("Schedule()") = Schedule();
  module.def("opencl_source", long_call(opencl_source), "graph"_a, automatic,
             "The OpenCL C of every program. It needs no device.");
  module.def("compiler_passes", compiler_passes, "The names of the passes, in order.");
  module.def("printed_after", long_call(printed_after), "pass_name"_a, "graph"_a, automatic,
             "The form that one pass leaves of the graph, for people to read.");
}

}  // namespace tilewright::python
