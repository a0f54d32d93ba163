#include "graph/io/safetensors.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <utility>

#include "graph/base/error.hpp"
#include "graph/base/files.hpp"
#include "graph/base/json.hpp"

namespace tilewright::detail {
namespace {

struct SafeType {
  std::string_view code;
  HostType type;
};
// A dtype is saved under its first entry.
// clang-format off
constexpr std::array safe_types = std::to_array<SafeType>({
    {"BOOL", {boolean, 1, true}}, {"I8", {i8, 1, false}},   {"U8", {u8, 1, true}},
    {"I32", {i32, 4, false}},     {"U32", {u32, 4, true}},  {"I64", {i64, 8, false}},
    {"F16", {f16, 2, false}},     {"BF16", {bf16, 2, false}}, {"F32", {f32, 4, false}},
    {"F64", {f64, 8, false}},     {"C64", {c64, 8, false}},
    {"I16", {i32, 2, false}},     {"U16", {i32, 2, true}},  {"U64", {i64, 8, true}}});
// clang-format on

// The format has no c128. Such an array is F64 with a last axis of 2, and a note in the metadata.
const std::string metadata_key = "__metadata__";
std::string complex_note(const std::string& name) { return "c128:" + name; }

using HeaderLength = std::uint64_t;

Index stored_bytes(const SafeArray& array) {
  return product(array.shape) * static_cast<Index>(array.type.bytes);
}

// The file's bytes, and what keeps them. A pipe cannot be mapped, and is read.
std::pair<std::shared_ptr<const void>, std::string_view> map_file(
    const std::filesystem::path& path) {
  const auto refuse = [&](int error) {
    fail("load: cannot read '{}': {}", path.string(), std::generic_category().message(error));
  };
  if (std::error_code unknown; !is_regular_file(path, unknown) || is_empty(path, unknown)) {
    const auto contents = std::make_shared<const std::string>(read_file("load", path));
    return {contents, *contents};
  }
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat about = {};
  if (descriptor < 0 || ::fstat(descriptor, &about) != 0) refuse(errno);
  const auto size = static_cast<std::size_t>(about.st_size);
  void* const address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int error = errno;
  ::close(descriptor);
  if (address == MAP_FAILED) refuse(error);
  return {std::shared_ptr<void>(address, [size](void* mapped) { ::munmap(mapped, size); }),
          {static_cast<const char*>(address), size}};
}

std::string_view header_in(std::string_view file, const std::string& origin) {
  const auto refuse_if = [&](bool is_so, std::string_view fault) {
    if (is_so) fail("{}: {}", origin, fault);
  };
  HeaderLength length = 0;
  refuse_if(file.size() <= sizeof length, "the file ends before its header; it was cut short");
  if (file[sizeof length] != '{' || file[sizeof length - 1] != 0) {
    refuse_if(file.starts_with("\x93NUMPY"), "this is an .npy file; use load(view, path)");
    refuse_if(file.starts_with("PK"),
              "this is a zip archive, as PyTorch and numpy.savez write; convert it to safetensors");
    refuse_if(file.starts_with("version https://git-lfs"),
              "this is a Git LFS pointer; fetch the file with `git lfs pull`");
    refuse_if(file[sizeof length - 1] != 0, "this is not a safetensors file");
  }
  std::memcpy(&length, file.data(), sizeof length);
  file.remove_prefix(sizeof length);
  refuse_if(length > file.size(), "the file ends inside its header; it was cut short");
  return file.substr(0, length);
}

SafeArray array_in(const JsonField& entry, const std::string& name, bool is_complex) {
  std::vector<std::string_view> codes(safe_types.size());
  std::ranges::transform(safe_types, codes.begin(), &SafeType::code);
  const JsonField offsets = entry["data_offsets"];
  const std::vector<JsonField> ends = offsets.items(2);
  SafeArray array = {name, safe_types[entry["dtype"].one_of(codes)].type,
                     entry["shape"].integers(0), ends[0].integer(0)};
  auto bytes = static_cast<Index>(array.type.bytes);
  for (const Index extent : array.shape) {
    if (__builtin_mul_overflow(bytes, std::max<Index>(extent, 1), &bytes)) {
      entry["shape"].refuse("the size overflows");
    }
  }
  if (const Index given = ends[1].integer(0) - array.start; given != stored_bytes(array)) {
    offsets.refuse(fmt::format("they span {} bytes, and the shape {} takes {}", given,
                               text(array.shape), stored_bytes(array)));
  }
  if (is_complex && array.type.dtype == f64 && !array.shape.empty() && array.shape.back() == 2) {
    array.shape.pop_back();
    array.type = {c128, 16, false};
  }
  return array;
}

void check_arrays_fill(const std::vector<SafeArray>& in_order, Index held,
                       const std::string& origin) {
  Index next = 0;
  for (const SafeArray& array : in_order) {
    if (array.start != next) {
      fail("{}: '{}' starts at byte {} of the data, and what comes before it ends at {}", origin,
           array.name, array.start, next);
    }
    next += stored_bytes(array);
    if (next > held) {
      fail("{}: '{}' ends at byte {} of the data, and the file has {}; it was cut short", origin,
           array.name, next, held);
    }
  }
  if (next < held) fail("{}: {} bytes follow the last array", origin, held - next);
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path)
    : origin_(fmt::format("load: '{}'", path.string())) {
  std::tie(memory_, bytes_) = map_file(path);
  const std::string_view header = header_in(bytes_, origin_);
  data_ = bytes_.substr(sizeof(HeaderLength) + header.size());
  const JsonDocument document(origin_, header);
  const std::optional<JsonField> metadata = document.root().find(metadata_key);
  for (const auto& [name, entry] : document.root().members()) {
    if (name == metadata_key) continue;
    arrays_.push_back(array_in(entry, name, metadata && metadata->find(complex_note(name))));
  }
  std::ranges::sort(arrays_, {}, [](const SafeArray& array) {
    return std::pair(array.start, stored_bytes(array));
  });
  check_arrays_fill(arrays_, std::ssize(data_), origin_);
}

std::vector<std::byte> SafetensorsFile::read(const SafeArray& array, const Box& box) const {
  const auto element_bytes = static_cast<Index>(array.type.bytes);
  std::vector<std::byte> values(box.volume() * element_bytes);
  copy_box(box, reinterpret_cast<const std::byte*>(data_.data()) + array.start,
           Box::whole(array.shape), values.data(), box, element_bytes);
  if (array.type.dtype == boolean) {
    std::ranges::replace_if(
        values, [](std::byte byte) { return byte != std::byte{}; }, std::byte{1});
  }
  return values;
}

std::string lay_out_safetensors(std::vector<SafeArray>& arrays) {
  std::ranges::sort(arrays, [](const SafeArray& a, const SafeArray& b) {
    return std::tie(b.type.bytes, a.name) < std::tie(a.type.bytes, b.name);
  });
  nlohmann::json entries = nlohmann::json::object();
  for (Index next = 0; SafeArray & array : arrays) {
    if (array.name == metadata_key) {
      fail("save: safetensors keeps the name '{}' for itself; rename the variable", array.name);
    }
    array.start = std::exchange(next, next + stored_bytes(array));
    Shape shape = array.shape;
    DType dtype = array.type.dtype;
    if (dtype == c128) {
      entries[metadata_key][complex_note(array.name)] = "the last axis is (real, imaginary)";
      shape.push_back(2);
      dtype = f64;
    }
    const auto* saved =
        std::ranges::find(safe_types, dtype, [](const SafeType& row) { return row.type.dtype; });
    entries[array.name] = {
        {"dtype", saved->code}, {"shape", shape}, {"data_offsets", Shape{array.start, next}}};
  }
  std::string header = entries.dump();
  header.append(-header.size() % sizeof(HeaderLength), ' ');
  const HeaderLength length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
}

}  // namespace tilewright::detail
