#include "graph/node/statement.hpp"

#include <algorithm>

#include <tilewright/ops.hpp>
#include "graph/base/names.hpp"
#include "graph/builders/build.hpp"
#include "graph/node/loop_body.hpp"
#include "graph/node/strips.hpp"
#include "graph/node/structure.hpp"

namespace tilewright {

using namespace detail;

namespace {

using Form = Statement::Kind;

Program finished(std::string_view op, const Statement& parts) {
  const auto statement = std::make_shared<Statement>(parts);
  const auto uses = [&](std::uint64_t graph) {
    if (graph == 0) return;
    if (statement->graph != 0 && statement->graph != graph) {
      fail("{}: the tensors belong to two graphs; make every variable in one Graph", op);
    }
    statement->graph = graph;
  };
  if (parts.tensor) {
    check_closed(op, *parts.tensor);
    uses(parts.tensor->graph);
  }
  for (const auto& [destination, value] : parts.assignments) {
    check_closed(op, *value);
    uses(destination->graph);
    uses(value->graph);
  }
  const int own_level = parts.kind == Form::sequence ? 0 : 1;
  for (const StatementPtr& child : parts.children) {
    if (!child) continue;
    uses(child->graph);
    statement->nesting = std::max(statement->nesting, child->nesting + own_level);
  }
  if (statement->nesting > max_nesting) {
    fail("{}: control flow nests more than {} deep; put steps in a sequence", op, max_nesting);
  }
  return Internals::wrap<Program>(statement);
}

NodePtr checked_condition(std::string_view op, const Tensor& condition) {
  if (node_of(op, condition)->size() != 1) {
    fail("{}: the condition has the shape {}, not one element; reduce it with any or all", op,
         text(condition.shape()));
  }
  return node_of(op, cast(condition.reshape({}), boolean));
}

// A scatter with several indices works on its base flattened. Assigned in that shape, it can be
// done in place.
Assignment in_scattered_shape(const Tensor& destination, const Tensor& value) {
  const Assignment given{node_of("assign", destination), node_of("assign", value)};
  const Node& view = *given.value;
  if (!view.as<Restride>() || !view.inputs[0]->as<Scatter>() ||
      view.inputs[0]->size() != view.size())
    return given;
  const Tensor scattered = tensor_of(view.inputs[0]);
  Shape own, reshaped;
  describe(view, own);
  describe(*node_of("assign", scattered.reshape(view.shape)), reshaped);
  if (own != reshaped) return given;
  return {node_of("assign", destination.reshape(scattered.shape())), view.inputs[0]};
}

Program streamed(std::string_view op, Form kind, std::string stream, const NodePtr& tensor) {
  if (stream.empty()) fail("{}: the stream needs a name", op);
  check_name(op, stream);
  return finished(op, {.kind = kind, .tensor = tensor, .stream = std::move(stream)});
}

}  // namespace

void detail::check_destinations(std::string_view op, const std::vector<NodePtr>& destinations) {
  for (const NodePtr& destination : destinations) {
    if (!is_view_of_variables(destination)) {
      fail("{}: the destination, {} {}, is a formula or a constant; use a view of variables", op,
           name_of(destination->dtype), text(destination->shape));
    }
  }
  if (const NodePtr twice = find_overlap(destinations)) {
    fail("{}: the destinations overlap: an element of \"{}\" would be written twice", op,
         twice->as<Variable>()->name);
  }
}

Program::Program(std::initializer_list<Program> steps) : Program(sequence(steps)) {}

Program assign(const Tensor& destination, const Tensor& value) {
  return assign({{destination, value}});
}

Program assign(const std::vector<std::pair<Tensor, Tensor>>& all_at_once) {
  std::vector<NodePtr> destinations;
  destinations.reserve(all_at_once.size());
  for (const auto& pair : all_at_once) destinations.push_back(node_of("assign", pair.first));
  check_destinations("assign", destinations);
  Statement statement{.kind = Form::assign};
  for (const auto& [destination, value] : all_at_once) {
    const Tensor fitted =
        broadcast("assign", assignable("assign", value, destination.dtype()), destination.shape());
    statement.assignments.push_back(in_scattered_shape(destination, fitted));
  }
  return finished("assign", statement);
}

Program sequence(const std::vector<Program>& steps) {
  if (steps.size() == 1) return steps.front();
  Statement statement;
  for (const Program& step : steps) {
    const StatementPtr& part = Internals::node(step);
    if (part && (part->kind != Form::sequence || !part->children.empty()))
      statement.children.push_back(part);
  }
  return finished("sequence", statement);
}

Program repeat(Index times, const Program& body) {
  if (times < 0) fail("repeat: the count {} is negative", times);
  return finished("repeat",
                  {.kind = Form::repeat, .children = {Internals::node(body)}, .times = times});
}

// The counter belongs to no graph until add_program gives it to one.
Program detail::counted_repeat(Index times, const std::function<Program(const Tensor&)>& body) {
  const NodePtr counter = make_variable(0, "%pass", i64, {});
  const Tensor pass = tensor_of(counter);
  const Program step = body(pass);
  if (std::ranges::count(in_order(roots_of({.programs = {{"", Internals::node(step)}}})),
                         counter) == 0)
    return repeat(times, step);
  return {assign(pass, 0), repeat(times, {step, assign(pass, pass + 1)})};
}

Program while_loop(const Tensor& condition, const Program& body) {
  return finished("while_loop", {.kind = Form::while_loop,
                                 .children = {Internals::node(body)},
                                 .tensor = checked_condition("while_loop", condition)});
}

Program if_else(const Tensor& condition, const Program& then, const Program& otherwise) {
  return finished("if_else", {.kind = Form::if_else,
                              .children = {Internals::node(then), Internals::node(otherwise)},
                              .tensor = checked_condition("if_else", condition)});
}

Program to_host(std::string stream, const Tensor& value) {
  const Tensor strong = cast(value, node_of("to_host", value)->dtype);
  return streamed("to_host", Form::to_host, std::move(stream), node_of("to_host", strong));
}

Program from_host(std::string stream, const Tensor& destination) {
  const NodePtr& node = node_of("from_host", destination);
  check_destinations("from_host", {node});
  return streamed("from_host", Form::from_host, std::move(stream), node);
}

}  // namespace tilewright
