// The gradient of a program.
#include <algorithm>

#include <tilewright/derivatives.hpp>
#include "autodiff/checks.hpp"
#include "autodiff/reverse_program.hpp"
#include "graph/node/loop_body.hpp"
#include "graph/node/strips.hpp"
#include "mapping/api/mapped_graph.hpp"

namespace tilewright {

using namespace detail;

namespace {

using TensorPairs = std::vector<std::pair<Tensor, Tensor>>;

void check_gradients(const MappedGraph& graph, const TensorPairs& gradients,
                     const Variables& written) {
  std::vector<NodePtr> destinations;
  for (const auto& [by, gradient] : gradients) {
    check_differentiable("adjoint", by);
    if (!is_view_of_variables(graph.view_of("adjoint", by)))
      fail("adjoint: {} is a constant; take gradients by variables", name_in_errors(by));
    destinations.push_back(graph.view_of("adjoint", gradient));
    if (gradient.shape() != by.shape() || kind_of(gradient.dtype()) != kind_of(by.dtype())) {
      fail(
          "adjoint: the gradient by {} is {} {}, which {} of {} {} cannot hold; give a variable "
          "like the first",
          name_in_errors(by), name_of(by.dtype()), text(by.shape()), name_in_errors(gradient),
          name_of(gradient.dtype()), text(gradient.shape()));
    }
    if (!common(variables_in({destinations.back()}), written).empty())
      fail("adjoint: the program writes {}, which is to hold a gradient; use another variable",
           name_in_errors(gradient));
  }
  check_destinations("adjoint", destinations);
}

Program differentiated(MappedGraph& graph, const Program& given, const NodePtr& loss,
                       const TensorPairs& gradients, Index checkpoints) {
  const Program forward = program_of(graph.with_own_counters(Internals::node(given)));
  const NewVariable new_variable = [&](DType dtype, const Shape& shape) {
    return tensor_of(graph.add_hidden_variable("adjoint", dtype, shape));
  };
  Variables originals = variables_in(forward), sources;
  add_all(originals, variables_in({loss}));

  // A gradient is gathered in its own variable, where nothing else reads that.
  Cotangents of_active;
  for (const auto& [by, gradient] : gradients)
    add_all(sources, variables_in({node_of("adjoint", by)}));
  const Variables active = active_variables(forward, loss, sources);
  for (const auto& [by, gradient] : gradients) {
    const NodePtr &source = node_of("adjoint", by), &own = node_of("adjoint", gradient);
    if (active.contains(source) && own->as<Variable>() && own->dtype == source->dtype &&
        !originals.contains(own))
      of_active.emplace(source, gradient);
  }
  for (const NodePtr& variable : active) {
    if (!of_active.contains(variable))
      of_active.emplace(variable, new_variable(variable->dtype, variable->shape));
  }
  const AdjointVariables adjoints(std::move(of_active));
  const Reversal reversal =
      reverse_program(forward, {adjoints, originals, checkpoints, new_variable});

  TensorPairs kept, results;
  for (const NodePtr& variable : common(written_by(reversal.back), originals)) {
    kept.emplace_back(new_variable(variable->dtype, variable->shape), tensor_of(variable));
    results.emplace_back(kept.back().second, kept.back().first);
  }
  for (const auto& [by, gradient] : gradients)
    results.emplace_back(gradient, adjoints.of(node_of("adjoint", by)));
  return {reversal.forth, assign(kept), adjoints.seed(loss), reversal.back, assign(results)};
}

}  // namespace

Program adjoint(Graph& graph, const Program& forward, const Tensor& loss,
                const TensorPairs& gradients, Index checkpoints) {
  MappedGraph& state = state_of(graph);
  if (checkpoints < 1)
    fail("adjoint: {} checkpoints cannot hold a loop's first state; give at least 1", checkpoints);
  const NodePtr root = checked_loss("adjoint", loss);
  check_closed("adjoint", *root);
  for (const std::uint64_t owner :
       {root->graph, Internals::node(forward) ? Internals::node(forward)->graph : 0}) {
    if (owner != 0 && owner != state.dataflow.id)
      fail("adjoint: the program or the loss uses the tensors of another graph");
  }
  check_gradients(state, gradients, written_by(forward));

  const std::size_t variables = state.dataflow.variables.size();
  try {
    return differentiated(state, forward, root, gradients, checkpoints);
  } catch (const Error&) {
    for (auto& all = state.dataflow.variables; all.size() > variables; all.pop_back())
      state.dataflow.named.erase(all.back()->as<Variable>()->name);
    throw;
  }
}

}  // namespace tilewright
