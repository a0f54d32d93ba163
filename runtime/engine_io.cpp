// Moving values between an engine and the host's memory.
#include <algorithm>
#include <array>
#include <utility>

#include <tilewright/engine.hpp>
#include <tilewright/ops.hpp>
#include "graph/base/narrowing.hpp"
#include "graph/builders/build.hpp"
#include "graph/builders/weak_formula.hpp"
#include "graph/node/evaluate.hpp"
#include "graph/node/strips.hpp"
#include "runtime/comm/agreement.hpp"
#include "runtime/engine_state.hpp"
#include "runtime/host/host_values.hpp"

namespace tilewright {

using namespace detail;

namespace {

// Up to here, sending a number once for each element is quicker than building a kernel for it.
constexpr Index largest_host_fill = Index{1} << 20;

constexpr std::string_view different_values =
    "the values that they give; give all the same, or use write_local for a rank's own part";

std::size_t bytes_of(const Node& node, DType dtype) {
  return static_cast<std::size_t>(node.size() * size_of(dtype));
}

// For a program with one stream.
Streams streams_to(std::function<void(std::span<std::byte>)> on_stream) {
  return [on_stream = std::move(on_stream)](const std::string&, Direction, DType,
                                            std::span<std::byte> bytes) { on_stream(bytes); };
}

void run_once(Executor& executor, const Program& program,
              std::function<void(std::span<std::byte>)> on_stream = {}) {
  executor.run_once(Internals::node(program), streams_to(std::move(on_stream)));
}

// The node of a tensor that every rank has named, and that can be read as `type`.
NodePtr agreed_source(const EngineCall& engine, const Tensor& tensor, HostType type) {
  NodePtr node = engine.readable(tensor);
  check_conversion(engine.op(), node->dtype, type.dtype,
                   "ask for the tensor's kind, or cast it first");
  check_same_tensor(*engine->ranks, engine.op(), node);
  return node;
}

// A C++ number as it is in a formula.
Tensor weak_number_of(HostType type, const void* number) {
  constexpr std::array widest_of_kind = {boolean, i64, f64, c128};
  const DType dtype = widest_of_kind[static_cast<std::size_t>(kind_of(type.dtype))];
  const Imported value("write", number, type, {}, dtype);
  return literal(load_scalar(dtype, value.bytes().data()), dtype, {}, true);
}

}  // namespace

NodePtr detail::agreed_destination(const EngineCall& engine, const Tensor& view) {
  NodePtr node = engine.writable(view);
  check_same_tensor(*engine->ranks, engine.op(), node);
  return node;
}

void detail::upload(Executor& executor, const NodePtr& view, const std::byte* values) {
  if (view->size() == 0) return;
  if (const std::optional<StoredBox> stored = as_stored_box(view)) {
    return executor.write(*stored->storage, stored->box, values);
  }
  run_once(executor, from_host("write", tensor_of(view)),
           [&](std::span<std::byte> bytes) { std::copy_n(values, bytes.size(), bytes.data()); });
}

void detail::download(const EngineCall& engine, const NodePtr& node, HostType to, std::byte* values,
                      std::optional<int> root) {
  Executor& executor = *engine->executor;
  if (node->size() == 0) return;
  const auto deliver = [&](const std::byte* bytes, DType dtype) {
    if (values) export_values(engine.op(), bytes, dtype, Box::whole(node->shape), values, to);
  };
  if (is_number(*node)) return deliver(evaluate({node}, {}).front().data(), node->dtype);

  const auto stored = is_view_of_variables(node) ? as_stored_box(node) : std::nullopt;
  if (!stored) {
    const Tensor tensor = node->weak ? cast(tensor_of(node), to.dtype) : tensor_of(node);
    const auto receive = [&](std::span<std::byte> bytes) { deliver(bytes.data(), tensor.dtype()); };
    const Program program = to_host("read", tensor);
    engine->exactness.check(engine.op(), Internals::node(program));
    if (!root) return run_once(executor, program, receive);
    return executor.gather_once(Internals::node(program), *root,
                                values ? streams_to(receive) : nullptr);
  }

  const auto read_into = [&](std::byte* bytes) {
    if (root) return executor.gather(*stored->storage, stored->box, *root, bytes);
    executor.read(*stored->storage, stored->box, bytes);
  };
  if (is_stored_as(to, node->dtype) || !values) return read_into(values);
  Bytes unconverted(bytes_of(*node, node->dtype));
  read_into(unconverted.data());
  deliver(unconverted.data(), node->dtype);
}

void detail::check_count(std::string_view op, const Node& node, std::size_t count) {
  if (count == static_cast<std::size_t>(node.size())) return;
  fail("{}: the tensor of shape {} has {} elements, not {}", op, text(node.shape), node.size(),
       count);
}

void Engine::write_bytes(const Tensor& view, HostType type, const Source& source,
                         std::size_t count) {
  const EngineCall engine("write", node_);
  engine.on_all_ranks([&] {
    const NodePtr node = agreed_destination(engine, view);
    check_count("write", *node, count);
    check_conversion("write", type.dtype, node->dtype, "pass values of the tensor's kind");
    const Imported values("write", source(), type, Box::whole(node->shape), node->dtype);
    check_same_bytes(*engine->ranks, "write", different_values, values.bytes());
    upload(*engine->executor, node, values.bytes().data());
  });
}

void Engine::fill(const Tensor& view, HostType type, const void* number) {
  const EngineCall engine("write", node_);
  engine.on_all_ranks([&] {
    const NodePtr node = agreed_destination(engine, view);
    const Tensor weak = weak_number_of(type, number);
    const Tensor value = assignable("write", weak, node->dtype);
    const std::vector<Bytes> given_and_taken =
        evaluate({node_of("write", weak), node_of("write", value)}, {});
    check_narrowing("write", given_and_taken[0].data(), weak.dtype(), {}, limits_of(node->dtype));
    check_same_bytes(*engine->ranks, "write", different_values, given_and_taken[1]);
    if (node->size() > largest_host_fill) return run_once(*engine->executor, assign(view, value));
    const std::vector<Bytes> values =
        evaluate({node_of("write", value.broadcast_to(node->shape))}, {});
    upload(*engine->executor, node, values[0].data());
  });
}

void Engine::read_bytes(std::string_view op, const Tensor& tensor, HostType type,
                        const Allocate& allocate) {
  const EngineCall engine(op, node_);
  engine.on_all_ranks([&] {
    const NodePtr node = agreed_source(engine, tensor, type);
    check_host_memory(op, *node, type);
    download(engine, node, type, static_cast<std::byte*>(allocate(node->size())));
  });
}

void Engine::read_bytes(std::string_view op, const Tensor& tensor, HostType type, void* values,
                        std::size_t count) {
  const EngineCall engine(op, node_);
  engine.on_all_ranks([&] {
    const NodePtr node = agreed_source(engine, tensor, type);
    check_count(op, *node, count);
    download(engine, node, type, static_cast<std::byte*>(values));
  });
}

void Engine::gather_bytes(const Tensor& tensor, int root, HostType type, const Allocate& allocate) {
  const EngineCall engine("gather", node_);
  engine.on_all_ranks([&] {
    const NodePtr node = agreed_source(engine, tensor, type);
    Communicator& ranks = *engine->ranks;
    if (root < 0 || root >= ranks.size()) {
      fail("gather: there is no rank {}; the ranks are 0 to {}", root, ranks.size() - 1);
    }
    check_same(ranks, "gather", "the root; give all the same", Digest().add(root));
    if (ranks.rank() == root) check_host_memory("gather", *node, type);
    void* values = ranks.rank() == root ? allocate(node->size()) : nullptr;
    download(engine, node, type, static_cast<std::byte*>(values), root);
  });
}

Engine::Callback Engine::guarded(std::string_view stream, HostType type, OnValues callback) {
  const EngineCall engine("connect", node_);
  if (!callback) return {};
  return [op = fmt::format("run: stream '{}'", stream), type, callback = std::move(callback),
          &ranks = *engine->ranks](void* wire, std::size_t count, bool is_to_host) {
    const std::span bytes(static_cast<std::byte*>(wire), count * size_of(type.dtype));
    if (is_stored_as(type, type.dtype)) {
      callback(wire, count);
    } else {
      const Box all = Box::whole({static_cast<Index>(count)});
      Bytes values(count * type.bytes);
      export_values(op, bytes.data(), type.dtype, all, values.data(), type);
      callback(values.data(), count);
      if (is_to_host) return;
      const Imported given(op, values.data(), type, all, type.dtype);
      std::ranges::copy(given.bytes(), bytes.begin());
    }
    if (!is_to_host) check_same_bytes(ranks, op, different_values, bytes);
  };
}

}  // namespace tilewright
