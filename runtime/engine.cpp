// Making an engine and running its programs.
#include <tilewright/engine.hpp>

#include "graph/build.hpp"
#include "mapping/mapped_graph.hpp"
#include "runtime/engine_state.hpp"
#include "runtime/opencl_machine.hpp"
#include "sim/simulator.hpp"

namespace tilewright {
namespace detail {
namespace {

const Dataflow& dataflow_of(const Graph& graph) { return state_of(graph).dataflow; }

std::unique_ptr<Machine> make_machine(const Graph& graph, const Options& options) {
  switch (options.backend) {
    case Backend::opencl:
      return make_opencl_machine(graph, options);
    case Backend::simulator:
      return make_simulator(graph);
    case Backend::reference:
      return make_reference(dataflow_of(graph));
  }
  fail("Engine: backend {} is unknown; choose opencl, simulator or reference",
       static_cast<int>(options.backend));
}

}  // namespace

EngineState::EngineState(const Graph& source, const Options& options)
    : graph(dataflow_of(source).id),
      variables(dataflow_of(source).variables.begin(), dataflow_of(source).variables.end()),
      programs(dataflow_of(source).programs),
      connections(dataflow_of(source)),
      machine(make_machine(source, options)) {}

EngineCall::EngineCall(std::string_view op, const std::unique_ptr<EngineState>& state)
    : op_(op), state_(state.get()) {
  if (!state) fail("{}: this Engine was moved from; use the one that it was moved to", op);
  if (state->busy.exchange(true)) {
    fail(
        "{}: the engine is in another call; a stream's callback or a second thread must wait "
        "until that returns",
        op);
  }
}

NodePtr EngineCall::readable(const Tensor& tensor) const {
  const NodePtr& node = node_of(op_, tensor);
  for (const NodePtr& used : in_order({&node, 1})) {
    const auto* variable = used->as<Variable>();
    if (!variable || state_->variables.contains(used)) continue;
    fail("{}: variable '{}' {}", op_, variable->name,
         used->graph == state_->graph
             ? "was made after the engine; make a new Engine"
             : "belongs to another graph; use Graph::find on the engine's graph");
  }
  return node;
}

NodePtr EngineCall::writable(const Tensor& tensor) const {
  NodePtr node = readable(tensor);
  check_destinations(op_, {node});
  return node;
}

}  // namespace detail

using detail::EngineCall;
using detail::fail;

Engine::Engine(const Graph& graph, Options options)
    : node_(std::make_unique<detail::EngineState>(graph, options)) {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

void Engine::connect_bytes(std::string_view stream, DType dtype, Callback callback) {
  EngineCall("connect", node_)->connections.connect(stream, dtype, std::move(callback));
}

void Engine::run(std::string_view program, Index times) {
  const EngineCall engine("run", node_);
  const auto found = engine->programs.find(program);
  if (found == engine->programs.end()) {
    fail("run: there is no program '{}'; the programs are: {}", program,
         detail::quoted_keys(engine->programs));
  }
  if (times < 0) fail("run: cannot run '{}' {} times; give 0 or more", program, times);
  engine->connections.check_connected(found->first);
  engine->machine->run(found->first, times,
                       std::bind_front(&detail::Connections::call, &engine->connections));
}

Report Engine::report() const {
  const EngineCall engine("report", node_);
  const auto* simulator = dynamic_cast<const detail::Simulator*>(engine->machine.get());
  if (!simulator)
    fail("report: only Backend::simulator counts cycles; choose it, or call estimate");
  return simulator->report();
}

}  // namespace tilewright
