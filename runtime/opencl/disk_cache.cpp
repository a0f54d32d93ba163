#include "runtime/opencl/disk_cache.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <tuple>
#include <vector>

#include "graph/base/error.hpp"
#include "graph/base/files.hpp"

namespace tilewright::detail {
namespace {

constexpr std::string_view entry_mark = "tilewright cache ";

std::string digest(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>{}(bytes));
}

// The whole key is stored, so two keys with one digest cannot be confused.
std::string heading(const std::string& key) {
  return fmt::format("{}1\n{}\n{}\n", entry_mark, key.size(), key);
}

// A relative path would put a cache in every working folder.
std::filesystem::path users_cache_folder() {
  const auto absolute_in = [](const char* variable) {
    const char* path = std::getenv(variable);
    return path != nullptr && *path == '/' ? path : std::filesystem::path();
  };
  if (const auto caches = absolute_in("XDG_CACHE_HOME"); !caches.empty()) {
    return caches / "tilewright";
  }
  const std::filesystem::path home = absolute_in("HOME");
  return home.empty() ? home : home / ".cache" / "tilewright";
}

// Entries are code that will be run, so nobody else may put any there.
void make_private_folders(const std::filesystem::path& folder) {
  std::filesystem::path so_far;
  for (const std::filesystem::path& part : folder) ::mkdir((so_far /= part).c_str(), 0700);
  // A folder that the user named may have other uses.
  if (folder == users_cache_folder()) ::chmod(folder.c_str(), 0700);
}

// To the hour, since writing to the disk would slow every start.
void mark_as_used(const std::filesystem::path& entry) {
  const auto now = std::filesystem::file_time_type::clock::now();
  std::error_code gone;
  if (last_write_time(entry, gone) < now - std::chrono::hours(1)) last_write_time(entry, now, gone);
}

bool is_named_as_entry(const std::string& name) {
  return name.size() == digest("").size() &&
         name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool starts_as_entry(const std::filesystem::path& path) {
  std::string start(entry_mark.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == entry_mark;
}

}  // namespace

std::filesystem::path DiskCache::default_folder() {
  const char* chosen = std::getenv("TILEWRIGHT_CACHE");
  return chosen != nullptr ? chosen : users_cache_folder();
}

std::filesystem::path DiskCache::path_of(const std::string& key) const {
  return folder_ / digest(key);
}

bool DiskCache::may_have(const std::string& key) const {
  std::error_code unknown;
  return !folder_.empty() && exists(path_of(key), unknown);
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
  mark_as_used(path_of(key));
  return contents;
}

void DiskCache::put(const std::string& key, const std::string& contents) const {
  if (folder_.empty()) return;
  const std::string entry = heading(key) + digest(contents) + contents;
  if (entry.size() > most_bytes_) return;
  make_private_folders(folder_);
  try {
    write_file("cache", path_of(key), entry);
  } catch (const Error&) {
    return;  // the result is made again next time
  }
  ::chmod(path_of(key).c_str(), 0600);
  prune();
}

// Other processes may be adding and removing entries meanwhile.
void DiskCache::prune() const {
  namespace fs = std::filesystem;
  constexpr std::uintmax_t block = 4096;  // small entries take this much of the disk
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  std::uintmax_t total = 0;
  std::error_code unlisted, gone;
  for (fs::directory_iterator at(folder_, unlisted), end; at != end; at.increment(unlisted)) {
    if (!is_named_as_entry(at->path().filename())) continue;
    const std::uintmax_t size = at->file_size(gone);
    if (gone) continue;
    const std::uintmax_t bytes = (size + block - 1) / block * block;
    entries.emplace_back(at->last_write_time(gone), bytes, at->path());
    total += bytes;
  }
  std::ranges::sort(entries);
  for (const auto& [used, bytes, path] : entries) {
    if (total <= most_bytes_) return;
    if (starts_as_entry(path)) fs::remove(path, gone);
    total -= bytes;
  }
}

}  // namespace tilewright::detail
