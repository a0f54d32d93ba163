#include "python/bindings/bindings.hpp"

NB_MODULE(_core, module) {
  using namespace tilewright::python;
  // Objects that a daemon thread or a traceback still holds at exit are no fault.
  nb::set_leak_warnings(false);
  join_interpreter();
  module.doc() = "The compiled part of Tilewright. Use its names through the package.";
  module.attr("_version") = TILEWRIGHT_VERSION;
  bind_types(module);
  bind_arrays(module);
  bind_tensor(module);
  bind_ops(module);
  bind_convolution(module);
  bind_programs(module);
  bind_graph(module);
  bind_schedule(module);
  bind_reports(module);
  bind_ranks(module);
  bind_engine(module);
}
