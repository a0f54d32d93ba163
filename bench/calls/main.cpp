// The C++ side of calls.py: the median microseconds of `run` and `item` on one backend.
#include <iostream>
#include <string_view>

#include <tilewright/tilewright.hpp>
#include "bench/harness/timing.hpp"

namespace tw = tilewright;

int main(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "opencl";
  const tw::Backend backend = name == "reference"   ? tw::Backend::reference
                              : name == "simulator" ? tw::Backend::simulator
                                                    : tw::Backend::opencl;
  tw::Graph graph;
  const tw::Tensor count = graph.variable("count", tw::i64, {});
  graph.add_program("main", tw::assign(count, count + 1));
  tw::Engine engine(graph, {.backend = backend});

  tw::Index runs = 0, counted = 0;
  const double run = bench::median_seconds([&] {
    engine.run();
    ++runs;
  });
  const double item = bench::median_seconds([&] { counted = engine.item<tw::Index>(count); });
  std::cout << run * 1e6 << ' ' << item * 1e6 << '\n';
  return counted == runs ? 0 : 1;
}
