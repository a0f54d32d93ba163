// Devices, the ranks of a job, and the files that a job saves.
#include <memory>

#include "python/bindings/bindings.hpp"
#include "runtime/comm/mpi_plugin.hpp"

namespace tilewright::python {
namespace {

Ranks ranks_of_mpi4py(const Anything& communicator) {
  const nb::bytes handle(call(helper("_interop", "handle_of"), communicator));
  const LongCall call;
  return detail::ranks_of_handle({static_cast<const std::byte*>(handle.data()), handle.size()});
}

void save_from(const std::filesystem::path& path, nb::handle produce) {
  save_file(path, [&](const WriteBytes& write) {
    // Python may keep the function, so it owns the writer, and this frame empties it.
    const auto open = std::make_shared<WriteBytes>(write);
    const std::unique_ptr<WriteBytes, void (*)(WriteBytes*)> closer(
        open.get(), [](WriteBytes* writer) { *writer = nullptr; });
    call(
        produce, nb::cpp_function([open](nb::handle piece) {
          const HostArray array("save_file", piece);
          if (!*open) fail("save_file: the file is closed; write before `produce` returns");
          (*open)({static_cast<const std::byte*>(array.data()), array.size() * array.type().bytes});
        }));
  });
}

}  // namespace

void bind_ranks(nb::module_& module) {
  nb::class_<Device>(module, "Device", "An OpenCL device.")
      .def_ro("name", &Device::name, "As its driver gives it.")
      .def_ro("platform", &Device::platform, "The name of its OpenCL platform.")
      .def_ro("driver", &Device::driver, "The driver's version.")
      .def_ro("kind", &Device::kind, "A GPU or a CPU.")
      .def_ro("memory_bytes", &Device::memory_bytes, "Its global memory.")
      .def_ro("has_f64", &Device::has_f64, "Whether it computes in f64.")
      .def("__repr__", record_text);
  module.def("devices", long_call(devices), "Every OpenCL device of this machine; maybe none.");

  nb::class_<Ranks>(module, "Ranks", "The processes that run a graph together.")
      .def(nb::init<>(), "This process alone.")
      .def_static("world", long_call(&Ranks::world),
                  "All that mpirun started. It starts MPI if nobody has.")
      .def_static("launched", long_call(&Ranks::launched),
                  "`world` under a launcher; otherwise this process alone, without MPI.")
      .def("rank", &Ranks::rank, "This process's number.")
      .def("size", &Ranks::size, "How many there are.")
      .def("__repr__", [](const Ranks& ranks) {
        return fmt::format("<Ranks: {} of {}>", ranks.rank(), ranks.size());
      });
  module.def("ranks_of", ranks_of_mpi4py, "communicator"_a,
             "The ranks of an mpi4py communicator, which is duplicated. Collective over it.");

  nb::class_<Traffic>(module, "Traffic", "What one rank exchanged with the others to compute.")
      .def_ro("messages_sent", &Traffic::messages_sent, "To single ranks.")
      .def_ro("bytes_sent", &Traffic::bytes_sent, "To single ranks.")
      .def_ro("bytes_received", &Traffic::bytes_received, "From single ranks.")
      .def_ro("collectives", &Traffic::collectives, "Calls in which all ranks took part.")
      .def("__repr__", record_text);
  module.def("ranks_json", long_call(ranks_json), "graph"_a, "ranks"_a,
             "Each rank's share, neighbours and traffic. It needs no MPI job or device.");

  module.def("check_writable", long_call(check_writable), "path"_a,
             "ranks"_a.sig("Ranks()") = Ranks(),
             "Raises the Error that saving there would, ahead of a long run. Collective.");
  module.def(
      "save_file",
      [](const std::filesystem::path& path,
         const nb::typed<nb::callable, Anything(Anything)>& produce) { save_from(path, produce); },
      "path"_a, "produce"_a,
      "Saves a file whole or not at all. `produce(write)` calls `write` with pieces of bytes.");
}

}  // namespace tilewright::python
