// Making an engine and running its programs.
#include <tilewright/engine.hpp>

#include <cmath>
#include <limits>
#include <utility>

#include "graph/builders/build.hpp"
#include "graph/node/loop_body.hpp"
#include "mapping/api/mapped_graph.hpp"
#include "mapping/devices/places.hpp"
#include "runtime/distributed/distributed_executor.hpp"
#include "runtime/engine_state.hpp"
#include "runtime/opencl/buffer_too_large.hpp"
#include "runtime/opencl/copy_rate.hpp"
#include "runtime/opencl/users_queue.hpp"
#include "runtime/opencl_executor.hpp"
#include "sim/simulator.hpp"

namespace tilewright {
namespace detail {
namespace {

void check_weights(const Options& options) {
  const std::size_t devices = std::max<std::size_t>(options.devices.size(), 1);
  if (!options.weights.empty() && options.weights.size() != devices) {
    fail("Engine: there are {} weights for {} devices; give one for each, or none",
         options.weights.size(), devices);
  }
  for (const double weight : options.weights) {
    if (weight > 0 && std::isfinite(weight)) continue;
    fail("Engine: a weight of {} is no speed; give finite numbers above 0", weight);
  }
}

std::shared_ptr<Communicator> own_communicator(const Ranks& ranks) {
  if (ranks.size() == 1) return lone_communicator();
  Communicator& shared = *Internals::node(ranks);
  shared.checked_max("Engine", purpose_of("Engine"));
  return shared.duplicate();
}

void check_ranks_agree(const Graph& graph, const Options& options, Communicator& ranks) {
  if (ranks.size() == 1) return;
  const auto check = [&](std::string_view what, const std::string& description) {
    const auto mine = static_cast<Index>(purpose_of(description) >> 1);
    const Index highest = ranks.checked_max("Engine", purpose_of(what), mine);
    if (highest == -ranks.checked_max("Engine", purpose_of(what), -mine)) return;
    throw SharedError(fmt::format("Engine: the ranks have different {}; give all the same", what));
  };
  check("graphs", graph_digest(state_of(graph)));
  check("options", fmt::format("{} {} {} {} {}", static_cast<int>(options.backend), options.tune,
                               options.exact, options.overlap, options.schedule.json()));
}

// A device whose largest buffer is too small for an array counts as several, each with a box of it.
std::unique_ptr<Executor> make_in_boxes(const Graph& graph, DeviceOptions options,
                                        Communicator& ranks) {
  for (Index refused_bytes = std::numeric_limits<Index>::max();;) {
    std::unique_ptr<Executor> executor;
    Index boxes = options.boxes;
    try {
      executor = options.has_peers ? make_distributed_executor(graph, options, ranks)
                                   : make_opencl_executor(graph, options, ranks);
    } catch (const BufferTooLarge& refusal) {
      if (refusal.bytes >= std::exchange(refused_bytes, refusal.bytes)) throw;
      boxes = refusal.boxes;
    }
    boxes = ranks.checked_max("Engine", purpose_of("boxes"), boxes);
    if (boxes == options.boxes) return executor;
    options.boxes = boxes;
    options.has_peers = true;
    *options.profiler = {};
  }
}

std::unique_ptr<Executor> make_for_devices(const Graph& graph, const Options& given,
                                           Communicator& ranks,
                                           const std::shared_ptr<Profiler>& profiler) {
  constexpr double a_year = 3.2e7;
  if (!(given.tune_seconds >= 0 && given.tune_seconds <= a_year)) {
    fail("Engine: cannot tune for {} seconds; give a finite time of 0 or more", given.tune_seconds);
  }
  DeviceOptions options{given, profiler, tiles_to_follow(graph, given.schedule),
                        ranks.size() > 1 || given.devices.size() > 1};
  if (given.queue != nullptr) options.users_device = device_of_queue(given);
  std::unique_ptr<Executor> executor = make_in_boxes(graph, options, ranks);
  if (options.schedule.kernels.empty()) return executor;
  // A choice may suit the shards of only some ranks.
  const std::string fault = unused_choice(options.schedule, profiler->decisions);
  if (ranks.checked_max("Engine", purpose_of("schedule"), fault.empty() ? 1 : 0) == 0) {
    if (!is_from_another_compiler(options.schedule)) fail("schedule: {}", fault);
    profiler->notes.push_back(
        "the schedule was saved by another release, so some of its choices miss; tune again");
  }
  return executor;
}

std::unique_ptr<Executor> make_executor(const Graph& graph, const Options& options,
                                        Communicator& ranks,
                                        const std::shared_ptr<Profiler>& profiler) {
  check_weights(options);
  switch (options.backend) {
    case Backend::opencl:
      return make_for_devices(graph, options, ranks, profiler);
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
      named(dataflow_of(source).named),
      programs(dataflow_of(source).programs),
      connections(dataflow_of(source)),
      ranks(own_communicator(options.ranks)) {
  run_collectively(*ranks, "Engine", [&] {
    check_ranks_agree(source, options, *ranks);
    exactness = Exactness(source, options, *ranks);
    if (options.backend == Backend::opencl) profiler = std::make_shared<Profiler>();
    executor = make_executor(source, options, *ranks, profiler);
  });
  if (profiler) schedule = schedule_taken(options.schedule, profiler->decisions);
  if (!options.profile) profiler = nullptr;
}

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
  check_closed(op_, *node);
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
    : node_(std::make_unique<detail::EngineState>(
          graph, detail::with_device_of_queue(std::move(options)))) {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

void Engine::connect_bytes(std::string_view stream, DType dtype, Callback callback) {
  EngineCall("connect", node_)->connections.connect(stream, dtype, std::move(callback));
}

void Engine::run(std::string_view program, Index times) {
  const EngineCall engine("run", node_);
  engine.on_all_ranks([&] {
    const auto found = engine->programs.find(program);
    if (found == engine->programs.end()) {
      fail("run: there is no program '{}'; the programs are: {}", program,
           detail::quoted_keys(engine->programs));
    }
    if (times < 0) fail("run: cannot run '{}' {} times; give 0 or more", program, times);
    engine->connections.check_connected(found->first);
    const detail::ProfiledRun profiled(engine->profiler.get());
    engine->executor->run(found->first, times,
                          std::bind_front(&detail::Connections::call, &engine->connections));
  });
}

Schedule Engine::schedule() const {
  const EngineCall engine("schedule", node_);
  if (!engine->schedule) fail("schedule: only Backend::opencl has kernels; choose it");
  return *engine->schedule;
}

RunProfile Engine::profile() const {
  const EngineCall engine("profile", node_);
  if (!engine->profiler) {
    fail("profile: this engine times nothing; make it with Options::profile and Backend::opencl");
  }
  if (!engine->profiler->has_run()) fail("profile: nothing has run yet; call run first");
  return engine->profiler->profile(detail::copy_bytes_per_second);
}

Traffic Engine::traffic() const { return EngineCall("traffic", node_)->executor->traffic(); }

Report Engine::report() const { return EngineCall("report", node_)->executor->report(); }

}  // namespace tilewright
