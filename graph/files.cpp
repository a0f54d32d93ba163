#include "graph/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <utility>

#include "graph/error.hpp"

namespace tilewright::detail {
namespace {

std::string cause() { return std::generic_category().message(errno); }

struct Closer {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

}  // namespace

std::string read_file(std::string_view op, const std::filesystem::path& path) {
  const std::unique_ptr<std::FILE, Closer> file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail("{}: cannot read '{}': {}", op, path.string(), cause());
  std::string contents;
  std::error_code has_no_size;  // a pipe
  if (const auto size = file_size(path, has_no_size); !has_no_size) contents.reserve(size);
  std::array<char, 1 << 16> chunk{};
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    contents.append(chunk.data(), count);
  }
  if (std::ferror(file.get()) != 0) fail("{}: cannot read '{}': {}", op, path.string(), cause());
  return contents;
}

void write_file(std::string_view op, const std::filesystem::path& path, std::string_view contents) {
  AtomicFile file(op, path);
  file.write(contents);
  file.commit();
}

AtomicFile::AtomicFile(std::string_view op, std::filesystem::path path)
    : op_(op), path_(std::move(path)) {
  struct stat old = {};
  const bool exists = ::stat(path_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else if (!exists || ::access(path_.c_str(), W_OK) == 0) {
    std::error_code unresolved;
    destination_ = weakly_canonical(path_, unresolved);
    if (unresolved) destination_ = path_;
    std::random_device random;
    temporary_ = destination_.parent_path() / fmt::format(".{:08x}{:08x}.part", random(), random());
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ >= 0 && exists) ::fchmod(descriptor_, old.st_mode & 0777);
  }
  if (descriptor_ < 0) fail_with_errno();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_with_errno();
    if (count > 0) bytes.remove_prefix(count);
  }
}

void AtomicFile::commit() {
  const bool replaces = !temporary_.empty();
  if (replaces && ::fsync(descriptor_) != 0) fail_with_errno();
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_with_errno();
  if (replaces && std::rename(temporary_.c_str(), destination_.c_str()) != 0) fail_with_errno();
  temporary_.clear();
}

void AtomicFile::fail_with_errno() const {
  const std::string why = cause();
  fail("{}: cannot write '{}': {}", op_, path_.string(), why);
}

}  // namespace tilewright::detail
