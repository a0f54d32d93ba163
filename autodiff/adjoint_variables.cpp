#include "autodiff/adjoint_variables.hpp"

#include <algorithm>
#include <utility>

#include "autodiff/footprint.hpp"
#include "graph/lower/formulas.hpp"
#include "graph/node/strips.hpp"
#include "graph/node/substitute.hpp"

namespace tilewright::detail {
namespace {

using Pairs = std::vector<std::pair<Tensor, Tensor>>;

Variables smooth_inputs_of(const NodePtr& formula) {
  Variables reached{formula}, variables;
  while (!reached.empty()) {
    const NodePtr node = reached.extract(std::prev(reached.end())).value();
    if (node->as<Variable>() && kind_of(node->dtype) >= Kind::real) variables.insert(node);
    for (std::size_t at = 0; at < node->inputs.size(); ++at) {
      if (passes_derivative(*node, at)) reached.insert(node->inputs[at]);
    }
  }
  return variables;
}

// The variable of a view that shows no element of it twice; null for any other node.
NodePtr viewed_variable(const NodePtr& view) {
  const Node* node = view.get();
  while ((node->as<Restride>() || node->as<Reshape>()) && !node->inputs[0]->is_storage())
    node = node->inputs[0].get();
  if (view->as<Variable>()) return view;
  const bool is_plain =
      (node->as<Restride>() || node->as<Reshape>()) && node->inputs[0]->as<Variable>();
  return is_plain && !find_overlap({&view, 1}) ? node->inputs[0] : nullptr;
}

// The variable of which a view or a take reads only a few elements, as a source or a receiver does.
NodePtr sparsely_read(const NodePtr& node) {
  const NodePtr variable = viewed_variable(node->as<Take>() ? node->inputs[0] : node);
  return variable && (node->as<Take>() || node->size() * 4 <= variable->size()) ? variable
                                                                                : nullptr;
}

// Adds a cotangent that is zero outside the boxes, as that of an absorbing layer is. False if they
// are too large to be worth it.
bool add_within(const std::vector<Box>& boxes, const Tensor& total, const Tensor& more,
                Pairs& pairs) {
  Index elements = 0;
  for (const Box& box : boxes) elements += box.volume();
  if (elements * 2 > total.size()) return false;
  for (const Box& box : boxes) {
    std::vector<Range> ranges;
    for (std::size_t axis = 0; axis < box.rank(); ++axis)
      ranges.push_back({box.begin[axis], box.end[axis]});
    pairs.emplace_back(total.slice(ranges), total.slice(ranges) + more.slice(ranges));
  }
  return true;
}

}  // namespace

Variables active_variables(const Program& program, const NodePtr& loss, const Variables& sources) {
  std::vector<std::pair<Variables, Variables>> flows;  // from, to
  for (const Statement* statement : statements_of({.programs = {{"", Internals::node(program)}}})) {
    if (statement == nullptr) continue;
    for (const auto& [destination, value] : statement->assignments) {
      // The variables of one destination are active together.
      const Variables to = smooth_inputs_of(destination);
      flows.emplace_back(smooth_inputs_of(value), to);
      flows.emplace_back(to, to);
    }
  }
  Variables varied = sources, useful = smooth_inputs_of(loss);
  for (std::size_t known = 0;
       std::exchange(known, varied.size() + useful.size()) < varied.size() + useful.size();) {
    for (const auto& [from, to] : flows) {
      if (!common(from, varied).empty()) add_all(varied, to);
    }
    for (auto flow = flows.rbegin(); flow != flows.rend(); ++flow) {
      if (!common(flow->second, useful).empty()) add_all(useful, flow->first);
    }
  }
  return common(varied, useful);
}

Tensor AdjointVariables::of(const NodePtr& view) const {
  Substitution adjoint;
  for (const NodePtr& variable : variables_in({view})) {
    adjoint.replace(variable, node_of("adjoint", is_active(variable)
                                                     ? of_.at(variable)
                                                     : full(variable->dtype, variable->shape, 0)));
  }
  return tensor_of(adjoint(view));
}

Program AdjointVariables::seed(const NodePtr& loss) const {
  Cotangents one;
  accumulate(one, loss, 1);
  const NodeTest is_source = std::bind_front(&AdjointVariables::is_active, this);
  const Cotangents found = PullBack("adjoint", one, is_source, is_source).cotangents();
  Pairs pairs;
  for (const auto& [variable, own] : of_)
    pairs.emplace_back(own, found.contains(variable) ? found.at(variable) : Tensor(0));
  return assign(pairs);
}

// The variable's cotangent, with zeros where the destinations overwrite it.
Tensor AdjointVariables::cleared(const NodePtr& variable,
                                 const std::vector<NodePtr>& destinations) const {
  Cotangents ones;
  for (const NodePtr& destination : destinations) accumulate(ones, destination, 1);
  const NodeTest is_it = [&](const NodePtr& node) { return node == variable; };
  const Cotangents counts = PullBack("adjoint", ones, is_it, is_it).cotangents();
  return counts.contains(variable) ? where(real(counts.at(variable)) > 0, 0, of_.at(variable))
                                   : of_.at(variable);
}

Program AdjointVariables::transpose(const Statement& statement) const {
  const auto is_active_view = [&](const NodePtr& view) {
    return view->size() > 0 &&
           std::ranges::any_of(variables_in({view}),
                               std::bind_front(&AdjointVariables::is_active, this));
  };
  std::vector<NodePtr> destinations = destinations_of(statement);
  std::erase_if(destinations, std::not_fn(is_active_view));
  if (destinations.empty()) return {};
  const Variables written = variables_in(destinations);
  Cotangents seeds;
  for (const auto& [destination, value] : statement.assignments) {
    if (is_active_view(destination)) accumulate(seeds, value, of(destination));
  }

  // A cotangent that stops at a destination, or at a few elements of a variable that stays, needs
  // no pass over the whole variable. The first kind serves only if nothing else reaches that
  // variable.
  Formulas formulas;
  FormulaNumbering numbering(formulas);
  std::map<int, NodePtr> by_number;
  for (const NodePtr& destination : destinations)
    by_number[numbering.add(destination)] = destination;
  const auto destination_like = [&](const NodePtr& node) -> NodePtr {
    const auto found =
        viewed_variable(node) ? by_number.find(numbering.add(node)) : by_number.end();
    return found == by_number.end() ? nullptr : found->second;
  };
  const auto pull = [&](const Variables& whole) {
    const auto is_leaf = [&](const NodePtr& node) {
      if (destination_like(node)) return !whole.contains(viewed_variable(node));
      const NodePtr variable = sparsely_read(node);
      return variable && !written.contains(variable);
    };
    Cotangents found =
        PullBack("adjoint", seeds, std::bind_front(&AdjointVariables::is_active, this), is_leaf)
            .cotangents();
    std::erase_if(
        found, [&](const auto& entry) { return !is_active(entry.first) && !is_leaf(entry.first); });
    return found;
  };
  Variables whole;
  for (const auto& [node, cotangent] : pull({})) {
    if (written.contains(node) && !destination_like(node)) whole.insert(node);
  }
  for (const NodePtr& destination : destinations) {
    if (!viewed_variable(destination)) add_all(whole, variables_in({destination}));
  }

  std::vector<Program> steps;
  Cotangents dense, of_destinations;
  for (const auto& [node, cotangent] : pull(whole)) {
    if (const NodePtr destination = destination_like(node); destination && !whole.contains(node)) {
      accumulate(of_destinations, destination, cotangent);
    } else if (node->as<Variable>()) {
      dense.emplace(node, cotangent);
    } else if (const auto* lookup = node->as<Take>()) {
      const Tensor table = of(node->inputs[0]);
      steps.push_back(
          assign(table, scatter_add(table, tensor_of(node->inputs[1]), cotangent, lookup->axis)));
    } else {
      steps.push_back(assign(of(node), of(node) + cotangent));
    }
  }
  Pairs at_once;
  for (const NodePtr& destination : destinations) {
    if (!common(variables_in({destination}), whole).empty()) continue;
    const auto found = of_destinations.find(destination);
    at_once.emplace_back(of(destination),
                         found == of_destinations.end() ? Tensor(0) : found->second);
  }
  for (const NodePtr& variable : whole) {
    if (is_active(variable)) dense.try_emplace(variable, 0);
  }
  std::vector<NodePtr> values;
  for (const auto& [value, seed] : seeds) values.push_back(value);
  auto footprints = footprints_of(values);
  for (const auto& [variable, cotangent] : dense) {
    const Tensor& total = of_.at(variable);
    if (written.contains(variable) || !add_within(footprints[variable], total, cotangent, at_once))
      at_once.emplace_back(total, cleared(variable, destinations) + cotangent);
  }
  steps.push_back(assign(at_once));
  return sequence(steps);
}

}  // namespace tilewright::detail
