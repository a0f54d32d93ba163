// Reading and writing a rank's own boxes, without a word to the other ranks.
#include <tilewright/engine.hpp>
#include "graph/error.hpp"
#include "graph/strips.hpp"
#include "mapping/demand.hpp"
#include "runtime/engine_state.hpp"
#include "runtime/spread_machine.hpp"

namespace tilewright {

using namespace detail;

std::vector<Box> detail::boxes_held(const Machine& machine, const Node& variable) {
  if (const auto* spread = dynamic_cast<const SpreadMachine*>(&machine)) {
    return spread->held(variable);
  }
  if (variable.size() == 0) return {};
  return {Box::whole(variable.shape)};
}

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
      subtract_all({stored->box}, boxes_held(*engine->machine, *stored->storage));
  if (!others.empty()) {
    fail("{}: rank {} does not hold {} of '{}'; keep to local_boxes", op, engine->ranks->rank(),
         text(others.front()), stored->storage->as<Variable>()->name);
  }
  return *stored;
}

}  // namespace

std::vector<std::vector<Range>> Engine::local_boxes(const Tensor& variable) const {
  const EngineCall engine("local_boxes", node_);
  const NodePtr node = engine.readable(variable);
  if (!node->as<Variable>()) fail("local_boxes: give a whole variable, not a view or a formula");
  std::vector<std::vector<Range>> boxes;
  for (const Box& box : boxes_held(*engine->machine, *node)) boxes.push_back(ranges_of(box));
  return boxes;
}

void Engine::write_local_bytes(const Tensor& view, DType dtype, const void* values,
                               std::size_t count) {
  const EngineCall engine("write_local", node_);
  const NodePtr node = engine.writable(view);
  check_count("write_local", *node, count);
  check_conversion("write_local", dtype, node->dtype, "pass values of the tensor's kind");
  if (count == 0) return;
  const auto [variable, box] = held_box("write_local", node, engine);
  const auto* bytes = static_cast<const std::byte*>(values);
  Bytes converted(dtype == node->dtype ? 0 : count * size_of(node->dtype));
  if (!converted.empty()) convert(bytes, dtype, converted.data(), node->dtype, node->size());
  engine->machine->write(*variable, box, converted.empty() ? bytes : converted.data());
}

void Engine::read_local_bytes(const Tensor& view, DType dtype, const Allocate& allocate) {
  const EngineCall engine("read_local", node_);
  const NodePtr node = engine.readable(view);
  check_conversion("read_local", node->dtype, dtype, "ask for the tensor's kind");
  if (node->size() == 0) return;
  const auto [variable, box] = held_box("read_local", node, engine);
  auto* values = static_cast<std::byte*>(allocate(node->size()));
  Bytes unconverted(dtype == node->dtype ? 0 : node->size() * size_of(node->dtype));
  std::byte* bytes = unconverted.empty() ? values : unconverted.data();
  if (auto* spread = dynamic_cast<SpreadMachine*>(engine->machine.get())) {
    spread->read_held(*variable, box, bytes);
  } else {
    engine->machine->read(*variable, box, bytes);
  }
  if (bytes != values) convert(bytes, node->dtype, values, dtype, node->size());
}

}  // namespace tilewright
