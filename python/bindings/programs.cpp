// The class Program, and the functions that build one.
#include "python/bindings/bindings.hpp"

namespace tilewright::python {

Program program_from(nb::handle steps) {
  // A list may hold itself.
  struct Level {
    Level() {
      if (Py_EnterRecursiveCall(" in a list of programs") != 0) throw nb::python_error();
    }
    ~Level() { Py_LeaveRecursiveCall(); }
  } const level;
  std::vector<Program> programs;
  for (const nb::handle step : steps) {
    if (is_list_or_tuple(step)) {
      programs.push_back(program_from(step));
    } else if (!nb::try_cast(step, programs.emplace_back())) {
      fail("sequence: step {} is a {}, not a Program; make one with assign", programs.size() - 1,
           nb::inst_name(step).c_str());
    }
  }
  return sequence(programs);
}

void bind_programs(nb::module_& module) {
  using Pairs = std::vector<std::pair<Tensor, Tensor>>;
  nb::class_<Program>(module, "Program",
                      "Assignments under control flow. Wherever one is wanted, a list of them "
                      "stands for their sequence.")
      .def(
          "__init__",
          [](Unmade<Program> self, const Program& steps) { new (self.place) Program(steps); },
          "steps"_a = nb::tuple(), "The steps in order.")
      .def("__repr__", printed<Program>);

  module.def("assign", nb::overload_cast<const Tensor&, const Tensor&>(assign), "destination"_a,
             "value"_a, "Evaluates the value, and only then stores it in a view of variables.");
  module.def("assign", nb::overload_cast<const Pairs&>(assign), "all_at_once"_a,
             "Several (destination, value) pairs. Every value is read before any is written.");
  module.def(
      "sequence", [](const Program& steps) { return steps; }, "steps"_a, "Runs steps in order.");
  module.def("repeat", static_cast<Program (*)(Index, const Program&)>(repeat), "times"_a, "body"_a,
             "Runs the body a fixed number of times.");
  module.def(
      "repeat", detail::counted_repeat, "times"_a, "body"_a,
      "`body(i)` runs once, here. It gets the number of the pass, an i64 that counts from 0.");
  module.def("while_loop", while_loop, "condition"_a, "body"_a,
             "Runs the body while a tensor of one element is true.");
  module.def("if_else", if_else, "condition"_a, "then"_a, "otherwise"_a = nb::tuple(),
             "Runs one of two programs, as a tensor of one element says.");
  module.def("to_host", to_host, "stream"_a, "value"_a,
             "Hands a value to the stream's callback. See Engine.connect.");
  module.def("from_host", from_host, "stream"_a, "destination"_a,
             "Fills a view from the stream's callback. See Engine.connect.");
  module.def(
      "adjoint", adjoint, "graph"_a, "forward"_a, "loss"_a, "gradients"_a, "checkpoints"_a = 16,
      "Runs `forward`. Then the second variable of each pair gets the gradient of the loss by "
      "the value with which the first began.");
}

}  // namespace tilewright::python
