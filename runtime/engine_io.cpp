// Moving values between an engine and the host's memory or files.
#include <tilewright/engine.hpp>
#include <tilewright/ops.hpp>
#include "graph/build.hpp"
#include "graph/evaluate.hpp"
#include "graph/files.hpp"
#include "graph/strips.hpp"
#include "runtime/engine_state.hpp"
#include "runtime/npy.hpp"

namespace tilewright {

using namespace detail;

namespace {

// Up to here, sending a number once for each element is quicker than building a kernel for it.
constexpr Index largest_host_fill = Index{1} << 20;

std::size_t bytes_of(const Node& node, DType dtype) {
  return static_cast<std::size_t>(node.size() * size_of(dtype));
}

void check_count(std::string_view op, const Node& node, std::size_t count) {
  if (count == static_cast<std::size_t>(node.size())) return;
  fail("{}: the tensor of shape {} has {} elements, not {}", op, text(node.shape), node.size(),
       count);
}

void run_once(Machine& machine, const Program& program,
              const std::function<void(std::span<std::byte>)>& on_stream = {}) {
  machine.run_once(Internals::node(program), [&](const std::string&, Direction, DType,
                                                 std::span<std::byte> bytes) { on_stream(bytes); });
}

void upload(Machine& machine, const NodePtr& view, DType from, const std::byte* values) {
  if (view->size() == 0) return;
  const auto convert_into = [&](std::span<std::byte> bytes) {
    convert(values, from, bytes.data(), view->dtype, view->size());
  };
  const std::optional<StoredBox> stored = as_stored_box(view);
  if (!stored) return run_once(machine, from_host("write", tensor_of(view)), convert_into);
  if (from == view->dtype) return machine.write(*stored->storage, stored->box, values);

  std::vector<std::byte> converted(bytes_of(*view, view->dtype));
  convert_into(converted);
  machine.write(*stored->storage, stored->box, converted.data());
}

void download(Machine& machine, const NodePtr& node, DType to, std::byte* values) {
  if (node->size() == 0) return;
  const Tensor tensor = node->weak ? cast(tensor_of(node), to) : tensor_of(node);
  const auto convert_from = [&](std::span<std::byte> bytes) {
    convert(bytes.data(), tensor.dtype(), values, to, node->size());
  };
  const auto stored = is_view_of_variables(node) ? as_stored_box(node) : std::nullopt;
  if (!stored) return run_once(machine, to_host("read", tensor), convert_from);
  if (to == node->dtype) return machine.read(*stored->storage, stored->box, values);

  std::vector<std::byte> unconverted(bytes_of(*node, node->dtype));
  machine.read(*stored->storage, stored->box, unconverted.data());
  convert_from(unconverted);
}

}  // namespace

void Engine::write_bytes(const Tensor& view, DType dtype, const void* values, std::size_t count) {
  const EngineCall engine("write", node_);
  const NodePtr node = engine.writable(view);
  check_count("write", *node, count);
  check_conversion("write", dtype, node->dtype, "pass values of the tensor's kind");
  upload(*engine->machine, node, dtype, static_cast<const std::byte*>(values));
}

void Engine::fill(const Tensor& view, const Tensor& number) {
  const EngineCall engine("write", node_);
  const NodePtr node = engine.writable(view);
  const Tensor value = assignable("write", number, node->dtype);
  if (node->size() > largest_host_fill) return run_once(*engine->machine, assign(view, value));
  const std::vector<Bytes> values =
      evaluate({node_of("write", value.broadcast_to(node->shape))}, {});
  upload(*engine->machine, node, node->dtype, values[0].data());
}

void Engine::read_bytes(std::string_view op, const Tensor& tensor, DType dtype, void* values,
                        std::size_t count) {
  const EngineCall engine(op, node_);
  const NodePtr node = engine.readable(tensor);
  check_count(op, *node, count);
  check_conversion(op, node->dtype, dtype, "ask for the tensor's kind, or cast it first");
  download(*engine->machine, node, dtype, static_cast<std::byte*>(values));
}

void Engine::load(const Tensor& view, const std::filesystem::path& npy) {
  const EngineCall engine("load", node_);
  const NodePtr node = engine.writable(view);
  const NpyArray array = parse_npy(read_file("load", npy), npy.string());
  if (array.shape != node->shape) {
    fail("load: {} has shape {} and the tensor {}; reshape one of them", npy.string(),
         text(array.shape), text(node->shape));
  }
  check_conversion("load: " + npy.string(), array.dtype, node->dtype,
                   "convert the array with astype");
  upload(*engine->machine, node, array.dtype,
         reinterpret_cast<const std::byte*>(array.bytes.data()));
}

void Engine::save(const Tensor& view_or_formula, const std::filesystem::path& npy) {
  const EngineCall engine("save", node_);
  const NodePtr node = engine.readable(view_or_formula);
  const DType dtype = node->dtype == bf16 ? f32 : node->dtype;
  std::string bytes(bytes_of(*node, dtype), '\0');
  download(*engine->machine, node, dtype, reinterpret_cast<std::byte*>(bytes.data()));

  AtomicFile file("save", npy);
  file.write(npy_header(dtype, node->shape));
  file.write(bytes);
  file.commit();
}

}  // namespace tilewright
