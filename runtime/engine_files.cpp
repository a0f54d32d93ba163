// Moving values between an engine and .npy or safetensors files.
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <functional>
#include <utility>

#include <tilewright/engine.hpp>
#include "graph/base/files.hpp"
#include "graph/base/narrowing.hpp"
#include "graph/builders/build.hpp"
#include "graph/io/npy.hpp"
#include "graph/io/safetensors.hpp"
#include "graph/node/strips.hpp"
#include "runtime/comm/agreement.hpp"
#include "runtime/engine_state.hpp"
#include "runtime/host/host_values.hpp"

namespace tilewright {

using namespace detail;

namespace {

constexpr std::string_view different_files =
    "the contents of the file that they load; give all the same file";

const std::byte* as_elements(const std::string& bytes) {
  return reinterpret_cast<const std::byte*>(bytes.data());
}

// Whether the node is a box of a variable, axis for axis.
bool is_slice(const NodePtr& node) {
  const auto stored = is_view_of_variables(node) ? as_stored_box(node) : std::nullopt;
  return stored && stored->box.extents() == node->shape;
}

NodePtr slice_of(const NodePtr& node, const Box& box) {
  return node_of("slice", tensor_of(node).slice(ranges_of(box)));
}

// Ranks that see one file need not read it to know that. Copies of it are compared in full.
void check_same_file(Communicator& ranks, const std::filesystem::path& path,
                     const std::function<Digest()>& contents) {
  if (ranks.size() == 1) return;
  struct stat about = {};
  if (::stat(path.c_str(), &about) != 0) fail("load: {} has gone", path.string());
  const Shape identity = {static_cast<Index>(about.st_ino),
                          about.st_size,
                          about.st_mtim.tv_sec,
                          about.st_mtim.tv_nsec,
                          about.st_ctim.tv_sec,
                          about.st_ctim.tv_nsec};
  if (ranks.all_equal("load", purpose_of("file"), Digest().add(identity).value())) return;
  check_same(ranks, "load", different_files, contents());
}

Digest digest_of(NpyFile& file) {
  Digest digest;
  digest.add(name_of(file.dtype()));
  for (const Box& piece : file.pieces()) digest.add(text(piece)).add(file.read(piece));
  return digest;
}

// Reads only the pieces of the file in which this rank has a part.
void load_local_pieces(const EngineCall& engine, std::string_view op, const NodePtr& view,
                       NpyFile& file) {
  Executor& executor = *engine->executor;
  const std::vector<Box> owned = executor.local_boxes(*as_stored_box(view).value().storage);
  std::vector<Box> pieces = file.pieces();
  std::erase_if(pieces, [&](const Box& piece) {
    const Box stored = as_stored_box(slice_of(view, piece)).value().box;
    return std::ranges::none_of(owned, [&](const Box& box) { return intersects(box, stored); });
  });
  if (const Limits limits = limits_of(view->dtype); !limits.contains(limits_of(file.dtype()))) {
    for (const Box& piece : pieces) {
      check_narrowing(op, as_elements(file.read(piece)), file.dtype(), piece, limits);
    }
  }
  engine->ranks->checked_max("load", purpose_of("values"));  // so that a refusal changes nothing
  for (const Box& piece : pieces) {
    const std::string bytes = file.read(piece);
    const Imported values(op, bytes.data(), host_type_of(file.dtype()), piece, view->dtype);
    upload(executor, slice_of(view, piece), values.bytes().data());
  }
}

// A variable goes piece by piece, so that nobody holds all of it. A formula is computed once.
std::vector<NodePtr> pieces_to_save(const NodePtr& node) {
  if (node->size() == 0 || !is_slice(node)) return {node};
  std::vector<NodePtr> pieces;
  for (const Box& box : row_major_pieces(node->shape)) pieces.push_back(slice_of(node, box));
  return pieces;
}

// Rank 0 writes, so the ranks need no file system in common. Only it has a `file`.
void append(const EngineCall& engine, std::optional<AtomicFile>& file, std::string header,
            const NodePtr& node, HostType type) {
  for (const NodePtr& piece : pieces_to_save(node)) {
    if (file) check_host_memory("save", *piece, type);
    std::string bytes(file ? piece->size() * type.bytes : 0, '\0');
    download(engine, piece, type, file ? reinterpret_cast<std::byte*>(bytes.data()) : nullptr, 0);
    if (!file) continue;
    file->write(std::exchange(header, {}));
    file->write(bytes);
  }
}

// The first few, with commas.
std::string some_of(const std::vector<std::string>& items) {
  constexpr std::size_t most = 8;
  const std::span first(items.data(), std::min(items.size(), most));
  return fmt::format("{}{}", fmt::join(first, ", "),
                     items.size() > most ? fmt::format(" and {} more", items.size() - most) : "");
}

// One Error for all arrays that have no variable, or not its shape or kind.
void check_arrays_match(const EngineCall& engine, const SafetensorsFile& file) {
  std::vector<std::string> strangers, misfits;
  for (const SafeArray& array : file.arrays()) {
    const auto found = engine->named.find(array.name);
    if (found == engine->named.end()) {
      strangers.push_back(fmt::format("'{}'", array.name));
    } else if (const Node& variable = *found->second;
               array.shape != variable.shape ||
               kind_of(array.type.dtype) > kind_of(variable.dtype)) {
      misfits.push_back(fmt::format("'{}' is {}{} in the file and {}{} in the graph", array.name,
                                    name_of(array.type.dtype), text(array.shape),
                                    name_of(variable.dtype), text(variable.shape)));
    }
  }
  if (!strangers.empty())
    misfits.insert(misfits.begin(), "no variable is named " + some_of(strangers));
  if (misfits.empty()) return;
  fail("{}: {}; each array needs a variable of its name and shape, and of its kind or a higher one",
       file.origin(), some_of(misfits));
}

// The boxes of a variable that this rank must read. A clone's view goes whole.
std::vector<Box> share_of(const Executor& executor, const NodePtr& view) {
  if (view->size() == 0) return {};
  if (!view->as<Variable>()) return {Box::whole(view->shape)};
  std::vector<Box> pieces;
  for (const Box& owned : executor.local_boxes(*view)) {
    for (const Box& piece : row_major_pieces(owned.extents())) {
      pieces.push_back(moved(piece, owned.begin));
    }
  }
  return pieces;
}

// Calls `use` with this rank's share of the array, piece by piece, in the view's dtype.
void for_each_piece(const EngineCall& engine, const SafetensorsFile& file, const SafeArray& array,
                    const std::function<void(const NodePtr& piece, const std::byte*)>& use) {
  const NodePtr& view = engine->named.at(array.name);
  const std::string op = fmt::format("{}: '{}'", file.origin(), array.name);
  for (const Box& box : share_of(*engine->executor, view)) {
    const std::vector<std::byte> stored = file.read(array, box);
    const Imported values(op, stored.data(), array.type, box, view->dtype);
    use(slice_of(view, box), values.bytes().data());
  }
}

}  // namespace

void Engine::load(const Tensor& view, const std::filesystem::path& npy) {
  const EngineCall engine("load", node_);
  engine.on_all_ranks([&] {
    const NodePtr node = agreed_destination(engine, view);
    Communicator& ranks = *engine->ranks;
    const std::string op = "load: " + npy.string();
    const auto check = [&](DType dtype, const Shape& shape) {
      if (shape != node->shape) {
        fail("{} has shape {} and the tensor {}; reshape one of them", op, text(shape),
             text(node->shape));
      }
      check_conversion(op, dtype, node->dtype, "convert the array with astype");
    };
    // The header is checked first, so that a wrong file is refused at once, however large.
    if (std::error_code unknown; is_regular_file(npy, unknown)) {
      NpyFile file(npy);
      check(file.dtype(), file.shape());
      if (ranks.size() > 1 && is_slice(node)) {
        check_same_file(ranks, npy, [&] { return digest_of(file); });
        return load_local_pieces(engine, op, node, file);
      }
      check_host_memory("load", *node, host_type_of(file.dtype()));
    }
    const NpyArray array = parse_npy(read_file("load", npy), npy.string());
    check(array.dtype, array.shape);
    const Imported values(op, array.bytes.data(), host_type_of(array.dtype),
                          Box::whole(node->shape), node->dtype);
    check_same_bytes(ranks, "load", different_files, values.bytes());
    upload(*engine->executor, node, values.bytes().data());
  });
}

void Engine::save(const Tensor& view_or_formula, const std::filesystem::path& npy) {
  const EngineCall engine("save", node_);
  engine.on_all_ranks([&] {
    const NodePtr node = engine.readable(view_or_formula);
    check_same_tensor(*engine->ranks, "save", node);
    const HostType type = host_type_of(node->dtype == bf16 ? f32 : node->dtype);
    std::optional<AtomicFile> file;
    if (engine->ranks->rank() == 0) file.emplace("save", npy);
    append(engine, file, npy_header(type.dtype, node->shape), node, type);
    if (file) file->commit();
  });
}

void Engine::load(const std::filesystem::path& safetensors) {
  const EngineCall engine("load", node_);
  engine.on_all_ranks([&] {
    const SafetensorsFile file(safetensors);
    check_same_file(*engine->ranks, safetensors, [&] { return Digest().add(file.bytes()); });
    check_arrays_match(engine, file);
    // Values that may be refused are converted twice, so that a refusal changes nothing.
    for (const SafeArray& array : file.arrays()) {
      if (is_stored_as(array.type, engine->named.at(array.name)->dtype)) continue;
      for_each_piece(engine, file, array, [](const NodePtr&, const std::byte*) {});
    }
    engine->ranks->checked_max("load", purpose_of("values"));
    for (const SafeArray& array : file.arrays()) {
      for_each_piece(engine, file, array, std::bind_front(upload, std::ref(*engine->executor)));
    }
  });
}

void Engine::save(const std::filesystem::path& safetensors) {
  const EngineCall engine("save", node_);
  engine.on_all_ranks([&] {
    std::vector<SafeArray> arrays;
    for (const auto& [name, view] : engine->named) {
      arrays.push_back({name, host_type_of(view->dtype), view->shape});
    }
    const std::string header = lay_out_safetensors(arrays);
    std::optional<AtomicFile> file;
    if (engine->ranks->rank() == 0) file.emplace("save", safetensors).write(header);
    for (const SafeArray& array : arrays) {
      append(engine, file, "", engine->named.at(array.name), array.type);
    }
    if (file) file->commit();
  });
}

}  // namespace tilewright
