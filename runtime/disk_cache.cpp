#include "runtime/disk_cache.hpp"

#include <cstdlib>

#include "graph/error.hpp"
#include "graph/files.hpp"

namespace tilewright::detail {
namespace {

std::string digest(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>{}(bytes));
}

// The whole key is stored, so two keys with one digest cannot be confused.
std::string heading(const std::string& key) {
  return fmt::format("tilewright cache 1\n{}\n{}\n", key.size(), key);
}

}  // namespace

std::filesystem::path DiskCache::default_folder() {
  if (const char* chosen = std::getenv("TILEWRIGHT_CACHE")) return chosen;
  const char* caches = std::getenv("XDG_CACHE_HOME");
  if (caches && *caches != '\0') return std::filesystem::path(caches) / "tilewright";
  const char* home = std::getenv("HOME");
  return home ? std::filesystem::path(home) / ".cache" / "tilewright" : "";
}

std::filesystem::path DiskCache::path_of(const std::string& key) const {
  return folder_ / digest(key);
}

std::optional<std::string> DiskCache::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  std::string entry;
  try {
    entry = read_file("cache", path_of(key));
  } catch (const Error&) {
    return std::nullopt;
  }
  const std::string expected = heading(key);
  const std::size_t start = expected.size() + digest("").size();
  if (entry.size() < start || !entry.starts_with(expected)) return std::nullopt;
  std::string contents = entry.substr(start);
  if (!std::string_view(entry).substr(expected.size()).starts_with(digest(contents)))
    return std::nullopt;
  return contents;
}

void DiskCache::put(const std::string& key, const std::string& contents) const {
  if (folder_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  try {
    write_file("cache", path_of(key), heading(key) + digest(contents) + contents);
  } catch (const Error&) {
    return;  // the result is made again next time
  }
}

}  // namespace tilewright::detail
