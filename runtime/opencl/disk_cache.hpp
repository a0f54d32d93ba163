// Results that are slow to make, kept on disk. A damaged, foreign or missing entry is a miss, and
// a cache that cannot be written is no failure. Past its size, the entries that have gone unused
// for longest are removed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace tilewright::detail {

class DiskCache {
 public:
  // $TILEWRIGHT_CACHE, or else tilewright in the user's cache folder. An empty path keeps nothing.
  static std::filesystem::path default_folder();
  static constexpr std::uintmax_t usual_bytes = 256 << 20;
  explicit DiskCache(std::filesystem::path folder = default_folder(),
                     std::uintmax_t most_bytes = usual_bytes)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  [[nodiscard]] bool may_have(const std::string& key) const;  // without reading it
  [[nodiscard]] bool is_off() const { return folder_.empty(); }
  [[nodiscard]] std::optional<std::string> find(const std::string& key) const;
  void put(const std::string& key, const std::string& contents) const;

 private:
  [[nodiscard]] std::filesystem::path path_of(const std::string& key) const;
  void prune() const;

  std::filesystem::path folder_;
  std::uintmax_t most_bytes_;
};

}  // namespace tilewright::detail
