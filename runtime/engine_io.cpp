// Moving values between an engine and the host's memory or files.
#include <tilewright/engine.hpp>
#include <tilewright/ops.hpp>
#include "graph/build.hpp"
#include "graph/evaluate.hpp"
#include "graph/files.hpp"
#include "graph/strips.hpp"
#include "runtime/engine_state.hpp"
#include "runtime/npy.hpp"
#include "runtime/spread_machine.hpp"

namespace tilewright {

using namespace detail;

namespace {

// Up to here, sending a number once for each element is quicker than building a kernel for it.
constexpr Index largest_host_fill = Index{1} << 20;

std::size_t bytes_of(const Node& node, DType dtype) {
  return static_cast<std::size_t>(node.size() * size_of(dtype));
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

// To every rank, or to `root` alone; then the others give no `values`.
void download(Machine& machine, const NodePtr& node, DType to, std::byte* values,
              std::optional<int> root = {}) {
  auto* spread = root ? dynamic_cast<SpreadMachine*>(&machine) : nullptr;
  if (node->size() == 0 || (!spread && !values)) return;
  const Tensor tensor = node->weak ? cast(tensor_of(node), to) : tensor_of(node);
  const auto convert_from = [&](std::span<std::byte> bytes) {
    convert(bytes.data(), tensor.dtype(), values, to, node->size());
  };
  const auto stored = is_view_of_variables(node) ? as_stored_box(node) : std::nullopt;
  if (!stored && spread) return spread->gather(node_of("read", tensor), *root, convert_from);
  if (!stored) return run_once(machine, to_host("read", tensor), convert_from);

  const auto read_into = [&](std::byte* bytes) {
    if (spread) return spread->gather(*stored->storage, stored->box, *root, bytes);
    machine.read(*stored->storage, stored->box, bytes);
  };
  if (to == node->dtype || !values) return read_into(values);
  std::vector<std::byte> unconverted(bytes_of(*node, node->dtype));
  read_into(unconverted.data());
  convert_from(unconverted);
}

// Whether the node is a box of a variable, axis for axis.
bool is_slice(const NodePtr& node) {
  const auto stored = is_view_of_variables(node) ? as_stored_box(node) : std::nullopt;
  return stored && stored->box.extents() == node->shape;
}

NodePtr slice_of(const NodePtr& node, const Box& box) {
  return node_of("slice", tensor_of(node).slice(ranges_of(box)));
}

// Reads only the pieces of the file in which this rank has a part.
void load_share(Machine& machine, const NodePtr& view, NpyFile& file) {
  const std::vector<Box> owned = boxes_held(machine, *as_stored_box(view).value().storage);
  for (const Box& piece : file.pieces()) {
    const NodePtr part = slice_of(view, piece);
    const Box stored = as_stored_box(part).value().box;
    const auto meets = [&](const Box& box) { return intersects(box, stored); };
    if (std::ranges::none_of(owned, meets)) continue;
    upload(machine, part, file.dtype(),
           reinterpret_cast<const std::byte*>(file.read(piece).data()));
  }
}

// A variable goes piece by piece, so that nobody holds all of it. A formula is computed once.
std::vector<NodePtr> pieces_to_save(const NodePtr& node) {
  if (node->size() == 0 || !is_slice(node)) return {node};
  std::vector<NodePtr> pieces;
  for (const Box& box : row_major_pieces(node->shape)) pieces.push_back(slice_of(node, box));
  return pieces;
}

}  // namespace

void detail::check_count(std::string_view op, const Node& node, std::size_t count) {
  if (count == static_cast<std::size_t>(node.size())) return;
  fail("{}: the tensor of shape {} has {} elements, not {}", op, text(node.shape), node.size(),
       count);
}

void Engine::write_bytes(const Tensor& view, DType dtype, const void* values, std::size_t count) {
  const EngineCall engine("write", node_);
  engine.on_all_ranks([&] {
    const NodePtr node = engine.writable(view);
    check_count("write", *node, count);
    check_conversion("write", dtype, node->dtype, "pass values of the tensor's kind");
    upload(*engine->machine, node, dtype, static_cast<const std::byte*>(values));
  });
}

void Engine::fill(const Tensor& view, const Tensor& number) {
  const EngineCall engine("write", node_);
  engine.on_all_ranks([&] {
    const NodePtr node = engine.writable(view);
    const Tensor value = assignable("write", number, node->dtype);
    if (node->size() > largest_host_fill) return run_once(*engine->machine, assign(view, value));
    const std::vector<Bytes> values =
        evaluate({node_of("write", value.broadcast_to(node->shape))}, {});
    upload(*engine->machine, node, node->dtype, values[0].data());
  });
}

void Engine::read_bytes(std::string_view op, const Tensor& tensor, DType dtype, void* values,
                        std::size_t count) {
  const EngineCall engine(op, node_);
  engine.on_all_ranks([&] {
    const NodePtr node = engine.readable(tensor);
    check_count(op, *node, count);
    check_conversion(op, node->dtype, dtype, "ask for the tensor's kind, or cast it first");
    download(*engine->machine, node, dtype, static_cast<std::byte*>(values));
  });
}

void Engine::gather_bytes(const Tensor& tensor, int root, DType dtype, const Allocate& allocate) {
  const EngineCall engine("gather", node_);
  engine.on_all_ranks([&] {
    const NodePtr node = engine.readable(tensor);
    check_conversion("gather", node->dtype, dtype, "ask for the tensor's kind, or cast it first");
    const Communicator& ranks = *engine->ranks;
    if (root < 0 || root >= ranks.size()) {
      fail("gather: there is no rank {}; the ranks are 0 to {}", root, ranks.size() - 1);
    }
    void* values = ranks.rank() == root ? allocate(node->size()) : nullptr;
    download(*engine->machine, node, dtype, static_cast<std::byte*>(values), root);
  });
}

void Engine::load(const Tensor& view, const std::filesystem::path& npy) {
  const EngineCall engine("load", node_);
  engine.on_all_ranks([&] {
    const NodePtr node = engine.writable(view);
    const auto check = [&](DType dtype, const Shape& shape) {
      if (shape != node->shape) {
        fail("load: {} has shape {} and the tensor {}; reshape one of them", npy.string(),
             text(shape), text(node->shape));
      }
      check_conversion("load: " + npy.string(), dtype, node->dtype,
                       "convert the array with astype");
    };
    // The header is checked first, so that a wrong file is refused at once, however large.
    if (std::error_code unknown; is_regular_file(npy, unknown)) {
      NpyFile file(npy);
      check(file.dtype(), file.shape());
      if (engine->ranks->size() > 1 && is_slice(node)) {
        engine->ranks->meet("load", purpose_of(text(node->shape)));  // so a refusal changes nothing
        return load_share(*engine->machine, node, file);
      }
    }
    const NpyArray array = parse_npy(read_file("load", npy), npy.string());
    check(array.dtype, array.shape);
    upload(*engine->machine, node, array.dtype,
           reinterpret_cast<const std::byte*>(array.bytes.data()));
  });
}

void Engine::save(const Tensor& view_or_formula, const std::filesystem::path& npy) {
  const EngineCall engine("save", node_);
  engine.on_all_ranks([&] {
    const NodePtr node = engine.readable(view_or_formula);
    const DType dtype = node->dtype == bf16 ? f32 : node->dtype;
    // Rank 0 writes, so the ranks need no file system in common.
    std::optional<AtomicFile> file;
    if (engine->ranks->rank() == 0) file.emplace("save", npy);
    std::string header = npy_header(dtype, node->shape);
    for (const NodePtr& piece : pieces_to_save(node)) {
      std::string bytes(file ? bytes_of(*piece, dtype) : 0, '\0');
      download(*engine->machine, piece, dtype,
               file ? reinterpret_cast<std::byte*>(bytes.data()) : nullptr, 0);
      if (!file) continue;
      file->write(std::exchange(header, {}));
      file->write(bytes);
    }
    if (file) file->commit();
  });
}

}  // namespace tilewright
