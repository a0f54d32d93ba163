#include "examples/workloads.hpp"

namespace examples {

void add_matmul(tw::Graph& graph, tw::DType dtype, tw::Index n) {
  const tw::Tensor a = graph.variable("a", dtype, {n, n});
  const tw::Tensor b = graph.variable("b", dtype, {n, n});
  graph.add_program("main", tw::assign(graph.variable("c", dtype, {n, n}), tw::matmul(a, b)));
}

}  // namespace examples
