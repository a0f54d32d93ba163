// Reading and writing a rank's own boxes, with no communication.
#include <algorithm>

#include <tilewright/opencl.hpp>
#include "graph/base/error.hpp"
#include "graph/node/strips.hpp"
#include "mapping/partition/required_regions.hpp"
#include "runtime/comm/agreement.hpp"
#include "runtime/engine_state.hpp"
#include "runtime/host/host_values.hpp"

namespace tilewright {

using namespace detail;

std::vector<Range> detail::ranges_of(const Box& box) {
  std::vector<Range> ranges;
  for (std::size_t axis = 0; axis < box.rank(); ++axis) {
    ranges.push_back({box.begin[axis], box.end[axis]});
  }
  return ranges;
}

namespace {

StoredBox held_box(std::string_view op, const NodePtr& view, const EngineCall& engine) {
  const auto stored = is_view_of_variables(view) ? as_stored_box(view) : std::nullopt;
  if (!stored) fail("{}: the tensor is no plain slice of a variable; slice by local_boxes", op);
  const std::vector<Box> others =
      subtract_all({stored->box}, engine->executor->local_boxes(*stored->storage));
  if (!others.empty()) {
    fail("{}: rank {} does not hold {} of '{}'; keep to local_boxes", op, engine->ranks->rank(),
         text(others.front()), stored->storage->as<Variable>()->name);
  }
  return *stored;
}

bool holds_all_of(const Executor& executor, const Node& variable) {
  return executor.local_boxes(variable) == std::vector{Box::whole(variable.shape)};
}

void check_copies_of(std::string_view op, EngineState& engine, const Node& variable) {
  const auto written = engine.written_alone.extract(&variable);
  const bool is_whole = holds_all_of(*engine.executor, variable);
  if (engine.ranks->checked_max(op, purpose_of("copies"), is_whole ? 0 : 1) != 0) return;
  Digest digest;
  if (written) {
    const Box& box = written.mapped();
    Bytes bytes(box.volume() * size_of(variable.dtype));
    engine.executor->read_local(variable, box, bytes.data());
    digest.add(text(box)).add(bytes);
  }
  check_same(*engine.ranks, op,
             fmt::format("what write_local put in '{}', of which each has a copy; write the same "
                         "values on all, or map the variable",
                         variable.as<Variable>()->name),
             digest);
}

}  // namespace

void detail::check_copies_agree(std::string_view op, EngineState& engine) {
  Communicator& ranks = *engine.ranks;
  if (ranks.size() == 1 ||
      ranks.checked_max(op, purpose_of(op), std::ssize(engine.written_alone)) == 0) {
    return;
  }
  // Ranks know a variable by its place in the order of creation, counted from 1.
  std::vector<NodePtr> variables(engine.variables.begin(), engine.variables.end());
  std::ranges::sort(variables, {}, [](const NodePtr& variable) { return variable->serial; });
  for (Index mine = std::ssize(variables);;) {
    while (mine > 0 && !engine.written_alone.contains(variables[mine - 1].get())) --mine;
    const Index next = ranks.checked_max(op, purpose_of("next copy"), mine);
    if (next == 0) return;
    check_copies_of(op, engine, *variables[next - 1]);
  }
}

std::vector<std::vector<Range>> Engine::local_boxes(const Tensor& variable) const {
  const EngineCall engine("local_boxes", node_);
  const NodePtr node = engine.readable(variable);
  if (!node->as<Variable>()) fail("local_boxes: give a whole variable, not a view or a formula");
  std::vector<std::vector<Range>> boxes;
  for (const Box& box : engine->executor->local_boxes(*node)) boxes.push_back(ranges_of(box));
  return boxes;
}

std::vector<DeviceArray> device_arrays(Engine& given, const Tensor& variable) {
  const EngineCall engine("device_arrays", Internals::node(given));
  const NodePtr node = engine.readable(variable);
  if (!node->as<Variable>()) fail("device_arrays: give a whole variable, not a view or a formula");
  return engine->executor->lend(*node);
}

void Engine::write_local_bytes(const Tensor& view, HostType type, const Source& source,
                               std::size_t count) {
  const EngineCall engine("write_local", node_);
  within_memory("write_local", [&] {
    const NodePtr node = engine.writable(view);
    check_count("write_local", *node, count);
    check_conversion("write_local", type.dtype, node->dtype, "pass values of the tensor's kind");
    if (count == 0) return;
    const auto [variable, box] = held_box("write_local", node, engine);
    const Imported values("write_local", source(), type, Box::whole(node->shape), node->dtype);
    engine->executor->write(*variable, box, values.bytes().data());
    if (engine->ranks->size() == 1 || !holds_all_of(*engine->executor, *variable)) return;
    Box& written = engine->written_alone.try_emplace(variable.get(), box).first->second;
    written = hull(written, box);
  });
}

void Engine::read_local_bytes(const Tensor& view, HostType type, const Allocate& allocate) {
  const EngineCall engine("read_local", node_);
  within_memory("read_local", [&] {
    const NodePtr node = engine.readable(view);
    check_conversion("read_local", node->dtype, type.dtype, "ask for the tensor's kind");
    if (node->size() == 0) return;
    const auto [variable, box] = held_box("read_local", node, engine);
    check_host_memory("read_local", *node, type);
    auto* values = static_cast<std::byte*>(allocate(node->size()));
    if (is_stored_as(type, node->dtype))
      return engine->executor->read_local(*variable, box, values);
    Bytes unconverted(node->size() * size_of(node->dtype));
    engine->executor->read_local(*variable, box, unconverted.data());
    export_values("read_local", unconverted.data(), node->dtype, Box::whole(node->shape), values,
                  type);
  });
}

}  // namespace tilewright
