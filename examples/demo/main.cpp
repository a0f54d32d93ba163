// One graph through every layer: a pulse of light meets a glass ball in a metal box.
#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "cli/command.hpp"
#include "examples/yee_loops.hpp"

namespace {

namespace tw = tilewright;
using examples::Yee;

struct Settings {
  tw::Index cells = 64, steps = 50;
  std::string target = "ipu-mk2", folder = "demo-output";
};

// Each cell's squared distance from a point on the x axis through the middle, in box widths.
tw::Tensor squared_distance(const tw::Shape& cells, double x) {
  tw::Tensor total = 0.0;
  for (int axis = 0; axis < 3; ++axis) {
    const tw::Tensor position = tw::cast(tw::iota(cells, axis), tw::f32) / cells[axis];
    const tw::Tensor offset = position - (axis == 0 ? x : 0.5);
    total = total + offset * offset;
  }
  return total;
}

tw::Program pulse_and_ball(const Yee& yee) {
  const tw::Shape& cells = yee.e[0].shape();
  const tw::Tensor bump = tw::maximum(1 - 64 * squared_distance(cells, 0.3), 0);
  const tw::Tensor in_glass = squared_distance(cells, 0.65) < 0.04;
  const tw::Tensor coefficient = tw::where(in_glass, Yee::courant / 2.25, Yee::courant);
  return tw::assign({{yee.e[2], bump * bump},
                     {yee.ce[0], coefficient},
                     {yee.ce[1], coefficient},
                     {yee.ce[2], coefficient}});
}

void check_same_bits(tw::Engine& engine, const Yee& yee, const examples::YeeLoops<float>& loops,
                     std::string_view backend) {
  const auto same = [&](const tw::Tensor& field, const std::vector<float>& expected) {
    const std::vector<float> values = engine.read<float>(field);
    return std::ranges::equal(std::as_bytes(std::span(values)), std::as_bytes(std::span(expected)));
  };
  for (int axis = 0; axis < 3; ++axis) {
    if (!same(yee.e[axis], loops.e[axis]) || !same(yee.h[axis], loops.h[axis])) {
      throw tw::Error(fmt::format("the fields from {} differ from plain loops", backend));
    }
  }
}

void save_text(const std::filesystem::path& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush))
    throw tw::Error("cannot write " + path.string());
}

void demo(const Settings& settings) {
  if (settings.cells < 1) throw tw::Error("--cells must be at least 1");
  const std::filesystem::path folder = settings.folder;
  std::filesystem::create_directories(folder);

  tw::Graph graph(tw::Target::preset(settings.target));
  const Yee yee(graph, tw::f32, tw::Shape(3, settings.cells));
  graph.add_program("start", pulse_and_ball(yee));
  graph.add_program("main", tw::repeat(settings.steps, yee.step));
  fmt::print("1. Built a Yee FDTD graph: {0} x {0} x {0} cells, {1} steps\n", settings.cells,
             settings.steps);

  graph.save(folder / "graph.json");  // still unmapped, so that it suits any target
  tw::auto_map(graph);
  save_text(folder / "mapping.json", tw::mapping_json(graph));
  fmt::print("2. Mapped it on the {} tiles of {}\n", graph.target().tiles(), settings.target);

  tw::Engine simulator(graph, {.backend = tw::Backend::simulator});
  simulator.run("start");
  examples::YeeLoops<float> loops(simulator, yee);
  simulator.run();
  const tw::Report report = simulator.report();
  report.save_html(folder / "report.html");
  fmt::print("3. Simulated it: {} cycles, {} bytes exchanged, {} bytes on the fullest tile\n",
             report.cycles, report.exchange_bytes, std::ranges::max(report.peak_bytes));

  tw::Engine opencl(graph);
  opencl.run("start");
  opencl.run();
  save_text(folder / "kernels.cl", tw::opencl_source(graph));
  opencl.save(yee.e[2], folder / "ez.npy");
  fmt::print("4. Ran it as generated OpenCL kernels\n");

  for (tw::Index step = 0; step < settings.steps; ++step) loops.step();
  check_same_bits(simulator, yee, loops, "the simulator");
  check_same_bits(opencl, yee, loops, "OpenCL");
  fmt::print("5. The simulator, OpenCL and plain loops agree bit for bit on all {} field values\n",
             6 * yee.e[0].size());
  fmt::print("See report.html, graph.json, mapping.json, kernels.cl and ez.npy in {}\n",
             folder.string());
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  return cli::execute({"tilewright-demo",
                       "Build a Yee FDTD graph, map it, simulate it and run it on OpenCL.",
                       {{"--cells", &settings.cells, "Cells along each side of the box"},
                        {"--steps", &settings.steps, "Time steps"},
                        {"--target", &settings.target, "A preset from `tilewright targets`"},
                        {"--out", &settings.folder, "The folder for the results"}},
                       [&] { demo(settings); }},
                      argc, argv);
}
