// The safetensors format: the length of a JSON header, the header, and then the arrays that it
// lists, row-major, little-endian and without gaps.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <tilewright/engine.hpp>
#include "graph/base/box.hpp"

namespace tilewright::detail {

struct SafeArray {
  std::string name;
  HostType type;
  Shape shape;
  Index start = 0;  // in bytes, from the end of the header
};

// The file is mapped, so only what is read comes into memory. Any fault in it is an Error at once.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::filesystem::path&);

  [[nodiscard]] const std::string& origin() const { return origin_; }  // starts each Error
  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] const std::vector<SafeArray>& arrays() const { return arrays_; }  // as they lie
  [[nodiscard]] std::vector<std::byte> read(const SafeArray&, const Box&) const;

 private:
  std::string origin_;
  std::shared_ptr<const void> memory_;
  std::string_view bytes_, data_;
  std::vector<SafeArray> arrays_;
};

// Orders the arrays so that each is aligned, and gives what goes before the first.
std::string lay_out_safetensors(std::vector<SafeArray>&);

}  // namespace tilewright::detail
