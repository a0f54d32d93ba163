#include <iostream>

#include <tilewright/tilewright.hpp>

namespace tw = tilewright;

int main() {
  tw::Graph graph(tw::Target::preset("ipu-mk2"));
  const tw::Tensor u = graph.variable("u", tw::f32, {4});
  graph.map(u, tw::Layout::linear());
  graph.add_program("main", tw::repeat(2, tw::assign(u, u + tw::shift(u, {1}))));

  for (const tw::Backend backend : {tw::Backend::simulator, tw::Backend::opencl}) {
    tw::Engine engine(graph, {.backend = backend});
    engine.write<float>(u, {1, 2, 3, 4});
    engine.run();
    if (engine.read<float>(u) != std::vector<float>{8, 12, 11, 4}) return 1;
  }
  std::cout << "Right on the simulator and on OpenCL\n";
}
