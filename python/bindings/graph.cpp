// Targets, layouts and graphs.
#include "python/bindings/bindings.hpp"

namespace tilewright::python {
namespace {

void bind_target(nb::module_& module) {
  nb::class_<Target>(module, "Target", "The tile machine that a graph is mapped on.")
      .def_static("uniform", &Target::uniform, "tiles_per_device"_a, "devices"_a = 1,
                  "Equal tiles with no limit on their memory.")
      .def_static("preset", &Target::preset, "name"_a, "devices"_a = 1, "A known machine.")
      .def_static("preset_names", &Target::preset_names, "The names that `preset` takes.")
      .def_static("load", long_call(&Target::load), "json"_a, "Reads a target file.")
      .def("tiles", &Target::tiles, "The number of tiles, over all devices.")
      .def("bytes_per_tile", &Target::bytes_per_tile, "The memory of one tile.")
      .def("json", &Target::json, "The text that `load` reads.")
      .def("__repr__", [](const Target& target) {
        return fmt::format("<Target of {} tiles>", target.tiles());
      });
}

void bind_layout(nb::module_& module) {
  nb::class_<Layout>(module, "Layout",
                     "A rule that deals a view's elements to tiles, numbered row-major.")
      .def_static("linear", &Layout::linear, "grain"_a = 1, "min_per_tile"_a = 1,
                  "first_tile"_a = 0, "Consecutive pieces of the flattened view.")
      .def_static("blocks", &Layout::blocks, "grid"_a, "first_tile"_a = 0,
                  "One box for each tile of a grid.")
      .def_static("block_cyclic", &Layout::block_cyclic, "block"_a, "grid"_a, "first_tile"_a = 0,
                  "Index i is in part (i // block) % grid.")
      .def_static("dram", &Layout::dram, "Off chip, interleaved over the target's channels.");

  nb::class_<RegionCursor>(module, "RegionCursor", "How far `cut_region` has come.")
      .def(nb::init<Index, Index, Index>(), "interval"_a = 0, "offset"_a = 0, "region"_a = 0)
      .def_rw("interval", &RegionCursor::interval, "The position in the region's list.")
      .def_rw("offset", &RegionCursor::offset, "The position in that interval.")
      .def_rw("region", &RegionCursor::region, "How many regions have been finished.")
      .def("__repr__", record_text);
  module.def("cut_region", cut_region, "region"_a, "length"_a, "cursor"_a,
             "The next `length` elements of a region. It moves the cursor.");
}

Graph load_graph(const std::filesystem::path& json, const std::optional<Target>& target) {
  return target ? Graph::load(json, *target) : Graph::load(json);
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_target(module);
  bind_layout(module);
  nb::class_<Graph>(module, "Graph",
                    "Variables, the programs over them, and their mapping on a target's tiles.")
      .def(
          "__init__",
          [](Graph* graph, const std::optional<Target>& target) {
            new (graph) Graph(target ? Graph(*target) : Graph());
          },
          "target"_a = nb::none(), "With no target, it has a small uniform one.")
      .def("target", &Graph::target, nb::rv_policy::copy, "The machine that it is mapped on.")
      .def("variable", &Graph::variable, "name"_a, "dtype"_a, "shape"_a, "A new array of zeros.")
      .def("find", &Graph::find, "name"_a, "The variable of that name.")
      .def("variables", &Graph::variables, "As `find` gives them, oldest first.")
      .def("program_names", &Graph::program_names, "In alphabetical order.")
      .def("add_program", &Graph::add_program, "name"_a, "program"_a,
           "Names a program for `Engine.run` and `estimate`.")
      .def("map", nb::overload_cast<const Tensor&, Index>(&Graph::map), "view"_a, "tile"_a,
           "Places a view on one tile. The compiler places whatever is left.")
      .def("map", nb::overload_cast<const Tensor&, const Layout&>(&Graph::map), "view"_a,
           "layout"_a, "Places a view by a rule. A later call overrides an earlier one.")
      .def("tile_mapping", &Graph::tile_mapping, "view"_a,
           "For each tile, the view's flat positions on it, sorted and merged.")
      .def("contiguous_regions", &Graph::contiguous_regions, "view"_a,
           "For each tile, its runs of one variable, as view positions in storage order.")
      .def("clone", &Graph::clone, "name"_a, "view"_a, "dtype"_a,
           "A new variable on the view's tiles, in its storage order.")
      .def("elementwise_output", &Graph::elementwise_output, "name"_a, "inputs"_a, "dtype"_a,
           "A clone of the input that is best spread over the tiles.")
      .def("save", long_call(&Graph::save), "json"_a, "Writes a graph file.")
      .def_static("load", long_call(load_graph), "json"_a, "target"_a = nb::none(),
                  "Reads a graph file, perhaps for another target.");

  module.def("auto_map", long_call(auto_map), "graph"_a, "Places every element not yet mapped.");
  module.def("mapping_json", long_call(mapping_json), "graph"_a,
             "Where the compiler places variables and temporaries.");
  module.def("load_mapping", long_call(load_mapping), "graph"_a, "json"_a,
             "Maps what a saved `mapping_json` lists.");
  module.def("explain_mapping", long_call(explain_mapping), "graph"_a,
             "Which layout each tensor gets, and why.");
  module.def("plan_text", long_call(plan_text), "graph"_a,
             "The stages and exchanges of every program.");
}

}  // namespace tilewright::python
