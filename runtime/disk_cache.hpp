// Results that are slow to make, kept on disk. A damaged, foreign or missing entry is a miss, and
// a cache that cannot be written is no failure.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tilewright::detail {

class DiskCache {
 public:
  // $TILEWRIGHT_CACHE, or else tilewright in the user's cache folder. An empty path keeps nothing.
  static std::filesystem::path default_folder();
  explicit DiskCache(std::filesystem::path folder = default_folder())
      : folder_(std::move(folder)) {}

  [[nodiscard]] bool is_off() const { return folder_.empty(); }
  [[nodiscard]] std::optional<std::string> find(const std::string& key) const;
  void put(const std::string& key, const std::string& contents) const;

 private:
  [[nodiscard]] std::filesystem::path path_of(const std::string& key) const;
  std::filesystem::path folder_;
};

}  // namespace tilewright::detail
