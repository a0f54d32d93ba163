// What a run costs on a tile machine, and where its time went on a device.
#include "python/bindings/bindings.hpp"

namespace tilewright::python {
namespace {

void bind_layer_cost(nb::module_& module) {
  nb::class_<LayerCost>(module, "LayerCost", "The part of a run that falls to one named formula.")
      .def_ro("name", &LayerCost::name, "Names that nest in it are counted too.")
      .def_ro("cycles", &LayerCost::cycles, "For computing, exchanges and syncs.")
      .def_ro("compute_cycles", &LayerCost::compute_cycles, "The part spent computing.")
      .def_ro("exchange_cycles", &LayerCost::exchange_cycles, "The part spent moving data.")
      .def_ro("exchange_bytes", &LayerCost::exchange_bytes, "Received from other tiles.")
      .def_ro("stored_bytes", &LayerCost::stored_bytes, "Of its variables and constants.")
      .def_ro("peak_bytes", &LayerCost::peak_bytes, "On the fullest tile, while it runs.")
      .def_ro("operations", &LayerCost::operations, "A multiply and an add are two.")
      .def_ro("share_of_roofline", &LayerCost::share_of_roofline,
              "The cycles that its tiles' peak rates allow, over its own.")
      .def_ro("bound", &LayerCost::bound, "What takes the most cycles.")
      .def("__repr__", record_text);
}

void bind_report(nb::module_& module) {
  nb::class_<Report>(module, "Report",
                     "What one run costs on a tile machine. A notebook shows its page inline.")
      .def_ro("cycles", &Report::cycles, "Of the whole run.")
      .def_ro("compute_cycles", &Report::compute_cycles, "The part spent computing.")
      .def_ro("exchange_cycles", &Report::exchange_cycles, "The part spent moving data.")
      .def_ro("sync_cycles", &Report::sync_cycles, "The part spent in barriers.")
      .def_ro("exchange_bytes", &Report::exchange_bytes, "Received from other tiles.")
      .def_ro("peak_bytes", &Report::peak_bytes, "The most memory in use, for each tile.")
      .def_ro("fits", &Report::fits, "Whether every tile has that much memory.")
      .def("findings", long_call(&Report::findings), "Sentences on what matters most.")
      .def("layers", long_call(&Report::layers),
           "The cost of each named formula, in running order.")
      .def("layers_text", long_call(&Report::layers_text), "depth"_a = 3,
           "The same as a table, to that level of names.")
      .def("json", long_call(&Report::json), "The figures as JSON.")
      .def(
          "save_html",
          [](const Report& report, const std::filesystem::path& path, const Report* beside) {
            const LongCall call;
            beside != nullptr ? report.save_html(path, *beside) : report.save_html(path);
          },
          "path"_a, "beside"_a = nb::none(),
          "One page that works offline. With a second report it shows the two side by side.")
      .def("save_trace", long_call(&Report::save_trace), "path"_a,
           "The timeline in Chrome's trace format, which Perfetto opens.")
      .def("_repr_html_",
           [](nb::handle report) { return call(helper("_display", "inline_page"), report); })
      .def("__repr__", [](const Report& report) {
        return fmt::format("<Report of {} cycles; it {}>", report.cycles,
                           report.fits ? "fits" : "does not fit");
      });

  module.def("estimate", long_call(estimate), "graph"_a, "program"_a = "main",
             "Costs one run on the graph's target. It needs no device and holds no data.");
  module.def("compare_targets", long_call(compare_targets), "graph"_a, "targets"_a,
             "program"_a = "main",
             "A table with a row for each target, on the fewest of its chips that hold the graph.");
  module.def("replay", long_call(replay), "target"_a, "json"_a,
             "The cycles of each named list of transfers in a file.");
}

void bind_run_profile(nb::module_& module) {
  using Entry = RunProfile::Entry;
  nb::class_<RunProfile> profile(module, "RunProfile", "Where the time of a run on OpenCL went.");
  nb::enum_<RunProfile::Kind>(profile, "Kind", nb::is_str(), "What an entry has timed.")
      .str_value("kernel", RunProfile::Kind::kernel, "kernel")
      .str_value("copy", RunProfile::Kind::copy, "copy")
      .str_value("message", RunProfile::Kind::message, "message");
  nb::class_<Entry>(profile, "Entry", "All the calls of one kernel, copy or message.")
      .def_ro("name", &Entry::name, "A kernel's is what it writes and reads.")
      .def_ro("kind", &Entry::kind, "A kernel, a copy or a message.")
      .def_ro("device", &Entry::device, "A position in the engine's `devices`.")
      .def_ro("calls", &Entry::calls, "How often it ran.")
      .def_ro("seconds", &Entry::seconds, "Of all the calls.")
      .def_ro("bytes", &Entry::bytes, "Of all the calls.")
      .def_ro("share_of_copy", &Entry::share_of_copy, "Its bandwidth over a plain copy's.")
      .def("__repr__", record_text);
  profile.def_ro("seconds", &RunProfile::seconds, "Of the whole run, by the host's clock.")
      .def_ro("entries", &RunProfile::entries, nb::rv_policy::copy, "The longest comes first.")
      .def_ro("notes", &RunProfile::notes, "What the compiler has to say about the kernels.")
      .def("text", &RunProfile::text, "A table.")
      .def("json", &RunProfile::json, "The entries as JSON.")
      .def("save_trace", long_call(&RunProfile::save_trace), "path"_a,
           "Writes the timeline for Perfetto.")
      .def("__repr__", &RunProfile::text);
}

}  // namespace

void bind_reports(nb::module_& module) {
  bind_layer_cost(module);
  bind_report(module);
  bind_run_profile(module);
}

}  // namespace tilewright::python
